"""Verdicts: what each measure's slope shows by itself, fitted in the paper's way. They decide no conclusion.

1. `load_depth_samples` reads a variant's result tables, and gives a sample of depths for each measure.
2. `fit_samples` fits each sample twice: over all stories, and among those that cross the measure's threshold.
3. `verdict_table` averages the slopes over seeds, and gives a verdict where the two fits have the same class.

Patching slopes are fitted within each kind of replacement, since the share of inner links grows with hops.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from hopdepth.depth.counting import Performance, smallest_effect
from hopdepth.depth.explanation import format_interval, format_rate
from hopdepth.measures.analysis import Measure
from hopdepth.measures.registry import measures
from hopdepth.stats.slope import (
    FALLS,
    FLAT,
    RISES,
    UNCLEAR,
    Slope,
    classify_slope,
    mean_over_seeds,
    separable_slope,
    slope_columns,
)
from hopdepth.tables import read_table
from hopdepth.tasks.records import Pair, load_pairs
from hopdepth.tasks.registry import tasks
from hopdepth.tasks.sets import stored_stories
from hopdepth.tasks.shortcuts import majority_guess
from hopdepth.tasks.task import SlopeTerms, Task

UNSOLVED = "unsolved"
_WITHIN_REPLACEMENTS: SlopeTerms = (("hops", ("replacement",)),)
_LABELS_OF_ONE_FINETUNE = ("seed", "epoch", "finished")  # which a verdict, being of all seeds, does not have


@dataclass(frozen=True)
class SampleLabels:
    """The columns that name a variant and its set of stories in the tables of slopes and verdicts."""

    model: str
    regime: str
    control: str  # the label of the task, or of the kind of pair
    seed: int | None
    epoch: int | None
    finished: bool  # false for a finetune at an earlier epoch


@dataclass(frozen=True)
class VerdictInputs:
    """The files with one variant's results on one set of stories, or of patching pairs."""

    labels: SampleLabels
    task: str  # its name in the registry
    stories: str
    lens: str  # for the accuracy
    tables: dict[str, str]  # the path of each table that measures are read from, by its name
    pairs: str | None = None
    directions: tuple[str, ...] = ()  # of patching: the prompts of a pair that served as the source

    @property
    def files(self) -> list[str]:
        files = [self.stories, self.lens, *self.tables.values()]
        if self.pairs:
            files.append(self.pairs)
        return files

    @property
    def fits(self) -> SlopeTerms:
        """Each term that gets a slope, with its covariates."""
        return _WITHIN_REPLACEMENTS if self.pairs else tasks()[self.task].fits


@dataclass(frozen=True)
class DepthSample:
    """One variant's depths by one measure on one set, with all else that a verdict on them needs."""

    labels: dict[str, Any]  # those of `SampleLabels`, the `measure` and the `direction`
    depths: pd.DataFrame  # a row for each story or pair: `depth`, `crossed`, `layers`, `cluster`, and what is fitted
    accuracy: float
    majority_guess: float  # the accuracy of always giving the commonest answer
    solved: bool  # whether the variant solves the task
    margin: float  # the smallest effect of interest
    fits: SlopeTerms = (("hops", ()),)  # each term that gets a slope, with its covariates
    best_baseline: float = np.nan  # the accuracy of guessing or of the best shortcut, whichever is higher


@dataclass(frozen=True)
class SampleFit:
    """The slopes of one sample's depths on one term. One that cannot be fitted is None."""

    sample: DepthSample
    term: str
    of_all: Slope | None  # where a story that never crosses has the depth L + 1
    of_crossed: Slope | None
    as_in_the_paper: Slope | None  # `of_all`, but for patching, where the paper weights the links equally


def measures_with_verdicts(table: str) -> list[Measure]:
    """The measures that are read from the result table of this name, and get a verdict."""
    return [measure for measure in measures().values() if measure.table == table and measure.verdicts]


def pair_attributes(task: Task, pairs: Sequence[Pair]) -> pd.DataFrame:
    """A row for each pair: `pair_id`, `hops`, and what the task says of it, such as its `cluster`."""
    return pd.DataFrame({"pair_id": pair.id, "hops": pair.hops, **task.pair_columns(pair)} for pair in pairs)


def load_depth_samples(
    source: VerdictInputs, settings: Mapping[str, object], margin: float | None = None
) -> Iterator[DepthSample]:
    """A sample for each measure that gets a verdict, and for each direction of patching.

    `settings` has the config keys that the measures read. `margin` is the setting `depth.margin`.
    """
    stories = stored_stories(source.stories, source.task)
    if not stories:
        return
    performance = Performance.of(stories, read_table(source.lens))
    majority_accuracy = majority_guess(stories.members, stories.candidates)
    if source.pairs:
        id_column = "pair_id"
        attributes = pair_attributes(stories.task, load_pairs(source.pairs))
        smallest = smallest_effect(performance.layers, attributes.hops, margin)
    else:
        id_column = "story_id"
        attributes = stories.table.reset_index()
        smallest = performance.smallest_effect(margin)
    needed = _columns_to_fit(source.fits) - {"hops"}  # the depths have their hops already
    attributes = attributes[[id_column, *(name for name in attributes if name in needed)]]

    for measure, direction, depths in _depths_by_measure(source, settings):
        if measure == "plausibility" and performance.has_open_answers:  # which have no candidates to be probable
            continue
        yield DepthSample(
            labels=asdict(source.labels) | {"measure": measure, "direction": direction},
            depths=depths.merge(attributes, on=id_column),
            accuracy=performance.accuracy,
            majority_guess=majority_accuracy,
            solved=performance.solves_task,
            margin=smallest,
            fits=source.fits,
            best_baseline=max(stories.chance, stories.shortcuts.max()),
        )


def _columns_to_fit(fits: SlopeTerms) -> set[str]:
    columns = {"cluster"}
    for term, covariates in fits:
        columns |= {term, *covariates}
    return columns


def _depths_by_measure(
    source: VerdictInputs, settings: Mapping[str, object]
) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yields a measure's name, the direction of patching or else "", and the table of its depths."""
    for table_name, path in source.tables.items():
        table = read_table(path)
        for direction in source.directions or [""]:
            rows = table[table.source == direction] if direction else table
            for measure in measures_with_verdicts(table_name):
                # A measure takes each setting by the last part of its key.
                arguments = {key.rpartition(".")[2]: settings[key] for key in measure.settings}
                yield measure.name, direction, measure.depths(rows, **arguments)


def fit_samples(samples: Sequence[DepthSample]) -> list[SampleFit]:
    """Fits each sample on each of its terms, by least squares with cluster-robust errors."""
    fits = []
    for sample in samples:
        with_depth = sample.depths.dropna(subset="depth")
        crossed = sample.depths[sample.depths.crossed]
        if crossed.empty:  # every depth would be L + 1, and their slope of 0 would look like a finding
            with_depth = crossed
        for term, covariates in sample.fits:
            of_all = separable_slope(with_depth, term, covariates)
            of_crossed = of_all
            if len(crossed) != len(with_depth):
                of_crossed = separable_slope(crossed, term, covariates)
            as_in_the_paper = of_all
            if "replacement" in covariates:
                as_in_the_paper = separable_slope(with_links_weighted_equally(with_depth), term)
            fits.append(SampleFit(sample, term, of_all, of_crossed, as_in_the_paper))
    return fits


def with_links_weighted_equally(depths: pd.DataFrame) -> pd.DataFrame:
    """Shifts the depths so that each hop count's mean is the mean of its links' means, however many pairs each has."""
    mean_over_links = depths.groupby(["hops", "link"]).depth.mean().groupby("hops").mean()
    mean_over_pairs = depths.groupby("hops").depth.transform("mean")
    return depths.assign(depth=depths.depth - mean_over_pairs + depths.hops.map(mean_over_links))


def verdict_of(measure: str, smallest: float, *slopes: Slope | None) -> str:
    """The measure's word for a rise or a fall, or FLAT, if all the slopes have that class. Otherwise UNCLEAR.

    `smallest` is the smallest effect of interest. The slopes must agree, since falling accuracy alone can make a slope
    over all stories, and the selection of those that cross can make one over the rest.
    """
    classes = {classify_slope(slope, smallest) for slope in slopes}
    if len(classes) > 1:
        return UNCLEAR
    word_for_rise, word_for_fall = measures()[measure].verdicts or (RISES, FALLS)
    words = {RISES: word_for_rise, FALLS: word_for_fall, FLAT: FLAT}
    return words.get(classes.pop(), UNCLEAR)


def slope_table(fits: Sequence[SampleFit]) -> pd.DataFrame:
    """slopes.csv: a row for each sample and term, and so for each seed and epoch, with uncorrected 95% intervals."""
    rows = [
        {**fit.sample.labels, "term": fit.term, **_statistics(fit.of_all, fit.of_crossed, [fit.sample])} for fit in fits
    ]
    table = pd.DataFrame(rows).astype({"seed": "Int64", "epoch": "Int64", "layers": "Int64"})
    return _with_candidate_accuracy(table)


def verdict_table(fits: Sequence[SampleFit]) -> pd.DataFrame:
    """verdicts.csv: a row for each finished model, set, measure and term, with its seeds together.

    Rows with the same measure and term get Bonferroni's correction together.
    """
    fits_by_row: dict[tuple[tuple[str, Any], ...], list[SampleFit]] = defaultdict(list)
    for fit in fits:
        if fit.sample.labels["finished"]:
            fits_by_row[tuple(_verdict_labels(fit).items())].append(fit)
    row_labels = [dict(key) for key in fits_by_row]
    comparisons = Counter((labels["measure"], labels["term"]) for labels in row_labels)

    rows = []
    for labels, seed_fits in zip(row_labels, fits_by_row.values(), strict=True):
        measure = labels["measure"]
        rows.append(labels | _verdict_columns(measure, seed_fits, comparisons[measure, labels["term"]]))
    return _with_candidate_accuracy(pd.DataFrame(rows).astype({"layers": "Int64"}))


def _verdict_labels(fit: SampleFit) -> dict[str, Any]:
    labels = {name: value for name, value in fit.sample.labels.items() if name not in _LABELS_OF_ONE_FINETUNE}
    return labels | {"term": fit.term}


def _verdict_columns(measure: str, seed_fits: list[SampleFit], comparisons: int) -> dict[str, Any]:
    """The numbers and the verdict in one row of verdicts.csv, from one fit for each seed."""
    samples = [fit.sample for fit in seed_fits]
    of_all = _pooled([fit.of_all for fit in seed_fits], comparisons)
    of_crossed = _pooled([fit.of_crossed for fit in seed_fits], comparisons)
    as_in_the_paper = _pooled([fit.as_in_the_paper for fit in seed_fits], comparisons)
    smallest = min(sample.margin for sample in samples)
    verdict_if_solved = verdict_of(measure, smallest, of_all, of_crossed)

    by_seed = pd.Series({fit.sample.labels["seed"]: fit.of_all.slope if fit.of_all else np.nan for fit in seed_fits})
    seed_slopes = ""
    if len(by_seed) > 1:
        seed_slopes = "; ".join(f"{seed}: {slope:.4g}" for seed, slope in by_seed.items())
    return {
        **_statistics(of_all, of_crossed, samples),
        **slope_columns(as_in_the_paper, "papers_{}"),
        "verdict": verdict_if_solved if all(sample.solved for sample in samples) else UNSOLVED,
        "trend": verdict_if_solved,
        "margin": smallest,
        "comparisons": comparisons,
        "seeds": len(seed_fits),
        "seed_sd": by_seed.std(),
        "seed_slopes": seed_slopes,
    }


def _pooled(slopes: list[Slope | None], comparisons: int) -> Slope | None:
    """The mean slope over seeds, corrected for `comparisons`. None if any seed has no slope."""
    fitted = [slope for slope in slopes if slope]
    if len(fitted) < len(slopes):
        return None
    return mean_over_seeds(fitted).corrected(comparisons)


def _statistics(of_all: Slope | None, of_crossed: Slope | None, samples: list[DepthSample]) -> dict[str, Any]:
    """The columns of numbers that slopes.csv and verdicts.csv share."""
    depths = pd.concat(sample.depths for sample in samples)
    layers = depths.layers.max() if len(depths) else np.nan
    in_layers = slope_columns(of_all)
    return {
        **in_layers,
        **slope_columns(of_crossed, "crossed_{}"),
        **{f"{name}_share": value / layers for name, value in in_layers.items()},
        "accuracy": np.mean([sample.accuracy for sample in samples]),
        "majority_guess": samples[0].majority_guess,
        "best_baseline": samples[0].best_baseline,
        "n": len(depths),
        "never_crossed": int((~depths.crossed).sum()),
        "clusters": depths.cluster.nunique(),
        "layers": layers,
    }


def _with_candidate_accuracy(table: pd.DataFrame) -> pd.DataFrame:
    """Repeats `accuracy` under a name that tells it from that of Table 2, which is the top token's."""
    return table.assign(candidate_accuracy=table.accuracy)


def answer_depth_sentences(table: pd.DataFrame) -> dict[str, list[str]]:
    """For each model in the table of verdicts, a few sentences on the answer depth of each of its regimes."""
    on_hops = table[(table.measure == "answer") & (table.term == "hops")]
    sentences = {}
    for model, model_rows in on_hops.groupby("model", sort=False):
        regimes = model_rows.groupby("regime", sort=False)
        sentences[model] = [_describe_regime(*rows.itertuples()) for _, rows in regimes]
    return sentences


def _describe_regime(main: Any, *controls: Any) -> str:
    """Puts rows of the table of verdicts into words: the row of the main task, and those of its controls."""
    variant = f"Pretrained, {main.model}" if main.regime == "pretrained" else f"Finetuned ({main.regime}), {main.model}"
    accuracy = f"{main.accuracy:.0%} right, against {main.majority_guess:.0%} for the majority guess"
    if main.best_baseline > main.majority_guess:
        accuracy += f" and {main.best_baseline:.0%} for the best baseline"
    unit = "unit of difficulty" if main.control == "own" else "hop"
    if main.verdict == UNSOLVED:
        text = f"{variant} does not solve the task ({accuracy}), so its depth says little."
    else:
        of_all = format_rate(main.slope, main.low, main.high, unit)
        of_crossed = format_interval(main.crossed_slope, main.crossed_low, main.crossed_high)
        text = (
            f"{variant} {_claim(main, unit)}: {of_all} over all stories and {of_crossed} among those it solves "
            f"({accuracy})."
        )
    if main.seeds > 1:
        text += f" The slopes of its {main.seeds} seeds have a standard deviation of {main.seed_sd:.2f}."
    if controls:
        control_verdicts = "; ".join(f"{row.control}, {row.verdict}" for row in controls)
        text += f" Controls: {control_verdicts}."
    return text


def _claim(row: Any, unit: str) -> str:
    if row.verdict == FLAT:
        return f"shows its answer at the same layer, within {row.margin:.2f} a {unit}"
    if row.verdict == UNCLEAR:
        return "has an unclear slope"
    return f"shows its answer {row.verdict} on harder problems"
