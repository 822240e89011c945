"""Does the model compute deeper on harder stories, or only read its answer out later?"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hopdepth.depth import reasons
from hopdepth.depth.measured import MEASURES, Measured
from hopdepth.depth.slope import FEWEST_CLUSTERS
from hopdepth.depth.trends import FALLS, FLAT, RISES, SEPARABLE, UNFITTED, Trend, solved_stories, usable_depths
from hopdepth.plots.intervals import mean_interval

NOT_SOLVED, CONFOUNDED, INCONCLUSIVE = "task not solved", "confounded", "inconclusive"
DEEPER, LATER, NO_EFFECT, LESS = "computes deeper", "reads out later", "no effect", "less depth"
_FEWEST_STORIES = 20
_ABOVE_CHANCE, _LEAST_PROBABILITY = 0.05, 0.01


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
        from hopdepth.tasks.levels import levels_of, nearest

        used = pd.concat(usable_depths(self.measured, name).assign(measure=name) for name in MEASURES)
        used["difficulty"] = nearest(used.difficulty, levels_of(self.measured.stories.difficulty.tolist()))
        means = mean_interval(used, ["measure", "difficulty"], "depth")
        slopes = self.slopes[["measure", "slope", "low", "high"]].rename(
            columns={"low": "slope_low", "high": "slope_high"}
        )
        about = {"conclusion": self.conclusion, "layers": self.measured.layers, "axis": self.measured.task.wording.axis}
        return slopes.merge(means, how="left").assign(**about)

    def plot(self) -> Any:
        """A matplotlib figure of the three measures' depths against difficulty."""
        from hopdepth.plots.notebook import plot_means

        return plot_means(self.means(), self.measured.name)


def conclude(found: Measured, *, seed: int) -> Assessment:
    stopped = _obstacle(found)
    tables = {name: usable_depths(found, name) for name in MEASURES}
    trends = {name: Trend.of(found, table[:0] if stopped else table, seed) for name, table in tables.items()}
    conclusion, reason = stopped or _from_trends(found, trends)
    if not stopped:
        reason = " ".join([reason, *reasons.caveats(found)])
    slopes = pd.DataFrame({"measure": name, **trend.row()} for name, trend in trends.items())
    return Assessment(conclusion, reason, slopes.set_index(slopes.measure.rename(None)), found)


def _obstacle(found: Measured) -> tuple[str, str] | None:
    """Why no slope can mean anything, if none can."""
    stories, word = found.stories, found.task.wording.difficulty
    accuracy = mean_interval(stories.assign(whole=0), ["whole"], "right").iloc[0]
    needs = {
        "Every story has the same answer: it takes stories with at least two answers.": stories.answer.nunique() < 2,
        "Every story has the same difficulty: it takes at least two difficulties.": stories.difficulty.nunique() < 2,
        f"{len(stories)} stories in {stories.cluster.nunique()} clusters are too few: it takes at least "
        f"{_FEWEST_STORIES} in {FEWEST_CLUSTERS}, and some hundreds for the probe.": len(stories) < _FEWEST_STORIES
        or stories.cluster.nunique() < FEWEST_CLUSTERS,
    }
    lacking = [sentence for sentence, holds in needs.items() if holds]
    if (probability := stories.p_candidates.mean()) < _LEAST_PROBABILITY:
        ignored = f"The model gives the candidate answers {probability:.2%} of its probability, so it is not answering."
        return NOT_SOLVED, " ".join([ignored, *lacking])
    if (
        accuracy.low <= found.chance + _ABOVE_CHANCE
        and stories.answer.nunique() > 1
        and len(stories) >= _FEWEST_STORIES
    ):
        return NOT_SOLVED, " ".join(
            [f"{reasons.skill(found)} That is not clearly better, so its depth says little.", *lacking]
        )
    if lacking:
        return INCONCLUSIVE, " ".join(lacking)
    if _own_share(stories) < SEPARABLE:
        return CONFOUNDED, (
            f"Stories that differ in {word} also differ in their answer, and some answers come out later than others "
            "for reasons of their own. It takes stories with the same answer at different difficulties."
        )
    if (solved := solved_stories(found)).difficulty.nunique() < 2:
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


def _from_trends(found: Measured, trends: dict[str, Trend]) -> tuple[str, str]:
    lens, cutoff, probe = (trends[name] for name in MEASURES)
    if cutoff.before in (RISES, FALLS) and cutoff.after != cutoff.before:
        return CONFOUNDED, reasons.confounded(found, cutoff)
    if cutoff.reading in (RISES, FALLS):
        if probe.reading in {RISES, FALLS, FLAT} - {cutoff.reading}:
            return INCONCLUSIVE, reasons.disagreeing(found, cutoff, probe)
        return DEEPER if cutoff.reading == RISES else LESS, reasons.causal(found, cutoff, probe)
    if cutoff.reading == probe.reading == FLAT:
        if RISES in (lens.before, lens.after):
            return LATER, reasons.later(found, lens, cutoff)
        if lens.reading == FLAT:
            return NO_EFFECT, reasons.no_effect(found, cutoff)
    return INCONCLUSIVE, reasons.undecided(found, trends, too_few=cutoff.reading == UNFITTED)
