"""Why a conclusion holds, in words that need no knowledge of the field."""

import math
from collections.abc import Iterator

from hopdepth.analyses.analysis import READOUT
from hopdepth.analyses.registry import assessed
from hopdepth.depth.lead_tests import LeadTests
from hopdepth.depth.measured import Measured, keeping_up
from hopdepth.depth.sentences import interval
from hopdepth.depth.slope import Slope
from hopdepth.depth.trends import FALLS, FLAT, RISES, UNCLEAR, UNFITTED, Trend

_AS_WELL, _FOREGONE = 0.05, 0.6
_VARY_APART = "It takes stories in which they vary apart."


def _label(name: str) -> str:
    return f"the {assessed()[name].label}"


def _what(name: str) -> str:
    return f"{assessed()[name].title} ({_label(name)})"


def _rate(found: Measured, slope: Slope | None) -> str:
    assert slope
    return f"{interval(slope.slope, slope.low, slope.high)} layers a {found.task.wording.step}"


def skill(found: Measured) -> str:
    return f"The model gets {found.skill.accuracy:.0%} right, where guessing gets {found.skill.chance:.0%}."


def not_solved(found: Measured) -> str:
    reason = f"{skill(found)} That is not clearly better, so its depth says little."
    if not found.skill.answers:
        share = found.stories.p_candidates.mean()
        reason = f"The model gives the candidate answers {share:.2%} of its probability, so it is not answering."
    elif found.skill.chance > _FOREGONE > found.stories.answer.value_counts(normalize=True).max():
        reason += " Most prompts offer only one of the candidates: give each story its own `candidates`."
    return reason + found.template_unused * (
        " It has a chat template, which was not used: try `task.chat: true`, or `model.prompted(chat=True)`."
    )


def _unfitted(found: Measured, name: str) -> str:
    """Completes a sentence about a measure that has no slope."""
    kept_up = keeping_up(found.found, found.skill).get(name, 0)
    if found.found.depth[found.found.measure == name].isna().all():
        return "cannot be fitted, since no story has a rival that is another story's answer"
    if kept_up < assessed()[name].keeps_up:
        return f"is set aside, since it finds the answer in only {kept_up:.0%} of the stories that the model solves"
    return f"has too few stories, {len(found.counted(name))}, that share an answer across difficulties"


def _among(found: Measured) -> str:
    return f"among stories with the same {' and '.join(['answer', *found.covariates])}"


def _lead_tests(found: Measured, tests: LeadTests) -> str:
    def rate(slope: Slope | None) -> str:
        return interval(slope.slope, slope.low, slope.high) if slope and slope.error < math.inf else "unknown"

    equal = f"At equal lead the slope is {rate(tests.at_equal_lead)}"
    if tests.lead_is_fixed:
        equal = f"Each {found.task.wording.difficulty} has a lead of its own"
    return f"{equal}, and by the share of the lead that is lost the slope is {rate(tests.of_share)}."


def deeper(found: Measured, steps: Trend, tests: LeadTests) -> str:
    return (
        f"Harder stories need {'more' if steps.reading == RISES else 'fewer'} of the model's blocks to run one after "
        f"another. The steps move by {_rate(found, steps.slope)}, {_among(found)}. {_lead_tests(found, tests)} "
        "Another seed can move this slope beyond its interval, so repeat it before you quote its size."
    )


def later(found: Measured, trends: dict[str, Trend], tests: LeadTests, names: list[str]) -> str:
    def second(name: str) -> str:
        if trends[name].reading in (UNFITTED, UNCLEAR):
            state = "is unclear" if trends[name].reading == UNCLEAR else _unfitted(found, name)
            return f"A second test of this, {_label(name)}, {state}."
        return f"A second test agrees: {_what(name)} moves by {_rate(found, trends[name].slope)}."

    series, timing, *checks = names
    return (
        "Harder stories take no more blocks in series, but the final token draws on the prompt in later blocks. "
        f"The steps move by {_rate(found, trends[series].slope)}, and {_what(timing)} by "
        f"{_rate(found, trends[timing].slope)}, {_among(found)}. {_lead_tests(found, tests)} "
        + " ".join(map(second, checks))
    )


def confounded(found: Measured, name: str, trend: Trend) -> str:
    others = " and ".join(found.covariates)
    after = f"difficulty cannot be told from {others} in these stories"
    if trend.after != UNFITTED:
        after = f"with {others} fitted too it is {_rate(found, trend.adjusted)}"
    cause = others if len(others.split()) <= 5 else "another trait of the stories"
    return (
        f"Depth moves with difficulty, but the cause may be {cause}. The slope of {_what(name)} is "
        f"{_rate(found, trend.plain)}, but {after}. {_VARY_APART}"
    )


def lead(found: Measured, name: str, trend: Trend, tests: LeadTests, *, open_still: bool) -> str:
    opening = (
        "Depth moves with difficulty, but not clearly enough once the answer's lead over its rivals is allowed for."
    )
    advice = "It takes stories of which the model is as sure at every difficulty."
    if open_still:
        factor = max(_growth(slope, margin) for slope, margin in tests.needed())
        advice = f"About {_rounded(max(300, len(found.stories) * factor))} stories would decide it."
    return f"{opening} The slope of {_what(name)} is {_rate(found, trend.slope)}. {_lead_tests(found, tests)} {advice}"


def disagreeing(found: Measured, trends: dict[str, Trend], one: str, other: str) -> str:
    return (
        f"Two tests disagree. With difficulty, {_what(one)} moves by {_rate(found, trends[one].slope)}, but "
        f"{_what(other)} by {_rate(found, trends[other].slope)}. More stories would not settle that."
    )


def read_later(found: Measured, lens: Trend, flat: list[str]) -> str:
    slope, but = (
        (lens.adjusted, "")
        if lens.after == RISES
        else (lens.plain, f", though that may go with {' and '.join(found.covariates)}")
    )
    return (
        "On harder stories the answer shows later in the model, but it is worked out no later. The lens moves by "
        f"{_rate(found, slope)}{but}. Neither {' nor '.join(map(_what, flat))} moves by {lens.margin:.2g}."
    )


def no_effect(found: Measured, steps: Trend) -> str:
    return (
        "The model uses about the same layers on hard stories as on easy ones. By each measure, depth "
        f"moves by less than {steps.margin:.2g} layers a {found.task.wording.step}."
    )


def undecided(found: Measured, trends: dict[str, Trend], *, too_few: bool) -> str:
    count = len(found.stories)
    if too_few:
        wanted = _rounded(max(300, 3 * count))
        return f"Too few solved stories share an answer across difficulties. About {wanted} stories might decide it."
    words = {RISES: "rises", FALLS: "falls", FLAT: "is flat", UNCLEAR: "is unclear"}
    readings = {name: one.before if _entangled(one) else one.reading for name, one in trends.items()}
    parts = [
        f"{_what(name)} "
        + (f"{words[readings[name]]}, at {_rate(found, one.slope)}" if one.slope else _unfitted(found, name))
        for name, one in trends.items()
    ]
    deciding = {name: one for name, one in trends.items() if assessed()[name].role != READOUT}
    aside = [name for name, one in deciding.items() if one.table.empty]
    factors = [
        _growth(one.slope, one.margin)
        for name, one in trends.items()
        if readings[name] in (UNCLEAR, UNFITTED) and name not in aside
    ]
    if any(map(_entangled, deciding.values())):
        advice = (
            f"Difficulty cannot be told from {' and '.join(found.covariates)} in these stories, so more of them are "
            f"unlikely to decide it. {_VARY_APART}"
        )
    elif aside and FLAT in (readings[name] for name in deciding):
        advice = f"Without {_label(aside[0])}, it cannot be shown that nothing is worked out later."
    elif factors:
        advice = f"About {_rounded(max(300, count * max(factors)))} stories would decide it."
    else:
        advice = "More stories would not change that."
    return f"The measures do not settle how the model uses its depth. With difficulty, {'; '.join(parts)}. {advice}"


def _entangled(trend: Trend) -> bool:
    """Its slope reaches the margin, but cannot be fitted beside the covariates, however many such stories there are."""
    return trend.adjusted is None and trend.slope is not None and abs(trend.slope.slope) >= trend.margin


def _growth(slope: Slope | None, margin: float) -> float:
    """By what factor the stories must grow for an unclear interval to clear zero, or to fit within the margin."""
    if not slope or math.isinf(slope.error):
        return 3
    size = abs(slope.slope)
    room = size if size >= margin else max(margin - size, margin / 4)
    return max(2, (1.4 * slope.reach(0.95) / room) ** 2)


def _rounded(count: float) -> str:
    return f"{float(f'{count:.1g}'):,.0f}"


def caveats(found: Measured, trends: dict[str, Trend]) -> Iterator[str]:
    yield skill(found)
    stories, accuracy = found.stories, found.skill.accuracy
    if counts := [f"{len(one.table):,} for {_label(name)}" for name, one in trends.items() if one.slope]:
        yield f"Of its {len(stories):,} stories, the slopes rest on {', '.join(counts)}."
    unsolved = sorted(set(stories.difficulty) - set(found.skill.solved.difficulty))
    if unsolved and stories.difficulty.nunique() <= len(stories) / 5:
        yield f"It does not solve {', '.join(map(found.task.wording.level.format, unsolved))}, which is left out."
    doubts = []
    if found.shortcuts.max() >= accuracy - _AS_WELL:
        doubts.append(f"a shortcut ({found.shortcuts.idxmax()}) gets {found.shortcuts.max():.0%}")
    if len(tried := stories.dropna(subset="scrambled")) and tried.scrambled.mean() >= tried.right.mean() - _AS_WELL:
        doubts.append(f"with the names scrambled the model still gets {tried.scrambled.mean():.0%}")
    if doubts:
        yield f"But {' and '.join(doubts)}, so this shows nothing about following a chain."
