"""From a model and its stories to depths, and to a conclusion. Torch is imported only when a model is run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from hopdepth.depth.counting import Performance, depth_rows, tables_for_measures
from hopdepth.depth.decision import check_preconditions, decide
from hopdepth.depth.explanation import caveats, further_evidence
from hopdepth.depth.fits import SlopeFits, fits_table
from hopdepth.depth.measurements import Measurements, tables_for_conclusion
from hopdepth.errors import HopdepthError, require_list, require_whole_number
from hopdepth.io.files import PathLike
from hopdepth.measures.analysis import SERIES, TIMING
from hopdepth.measures.registry import conclusion_measures
from hopdepth.stats.intervals import mean_depths
from hopdepth.tasks.records import Story
from hopdepth.tasks.sets import Stories


@dataclass(frozen=True)
class Assessment:
    """The conclusion on one model and task, with its slopes, tables and figures.

    `slopes` has a row for each measure:

        slope, low, high   the reported slope, in layers for each unit of difficulty, and its 95% interval
        trend              the class of that slope: "rises", "falls", "flat", "unclear" or "not fitted"
        margin             the smallest effect of interest
        stories            how many the slope rests on
        with_covariates    whether the length and the covariates are held fixed in it
        …_at_equal_effect  `slope`, `low` and `high` with the size of the pairs' effect held fixed too
    """

    conclusion: str
    reason: str
    slopes: pd.DataFrame = field(repr=False)
    measured: Measurements = field(repr=False)

    def __str__(self) -> str:
        return f"{self.conclusion}: {self.reason}"

    @property
    def depths(self) -> pd.DataFrame:
        """A row for each story and measure, as `story_depths` gives them, but an unsolved pair's depth is NaN."""
        return self.measured.depths

    @property
    def has_any_slope(self) -> bool:
        return bool(self.slopes.slope.notna().any())

    def means(self) -> pd.DataFrame:
        """Each measure's `mean` depth at each `difficulty`, over the stories that its slope is fitted to.

        `low` to `high` is the mean's 95% interval, and `slope_low` to `slope_high` that of the measure's `slope`.
        """
        slopes = self.slopes[["measure", "slope", "low", "high"]]
        slopes = slopes.rename(columns={"low": "slope_low", "high": "slope_high"})
        return slopes.merge(mean_depths(self.depths), how="left").assign(
            conclusion=self.conclusion,
            layers=self.measured.performance.layers,
            axis=self.measured.task.wording.axis,
        )

    def shares(self) -> pd.DataFrame:
        """The mean `share` of each block (`layer`) at each `difficulty`, with its 95% interval `low` to `high`.

        The shares at one difficulty sum to its mean path.
        """
        return self.measured.block_shares()

    def windows(self) -> pd.DataFrame:
        """For each `difficulty` and span of blocks run in parallel (`first` to `last`), the share of pairs `harmed`."""
        spans = self.measured.harm_by_span_of_blocks()
        return spans.assign(layers=self.measured.performance.layers, level=self.measured.task.wording.level)

    def plot(self) -> Any:
        """A matplotlib figure of each measure's depth against difficulty."""
        from hopdepth.plots.notebook import plot_means

        return plot_means(self.means(), self._title)

    def plot_shares(self) -> Any:
        """A matplotlib figure of each block's share, with a line for each difficulty."""
        from hopdepth.plots.notebook import plot_shares

        return plot_shares(self.shares(), self._title, self.measured.task.wording)

    def plot_windows(self) -> Any:
        """A matplotlib figure of which blocks cannot run in parallel."""
        from hopdepth.plots.notebook import plot_windows

        return plot_windows(self.windows(), self._title)

    @property
    def _title(self) -> str:
        return Path(self.measured.name).name


def story_depths(
    model: Any,
    stories: Sequence[Story],
    *,
    measures: Sequence[str] | None = None,
    seed: int = 0,
    readout: Any = None,
    keep_in: PathLike | None = None,
) -> pd.DataFrame:
    """Each story's depth by each of the `measures`, which by default are all that `assess` can use.

    Returns a row for each story and measure: `story_id`, `hops`, `measure`, `depth`, whether the story is `solved`,
    whether it is `counted` towards a slope, its `difficulty` and its `cluster`.

    The steps, the cutoff and the path are read on the story's pair, and are NaN unless its `effect` is positive. With
    them come the story's logit difference `lead`, and for the steps the `survived_loss`. By the lens and the probe, an
    unsolved story has the depth L + 1.
    """
    names = _measure_names(measures)
    story_set = Stories.of(stories).require_depths()
    tables = _run_model(model, story_set, tables_for_measures(names), seed, readout, keep_in)
    return depth_rows(Performance.from_tables(story_set, tables), tables, names)


def assess(
    model: Any,
    stories: Sequence[Story],
    *,
    seed: int = 0,
    covariates: Sequence[str] = (),
    probe: bool = False,
    readout: Any = None,
    keep_in: PathLike | None = None,
) -> Assessment:
    """Whether the model computes deeper on the harder stories, by the rule in `hopdepth.depth.decision`.

    `covariates` are keys of the stories' `details`. With `probe`, a linear probe's depth is given too, which decides
    nothing. Finished chunks are kept in the folder `keep_in`, from which the same call goes on if it is stopped.
    """
    story_set = Stories.of(stories).require_depths()
    covariate_table = story_set.covariates(require_list("covariates", covariates))
    tables = _run_model(model, story_set, tables_for_conclusion(probe=probe), seed, readout, keep_in)
    return conclude(Measurements.of(model.name, story_set, tables, covariate_table))


def conclude(measured: Measurements, *, comparisons: int = 1) -> Assessment:
    """Fits every measure's slopes and applies the rule, with Bonferroni's correction for `comparisons`."""
    failed_precondition = check_preconditions(measured)
    fits = {}
    for name, measure in conclusion_measures().items():
        stories = measured.counted(name)
        if failed_precondition:
            stories = stories[:0]  # a slope that can mean nothing is not shown
        fits[name] = SlopeFits.of(
            measured,
            stories,
            on_pairs=measure.on_pairs,
            check_effect=measure.role in (SERIES, TIMING),
            comparisons=comparisons,
        )

    if failed_precondition:
        conclusion, reason = failed_precondition
    else:
        conclusion, reason = decide(measured, fits)
        reason = " ".join([reason, *further_evidence(measured, fits), *caveats(measured, fits)])
    return Assessment(conclusion, reason, fits_table(fits), measured)


def _measure_names(requested: Sequence[str] | None) -> list[str]:
    """Checks the argument `measures`, and returns each of its names once."""
    known = list(conclusion_measures())
    if requested is None:
        return known
    names = [requested] if isinstance(requested, str) else require_list("measures", requested)
    if not names or any(name not in known for name in names):
        raise HopdepthError(f"measures must be a list out of {known}, which have a role in conclusions, not {names}.")
    return list(dict.fromkeys(names))


def _run_model(
    model: Any, stories: Stories, table_names: list[str], seed: int, readout: Any, keep_in: PathLike | None
) -> dict[str, pd.DataFrame]:
    """Runs the analyses that make these result tables, and returns the tables by name."""
    from hopdepth.measures.context import compute_tables, resume_folder_for

    folder = None if keep_in is None else resume_folder_for(model, stories, table_names, keep_in, seed, readout)
    return compute_tables(
        model, stories, table_names, seed=require_whole_number("seed", seed, 0), readout=readout, folder=folder
    )
