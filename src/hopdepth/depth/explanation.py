"""The reason for a conclusion, in plain words. Nothing here changes a conclusion.

The first sentence of each reason can stand alone. The reasons come in the order of the rules in `decision`.
"""

import math
from collections.abc import Iterator

import pandas as pd

from hopdepth.depth.counting import agreement_with_model
from hopdepth.depth.fits import COVARIATES, SlopeFits
from hopdepth.depth.measurements import Measurements
from hopdepth.measures.analysis import EVIDENCE, SERIES, TIMING
from hopdepth.measures.registry import conclusion_measures, measure_with_role
from hopdepth.stats.slope import FALLS, FLAT, RISES, UNFITTED, Slope

_ALMOST_AS_ACCURATE = 0.05  # a shortcut that comes this near to the model's accuracy casts doubt on it
_HIGH_CHANCE = 0.6  # above this, unless one answer is that common, most prompts must leave no choice
_MOST_WORDS_IN_A_CAUSE = 5  # so that the first sentence stays short
_FEWEST_STORIES_ADVISED = 300
NOT_CLEARLY_BETTER = "That is not clearly better, so its depth says little."
VARY_APART = "It takes stories in which they vary apart."
_ADD_COUNTERFACTUALS = (
    "The task has no counterfactuals, so each story was paired with another, which cancels no shortcut. To add them, "
    "give each story a `counterfactual` and a `counterfactual_answer`, as columns of its file or in its `details`."
)


def format_interval(value: float, low: float, high: float) -> str:
    """Writes an estimate as "+0.50 (+0.40 to +0.60)"."""
    if pd.isna(value):
        return "unknown"
    return f"{value:+z.2f} ({low:+z.2f} to {high:+z.2f})"


def format_rate(value: float, low: float, high: float, unit: str) -> str:
    """Writes a slope as "+0.50 (+0.40 to +0.60) layers a hop"."""
    number = "an unknown number of" if pd.isna(value) else format_interval(value, low, high)
    return f"{number} layers a {unit}"


def format_variant(model: str, regime: str, seed: float | None) -> str:
    """Names a variant as "gpt2, LoRA, seed 1". The seed 0 is left out."""
    if pd.notna(seed) and seed:
        return f"{model}, {regime}, seed {seed:.0f}"
    return f"{model}, {regime}"


# Rules 1 to 4: why no slope was fitted.


def not_solved(measured: Measurements) -> str:
    performance = measured.performance
    if not performance.is_answering:
        probability = measured.stories.p_candidates.mean()
        reason = f"The model gives the candidate answers {probability:.2%} of its probability, so it is not answering."
    else:
        reason = f"{_accuracy_sentence(measured)} {NOT_CLEARLY_BETTER}"
        commonest_share = measured.stories.answer.value_counts(normalize=True).max()
        if performance.chance > _HIGH_CHANCE > commonest_share and not performance.has_open_answers:
            reason += " Most prompts offer only one of the candidates: give each story its own `candidates`."
    if measured.template_unused:
        reason += " It has a chat template, which was not used: try `task.chat: true`, or `model.prompted(chat=True)`."
    return reason


def too_few_pairs(measured: Measurements, fewest: int) -> str:
    paired = measured.stories.dropna(subset="effect")
    sentences = [
        f"Too few pairs count: it takes {fewest}, at two or more difficulties that the model solves.",
        _accuracy_sentence(measured),
    ]
    if len(paired):
        sentences.append(
            f"The effect is positive in {paired.positive.mean():.0%} of its {len(paired):,} pairs, and "
            f"{len(measured.counted_pairs):,} of them count."
        )
    sentences.extend(_missing_counterfactuals(measured))
    return " ".join(sentences)


def confounded_with_the_answer(measured: Measurements) -> str:
    return (
        f"Among the pairs that count, those that differ in {measured.task.wording.difficulty} differ in their answer "
        "too. Some answers come out later than others for reasons of their own, so it takes stories with the same "
        "answer at different difficulties."
    )


# Rules 5 to 7: what the slopes show.


def confounded(measured: Measurements, name: str, fits: SlopeFits) -> str:
    """Names the confounder of the measure `name`, and gives its slope before and after that is held fixed."""
    assert fits.confounder
    confounder = _covariate_names(measured) if fits.confounder == COVARIATES else "the size of the effect"
    adjusted = fits.adjusted_fits[fits.confounder]
    if fits.classify(adjusted) == UNFITTED:
        finding = f"difficulty cannot be told from {confounder} in these stories"
    else:
        finding = f"with {confounder} fitted too it is {_rate(measured, adjusted)}"

    cause = confounder if len(confounder.split()) <= _MOST_WORDS_IN_A_CAUSE else "another trait of the stories"
    if name == measure_with_role(TIMING):
        opening = f"Harder stories take about as many steps. Their timing moves, but the cause may be {cause}."
    else:
        opening = f"Depth moves with difficulty, but the cause may be {cause}."
    return f"{opening} The slope of {_long_name(name)} is {_rate(measured, fits.basic)}, but {finding}. {VARY_APART}"


def depth_changes(measured: Measurements, steps: SlopeFits) -> str:
    """The reason for `computes deeper`, and for `less depth`."""
    more_or_fewer = "more" if steps.classification == RISES else "fewer"
    return (
        f"In harder stories, the fact that decides the answer needs {more_or_fewer} of the model's blocks to run one "
        f"after another. {_slope_of_the_steps(measured, steps)}"
    )


def needs_more_steps(measured: Measurements, steps: SlopeFits) -> str:
    return (
        "Easy stories can be answered with fewer blocks in series than hard ones, perhaps by a shortcut. "
        f"{_slope_of_the_steps(measured, steps)}"
    )


def computes_later(measured: Measurements, steps: SlopeFits, cutoff: SlopeFits) -> str:
    return (
        "Harder stories take about as many steps, but the final token draws on the prompt in later blocks. "
        f"The steps move by {_rate(measured, steps.reported)}, and {_long_name(measure_with_role(TIMING))} by "
        f"{_rate(measured, cutoff.reported)}, {_held_fixed(measured)}. {_effect_size_sentence(measured, cutoff)}"
    )


def reads_out_later(measured: Measurements, name: str, readout: SlopeFits) -> str:
    if readout.classify(readout.with_covariates) == RISES:
        finding = _rate(measured, readout.with_covariates)
    else:
        finding = f"{_rate(measured, readout.basic)}, though that may go with {_covariate_names(measured)}"
    return (
        "On harder stories the answer shows later in the model, but it is worked out no later. "
        f"{_short_name(name).capitalize()} moves by {finding}. {_steps_and_cutoff_are_flat(measured)}"
    )


def no_effect(measured: Measurements, readouts: dict[str, SlopeFits]) -> str:
    sentences = [
        "The model works hard stories out in about the same layers as easy ones.",
        _steps_and_cutoff_are_flat(measured),
    ]
    for name, fits in readouts.items():
        sentences.append(f"{_slope_clause(measured, name, fits).capitalize()}.")
    return " ".join(sentences)


def inconclusive(measured: Measurements, fits: dict[str, SlopeFits], open_measure: str) -> str:
    """Gives every deciding measure's slope, and advice on `open_measure`, the one that the rule could not get past."""
    if open_measure == measure_with_role(SERIES):
        opening = "These stories do not settle whether harder ones take more steps."
    else:
        opening = "Harder stories take about as many steps, but their timing fits no conclusion."
    deciding = [name for name in fits if conclusion_measures()[name].role != EVIDENCE]
    findings = "; ".join(_slope_clause(measured, name, fits[name]) for name in deciding)
    return f"{opening} With difficulty, {findings}. {_advice(measured, fits[open_measure])}"


def _advice(measured: Measurements, fits: SlopeFits) -> str:
    """Says whether more stories would decide a measure, and about how many."""
    if fits.classification == FALLS:
        return "More stories would not change that."
    if fits.reported and not fits.with_covariates and abs(fits.reported.slope) >= fits.smallest_effect:
        return (
            f"Difficulty cannot be told from {_covariate_names(measured)} in these stories, so more of them are "
            f"unlikely to decide it. {VARY_APART}"
        )
    open_fits = list(fits.adjusted_fits.values()) if fits.basic_fit_moves else [fits.basic]
    factor = max(_sample_size_factor(slope, fits) for slope in open_fits)
    stories_needed = max(_FEWEST_STORIES_ADVISED, len(measured.stories) * factor)
    to_one_digit = float(f"{stories_needed:.1g}")
    advice = f"About {to_one_digit:,.0f} stories would decide it."
    if fits.basic_fit_moves and fits.effect_may_matter:
        return f"{_effect_size_sentence(measured, fits)} {advice}"
    return advice


def _sample_size_factor(slope: Slope | None, fits: SlopeFits) -> float:
    """The factor by which the stories must grow for an interval to clear zero, or to lie within the smallest effect.

    An interval shrinks with the square root of the stories, so that is (1.4 * half-width / room)², and at least 2. The
    room is the estimate's distance from the bound that its interval must clear, and 1.4 is a safety factor. Without
    an interval, the result is a guess.
    """
    if not slope or math.isinf(slope.error):
        return 3
    size = abs(slope.slope)
    room = size if size >= fits.smallest_effect else max(fits.smallest_effect - size, fits.smallest_effect / 4)
    return max(2, (1.4 * slope.half_width(fits.confidence) / room) ** 2)


# Rule 8: each of these amends the `reason` for a claim. `on_control` is the deciding measure's row of slopes there.


def without_control(reason: str, control: str) -> str:
    return f"{reason} There is no slope on its control, `{control}`."


def with_control(reason: str, control: str, on_control: pd.Series) -> str:
    return f"{reason} {_control_sentence(control, on_control)}"


def confounded_by_control(reason: str, control: str, on_control: pd.Series) -> str:
    opening = "Depth moves with difficulty, but it does so too where no more reasoning is needed."
    after_the_claim = reason.partition(". ")[2]
    return f"{opening} {_control_sentence(control, on_control)} {after_the_claim}"


def _control_sentence(control: str, on_control: pd.Series) -> str:
    slope = format_interval(on_control.slope, on_control.low, on_control.high)
    return f"On its control, `{control}`, which always takes one lookup, the slope is {slope}."


# What is added to every reason that rests on slopes.


def further_evidence(measured: Measurements, fits: dict[str, SlopeFits]) -> Iterator[str]:
    """A sentence on each measure that decides nothing, such as the path and the probe, if it was taken."""
    for name, depths in measured.depths.groupby("measure", sort=False):
        measure = conclusion_measures()[name]
        if measure.role != EVIDENCE:
            continue
        if fits[name].reported:
            yield f"Beside that, {_long_name(name)} moves by {_rate(measured, fits[name].reported)}."
            continue
        agreement = agreement_with_model(depths, measured.performance)
        if agreement < measure.min_relative_accuracy:
            yield (
                f"{_short_name(name).capitalize()} is set aside, since it finds the answer in only {agreement:.0%} of "
                "the stories that the model solves."
            )


def caveats(measured: Measurements, fits: dict[str, SlopeFits]) -> Iterator[str]:
    """Sentences on the model's accuracy, on the stories that were left out, and on shortcuts."""
    stories = measured.stories
    yield _accuracy_sentence(measured)

    counts = [f"{len(fits[name].stories):,} for {_short_name(name)}" for name in fits if fits[name].reported]
    if counts:
        yield f"Of its {len(stories):,} stories, the slopes rest on {', '.join(counts)}."

    left_out = sorted(set(stories.difficulty) - set(measured.counted_pairs.difficulty))
    has_few_difficulties = stories.difficulty.nunique() <= len(stories) / 5
    if left_out and has_few_difficulties:
        yield f"No pair counts at {', '.join(map(measured.task.wording.level.format, left_out))}."

    yield from _missing_counterfactuals(measured)

    doubts = _successes_without_the_chain(measured)
    if doubts:
        yield f"But {' and '.join(doubts)}, so this shows nothing about following a chain."


def _successes_without_the_chain(measured: Measurements) -> list[str]:
    """A clause for the best shortcut, and one for the scrambled stories, if they come near to the model's accuracy."""
    clauses = []
    shortcuts = measured.shortcut_accuracies
    if shortcuts.max() >= measured.performance.accuracy - _ALMOST_AS_ACCURATE:
        clauses.append(f"a shortcut ({shortcuts.idxmax()}) gets {shortcuts.max():.0%}")
    tried = measured.stories.dropna(subset="scrambled")
    if len(tried) and tried.scrambled.mean() >= tried.right.mean() - _ALMOST_AS_ACCURATE:
        clauses.append(f"with the names scrambled the model still gets {tried.scrambled.mean():.0%}")
    return clauses


def _missing_counterfactuals(measured: Measurements) -> Iterator[str]:
    unpaired = int(measured.stories.other_answer.isna().sum())
    if not measured.has_counterfactuals:
        yield _ADD_COUNTERFACTUALS
    elif unpaired == 1:
        yield "1 story has no counterfactual with another answer, and is left out."
    elif unpaired:
        yield f"{unpaired:,} stories have no counterfactual with another answer, and are left out."


# Phrases that several reasons share.


def _short_name(measure: str) -> str:
    return f"the {conclusion_measures()[measure].label}"


def _long_name(measure: str) -> str:
    return f"{conclusion_measures()[measure].title} ({_short_name(measure)})"


def _covariate_names(measured: Measurements) -> str:
    return " and ".join(measured.covariates)


def _held_fixed(measured: Measurements) -> str:
    return f"among stories with the same {' and '.join(['answer', *measured.covariates])}"


def _rate(measured: Measurements, slope: Slope | None) -> str:
    assert slope
    return format_rate(slope.slope, slope.low, slope.high, measured.task.wording.step)


def _slope_clause(measured: Measurements, name: str, fits: SlopeFits) -> str:
    if not fits.reported:
        return f"{_short_name(name)} cannot be fitted to the {len(fits.stories):,} stories that count"
    verbs = {RISES: "rises", FALLS: "falls", FLAT: "is flat"}
    verb = verbs.get(fits.classify(fits.reported), "is unclear")
    return f"the slope of {_short_name(name)} {verb}, at {_rate(measured, fits.reported)}"


def _accuracy_sentence(measured: Measurements) -> str:
    performance = measured.performance
    if performance.has_open_answers:
        return (
            f"The model writes {performance.accuracy:.0%} of the answers, where guessing gets {performance.chance:.0%}."
        )
    return (
        f"Among the candidates the model gets {performance.accuracy:.0%} right, where guessing gets "
        f"{performance.chance:.0%}."
    )


def _effect_size_sentence(measured: Measurements, fits: SlopeFits) -> str:
    if fits.effect_may_matter:
        return f"Among pairs with an effect of the same size the slope is {_rate(measured, fits.at_equal_effect)}."
    return "Each pair loses either most of its effect or hardly any, so the size of that effect plays no part."


def _slope_of_the_steps(measured: Measurements, steps: SlopeFits) -> str:
    return (
        f"The steps move by {_rate(measured, steps.reported)}, {_held_fixed(measured)}. "
        f"{_effect_size_sentence(measured, steps)}"
    )


def _steps_and_cutoff_are_flat(measured: Measurements) -> str:
    steps = _long_name(measure_with_role(SERIES))
    cutoff = _long_name(measure_with_role(TIMING))
    bound = f"{measured.smallest_effect:.2g} layers a {measured.task.wording.step}"
    return f"Neither {steps} nor {cutoff} moves by {bound}."
