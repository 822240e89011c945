"""Why a conclusion holds, in words that need no knowledge of the field."""

from collections.abc import Iterator

from hopdepth.depth.measured import Measured
from hopdepth.depth.sentences import interval
from hopdepth.depth.slope import Slope
from hopdepth.depth.trends import FALLS, FLAT, RISES, UNCLEAR, UNFITTED, Trend, solved_stories

_AS_WELL = 0.05
_WHAT = {
    "answer": "the layer at which its answer shows (the lens)",
    "cutoff": "the layer up to which it needs the prompt (the cutoff)",
    "probe": "the layer at which a classifier finds its answer (the probe)",
}


def _rate(found: Measured, slope: Slope | None) -> str:
    assert slope
    return f"{interval(slope.slope, slope.low, slope.high)} layers a {found.task.wording.step}"


def skill(found: Measured) -> str:
    return f"The model gets {found.stories.right.mean():.0%} right, where guessing gets {found.chance:.0%}."


def causal(found: Measured, cutoff: Trend, probe: Trend) -> str:
    more = "more" if cutoff.reading == RISES else "fewer"
    same = " and ".join(["answer", *found.covariates])
    second = {
        UNFITTED: "There are too few stories for the probe, which is a second test of this.",
        UNCLEAR: "The probe, a second test of this, is unclear.",
    }.get(
        probe.reading
    ) or f"A classifier agrees: the layer at which it finds the answer moves by {_rate(found, probe.slope)}."
    return (
        f"On harder stories the model needs the prompt for {more} of its layers before its answer is settled: "
        f"{_rate(found, cutoff.slope)}, among stories with the same {same}. {second}"
    )


def confounded(found: Measured, cutoff: Trend) -> str:
    others = " and ".join(found.covariates)
    after = f"difficulty cannot be told from {others} in these stories"
    if cutoff.after != UNFITTED:
        after = f"with {others} fitted too it is {_rate(found, cutoff.adjusted)}"
    return (
        f"With difficulty, {_WHAT['cutoff']} moves by {_rate(found, cutoff.plain)}. But {after}, so the cause may be "
        "either. It takes stories in which they vary apart."
    )


def disagreeing(found: Measured, cutoff: Trend, probe: Trend) -> str:
    return (
        f"Two tests disagree. With difficulty, {_WHAT['cutoff']} moves by {_rate(found, cutoff.slope)}, but "
        f"{_WHAT['probe']} by {_rate(found, probe.slope)}. More stories would not settle that."
    )


def later(found: Measured, lens: Trend, cutoff: Trend) -> str:
    slope, but = (
        (lens.adjusted, "")
        if lens.after == RISES
        else (lens.plain, f", though that may go with {' and '.join(found.covariates)}")
    )
    return (
        f"On harder stories the answer shows later in the model, by {_rate(found, slope)}{but}. But it is worked out "
        f"no later: neither {_WHAT['cutoff']} nor {_WHAT['probe']} moves by {cutoff.margin:.2g}."
    )


def no_effect(found: Measured, cutoff: Trend) -> str:
    return (
        "The model uses about the same layers on hard stories as on easy ones. By each of three measures, depth "
        f"moves by less than {cutoff.margin:.2g} layers a {found.task.wording.step}."
    )


def undecided(found: Measured, trends: dict[str, Trend], *, too_few: bool) -> str:
    count = len(found.stories)
    if too_few:
        wanted = _rounded(max(300, 3 * count))
        return f"Too few solved stories share an answer across difficulties. About {wanted} stories might decide it."
    words = {RISES: "rises", FALLS: "falls", FLAT: "is flat", UNCLEAR: "is unclear"}
    readings = {name: one.before if _entangled(one) else one.reading for name, one in trends.items()}
    parts = [
        f"{_WHAT[name]} "
        + (f"{words[readings[name]]}, at {_rate(found, one.slope)}" if one.slope else "needs more stories")
        for name, one in trends.items()
    ]
    factors = [_growth(one) for name, one in trends.items() if readings[name] in (UNCLEAR, UNFITTED)]
    if _entangled(trends["cutoff"]) or _entangled(trends["probe"]):
        advice = (
            f"Difficulty cannot be told from {' and '.join(found.covariates)} in these stories, so more of them are "
            "unlikely to decide it. It takes stories in which they vary apart."
        )
    elif factors:
        advice = f"About {_rounded(max(300, count * max(factors)))} stories would decide it."
    else:
        advice = "More stories would not change that."
    return f"With difficulty, {'; '.join(parts)}. {advice}"


def _entangled(trend: Trend) -> bool:
    """Its slope reaches the margin, but cannot be fitted beside the covariates, however many such stories there are."""
    return trend.adjusted is None and trend.slope is not None and abs(trend.slope.slope) >= trend.margin


def _growth(trend: Trend) -> float:
    """By what factor the stories must grow for an unclear interval to clear zero, or to fit within the margin."""
    if not trend.slope:
        return 3
    size = abs(trend.slope.slope)
    room = size if size >= trend.margin else max(trend.margin - size, trend.margin / 4)
    return max(2, (1.4 * trend.slope.reach(0.95) / room) ** 2)


def _rounded(count: float) -> str:
    return f"{float(f'{count:.1g}'):,.0f}"


def caveats(found: Measured) -> Iterator[str]:
    yield skill(found)
    stories, accuracy = found.stories, found.stories.right.mean()
    unsolved = sorted(set(stories.difficulty) - set(solved_stories(found).difficulty))
    if unsolved and stories.difficulty.nunique() <= len(stories) / 5:
        yield f"It does not solve {', '.join(map(found.task.wording.level.format, unsolved))}, which is left out."
    doubts = []
    if found.shortcuts.max() >= accuracy - _AS_WELL:
        doubts.append(f"a shortcut ({found.shortcuts.idxmax()}) gets {found.shortcuts.max():.0%}")
    if len(tried := stories.dropna(subset="scrambled")) and tried.scrambled.mean() >= tried.right.mean() - _AS_WELL:
        doubts.append(f"with the names scrambled the model still gets {tried.scrambled.mean():.0%}")
    if doubts:
        yield f"But {' and '.join(doubts)}, so this shows nothing about following a chain."
