"""Does the model compute deeper on harder stories, or only read its answer out later?"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hopdepth.analyses.analysis import CAUSE, CHECK, READOUT
from hopdepth.analyses.registry import assessed
from hopdepth.depth import reasons
from hopdepth.depth.measured import Measured
from hopdepth.depth.skill import ABOVE_CHANCE
from hopdepth.depth.slope import FEWEST_CLUSTERS
from hopdepth.depth.trends import FALLS, FLAT, RISES, SEPARABLE, UNFITTED, Trend
from hopdepth.plots.intervals import mean_depths

NOT_SOLVED, CONFOUNDED, INCONCLUSIVE = "task not solved", "confounded", "inconclusive"
DEEPER, LATER, NO_EFFECT, LESS = "computes deeper", "reads out later", "no effect", "less depth"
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

        return plot_means(self.means(), self.measured.name)


def conclude(found: Measured, *, seed: int) -> Assessment:
    stopped = _obstacle(found)
    tables = {name: found.counted(name) for name in assessed()}
    trends = {name: Trend.of(found, table[:0] if stopped else table, seed) for name, table in tables.items()}
    conclusion, reason = stopped or _from_trends(found, trends)
    if not stopped:
        reason = " ".join([reason, *reasons.caveats(found, trends)])
    slopes = pd.DataFrame({"measure": name, **trend.row()} for name, trend in trends.items())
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
            f"Stories that differ in {word} also differ in their answer, and some answers come out later than others "
            "for reasons of their own. It takes stories with the same answer at different difficulties."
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


def _from_trends(found: Measured, trends: dict[str, Trend]) -> tuple[str, str]:
    (name,), checks, readouts = with_role(CAUSE), with_role(CHECK), with_role(READOUT)
    cause = trends[name]
    if cause.before in (RISES, FALLS) and cause.after != cause.before:
        return CONFOUNDED, reasons.confounded(found, name, cause)
    if cause.reading in (RISES, FALLS):
        if against := [one for one in checks if trends[one].reading in {RISES, FALLS, FLAT} - {cause.reading}]:
            return INCONCLUSIVE, reasons.disagreeing(found, trends, name, against[0])
        return DEEPER if cause.reading == RISES else LESS, reasons.causal(found, trends, name, checks)
    if all(trends[one].reading == FLAT for one in (name, *checks)):
        if rising := [trends[one] for one in readouts if RISES in (trends[one].before, trends[one].after)]:
            return LATER, reasons.later(found, rising[0], [name, *checks])
        if all(trends[one].reading == FLAT for one in readouts):
            return NO_EFFECT, reasons.no_effect(found, cause)
    return INCONCLUSIVE, reasons.undecided(found, trends, too_few=cause.reading == UNFITTED)
