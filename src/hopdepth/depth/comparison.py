"""Whether two models' depths grow differently, judged story by story."""

from dataclasses import dataclass, field

import pandas as pd

from hopdepth.analyses.analysis import SERIES, TIMING
from hopdepth.analyses.registry import assessed
from hopdepth.depth.conclusions import INCONCLUSIVE, Assessment, with_role
from hopdepth.depth.sentences import interval
from hopdepth.depth.trends import FALLS, FLAT, RISES, UNCLEAR, Trend
from hopdepth.errors import HopdepthError

_OPENINGS = {
    "differ": "Depth moves with difficulty differently in the two models.",
    "no difference": "Depth moves with difficulty alike in the two models.",
    INCONCLUSIVE: "These stories do not show whether the two models differ.",
}


@dataclass(frozen=True)
class Comparison:
    conclusion: str  # "differ", "no difference" or "inconclusive", by the steps and the cutoff
    reason: str
    slopes: pd.DataFrame = field(repr=False)  # for each measure, the first's slope less the second's

    def __str__(self) -> str:
        return f"{self.conclusion}: {self.reason}"


def compare(first: Assessment, second: Assessment, *, seed: int = 0, comparisons: int = 1) -> Comparison:
    """The slope of the difference in depth, on the stories that both solve, in the first model's layers.

    `comparisons` widens the intervals, by Bonferroni's correction, if this is one of several.
    """
    if not (isinstance(first, Assessment) and isinstance(second, Assessment)):
        raise HopdepthError("compare takes two results of `assess`.")
    one, other = first.measured, second.measured
    if not _are_the_same(*sorted((one.stories, other.stories), key=len)):
        raise HopdepthError(
            "The two assessments are of different stories, so their depths cannot be paired. Reworded stories must "
            "keep their ids, difficulties and answers."
        )
    trends, causal, (ours, others) = (
        {},
        [*with_role(SERIES), *with_role(TIMING)],
        (one.skill.layers, other.skill.layers),
    )
    for name in assessed():
        table = one.counted(name)
        theirs = other.counted(name).depth.reindex(table.index)
        table = table.assign(depth=table.depth - theirs * ours / others)
        fitted = first.slopes.slope.notna()[name] and second.slopes.slope.notna()[name]
        paired = table.dropna(subset="depth") if fitted else table[:0]
        trends[name] = Trend.of(one, paired, seed, comparisons * len(causal))
    slopes = pd.DataFrame([{"measure": name, **trend.row()} for name, trend in trends.items()], list(trends))
    if not (fitted_too := {name: slope for name in causal if (slope := trends[name].slope)}):
        return Comparison(
            INCONCLUSIVE, "It takes two models that each have a slope, and stories that both solve.", slopes
        )
    (series,) = with_role(SERIES)
    # Other scouts give even one model another slope of the steps, so only a difference in kind counts.
    in_kind = len({first.slopes.trend[series], second.slopes.trend[series]} & {RISES, FALLS, FLAT}) > 1
    only_in_size = slopes.trend[series] in (RISES, FALLS) and not in_kind
    readings = {UNCLEAR if only_in_size and name == series else slopes.trend[name] for name in causal}
    conclusion = "differ" if readings & {RISES, FALLS} else "no difference" if readings == {FLAT} else INCONCLUSIVE
    rates = (f"{interval(s.slope, s.low, s.high)} for the {name}" for name, s in fitted_too.items())
    reason = (
        f"{_OPENINGS[conclusion]} On stories that both solve, the slope for {one.name} less that for {other.name} is "
        f"{' and '.join(rates)}, in layers a {one.task.wording.step}."
    )
    if only_in_size:
        reason += " The steps differ only in how fast they move, which other scouts can change, so that does not count."
    if ours != others:
        reason += (
            f" They have {ours} and {others} layers, so depths are compared as shares of those: the second's are "
            f"rescaled to the first's layers, by {ours / others:.2f}."
        )
    return Comparison(conclusion, reason, slopes)


def _are_the_same(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    """They may be reworded, and `other` may have more. Ids alone prove nothing, as two sets may both count from 0."""
    other = other.reindex(one.index)
    if not (one.difficulty == other.difficulty).all():
        return False
    # A rewording may have other words for the answers, but then always the same other word.
    return bool((pd.factorize(one.answer)[0] == pd.factorize(other.answer)[0]).all() or one.prompt.equals(other.prompt))
