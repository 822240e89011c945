"""Does the model compute deeper on harder stories, compute later, or only read its answer out later?"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hopdepth.analyses.analysis import CHECK, READOUT, SERIES, TIMING
from hopdepth.analyses.registry import assessed
from hopdepth.depth import reasons
from hopdepth.depth.lead_tests import LeadTests
from hopdepth.depth.measured import Measured
from hopdepth.depth.slope import FEWEST_CLUSTERS
from hopdepth.depth.trends import FALLS, FLAT, RISES, SEPARABLE, UNFITTED, Trend
from hopdepth.intervals import harmful_shares, mean_depths
from hopdepth.tasks.sets import ABOVE_CHANCE

NOT_SOLVED, CONFOUNDED, INCONCLUSIVE = "task not solved", "confounded", "inconclusive"
DEEPER, LESS, LATER = "computes deeper", "less depth", "computes later"
READ_LATER, NO_EFFECT = "reads out later", "no effect"
_FEWEST_STORIES = 20


@dataclass(frozen=True)
class Assessment:
    conclusion: str
    reason: str
    slopes: pd.DataFrame = field(repr=False)  # a row for each measure
    measured: Measured = field(repr=False)

    @property
    def depths(self) -> pd.DataFrame:
        return self.measured.depths

    def __str__(self) -> str:
        return f"{self.conclusion}: {self.reason}"

    def means(self) -> pd.DataFrame:
        """Each measure's mean depth at each difficulty, over the stories that its slope is fitted to."""
        slopes = self.slopes[["measure", "slope", "low", "high"]].rename(
            columns={"low": "slope_low", "high": "slope_high"}
        )
        about = {
            "conclusion": self.conclusion,
            "layers": self.measured.skill.layers,
            "axis": self.measured.task.wording.axis,
        }
        return slopes.merge(mean_depths(self.depths), how="left").assign(**about)

    def plot(self) -> Any:
        """A matplotlib figure of each measure's depth against difficulty."""
        from hopdepth.plots.notebook import plot_means

        return plot_means(self.means(), Path(self.measured.name).name)

    def windows(self) -> pd.DataFrame:
        """For each difficulty and window of blocks, the share of the scouts whose answer it harms."""
        about = {"layers": self.measured.skill.layers, "level": self.measured.task.wording.level}
        return harmful_shares(self.measured.windows).assign(**about)

    def plot_windows(self) -> Any:
        """A matplotlib figure of which blocks cannot be run side by side."""
        from hopdepth.plots.notebook import plot_windows

        return plot_windows(self.windows(), Path(self.measured.name).name)


def conclude(found: Measured, *, seed: int, comparisons: int = 1) -> Assessment:
    stopped = _obstacle(found)
    tables = {name: found.counted(name) for name in assessed()}
    trends = {
        name: Trend.of(found, table[:0] if stopped else table, seed, comparisons) for name, table in tables.items()
    }
    tests = {name: LeadTests.of(found, name, trend, seed) for name, trend in trends.items()}
    conclusion, reason = stopped or _from_trends(found, trends, tests)
    if not stopped:
        reason = " ".join([reason, *reasons.caveats(found, trends)])
    slopes = pd.DataFrame({"measure": name, **trend.row(), **tests[name].row()} for name, trend in trends.items())
    return Assessment(conclusion, reason, slopes.set_index(slopes.measure.rename(None)), found)


def _obstacle(found: Measured) -> tuple[str, str] | None:
    """Why no slope can mean anything, if none can."""
    stories, skill, word = found.stories, found.skill, found.task.wording.difficulty
    needs = {
        "Every story has the same answer: it takes stories with at least two answers.": stories.answer.nunique() < 2,
        "Every story has the same difficulty: it takes at least two difficulties.": stories.difficulty.nunique() < 2,
        f"{len(stories)} stories in {stories.cluster.nunique()} clusters are too few: it takes at least "
        f"{_FEWEST_STORIES} in {FEWEST_CLUSTERS}, and some hundreds for the probe.": len(stories) < _FEWEST_STORIES
        or stories.cluster.nunique() < FEWEST_CLUSTERS,
    }
    lacking = [sentence for sentence, holds in needs.items() if holds]
    # With too few clusters to show it, a high accuracy is no sign of failure.
    telling = stories.cluster.nunique() >= FEWEST_CLUSTERS or skill.accuracy <= skill.chance + ABOVE_CHANCE
    enough = stories.answer.nunique() > 1 and len(stories) >= _FEWEST_STORIES
    if not skill.answers or (not skill.solves and enough and telling):
        return NOT_SOLVED, " ".join([reasons.not_solved(found), *lacking])
    if lacking:
        return INCONCLUSIVE, " ".join(lacking)
    if _own_share(stories) < SEPARABLE:
        return CONFOUNDED, (
            f"Stories that differ in {word} also differ in their answer. Some answers come out later than others "
            "for reasons of their own, so it takes stories with the same answer at different difficulties."
        )
    if (solved := skill.solved).difficulty.nunique() < 2:
        return INCONCLUSIVE, f"{reasons.skill(found)} It takes a model that solves at least two of the difficulties."
    if _own_share(solved) < SEPARABLE:
        return (
            CONFOUNDED,
            f"Among the stories that the model solves, those that differ in {word} differ in their answer too.",
        )
    return None


def _own_share(stories: pd.DataFrame) -> float:
    within = stories.difficulty - stories.groupby("answer").difficulty.transform("mean")
    return float(np.var(within) / np.var(stories.difficulty))


def with_role(role: str) -> list[str]:
    return [name for name, measure in assessed().items() if measure.role == role]


def _from_trends(found: Measured, trends: dict[str, Trend], tests: dict[str, LeadTests]) -> tuple[str, str]:
    (series,), (timing,), checks, readouts = map(with_role, (SERIES, TIMING, CHECK, READOUT))
    steps, cutoff = trends[series], trends[timing]
    if doubt := _doubt(found, series, steps, tests[series]):
        return doubt
    if steps.reading in (RISES, FALLS):
        return DEEPER if steps.reading == RISES else LESS, reasons.deeper(found, steps, tests[series])
    if steps.reading == FLAT and RISES in (cutoff.before, cutoff.reading):
        if doubt := _doubt(found, timing, cutoff, tests[timing]):
            return doubt
        if against := [one for one in checks if trends[one].reading in (FALLS, FLAT)]:
            return INCONCLUSIVE, reasons.disagreeing(found, trends, timing, against[0])
        return LATER, reasons.later(found, trends, tests[timing], [series, timing, *checks])
    if all(trends[one].reading == FLAT for one in (series, timing, *checks)):
        if rising := [trends[one] for one in readouts if RISES in (trends[one].before, trends[one].after)]:
            return READ_LATER, reasons.read_later(found, rising[0], [series, timing, *checks])
        if all(trends[one].reading == FLAT for one in readouts):
            return NO_EFFECT, reasons.no_effect(found, steps)
    return INCONCLUSIVE, reasons.undecided(found, trends, too_few=steps.reading == cutoff.reading == UNFITTED)


def _doubt(found: Measured, name: str, trend: Trend, tests: LeadTests) -> tuple[str, str] | None:
    """What else may have made the slope of a causal measure, if it has one."""
    if trend.before in (RISES, FALLS) and trend.after != trend.before:
        return CONFOUNDED, reasons.confounded(found, name, trend)
    if trend.slope and trend.reading in (RISES, FALLS) and not tests.agree(trend.reading):
        open_still = tests.may_agree(trend.slope.slope)
        return INCONCLUSIVE if open_still else CONFOUNDED, reasons.lead(
            found, name, trend, tests, open_still=open_still
        )
    return None
