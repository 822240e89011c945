"""From a model and its stories to depths, and to a conclusion. Only calling these imports torch."""

import math
from collections import Counter
from collections.abc import Sequence
from numbers import Real
from typing import Any

import pandas as pd

from hopdepth.analyses.cutoff import reading
from hopdepth.depth.conclusions import Assessment, conclude
from hopdepth.depth.measured import MEASURES, depths_of, measured
from hopdepth.errors import HopdepthError, listed, whole_number
from hopdepth.tasks.candidates import candidates_for
from hopdepth.tasks.records import Story
from hopdepth.tasks.registry import task_of


def story_depths(
    model: Any,
    stories: Sequence[Story],
    *,
    measures: Sequence[str] = tuple(MEASURES),
    seed: int = 0,
    readout: Any = None,
) -> pd.DataFrame:
    """A row for each story and measure. Where `solved` is false the answer is never reached, and the depth is L + 1."""
    measures = [measures] if isinstance(measures, str) else listed("measures", measures)
    if not measures or any(name not in list(MEASURES) for name in measures):
        raise HopdepthError(f"measures must be a list out of {list(MEASURES)}, not {measures}.")
    measures = list(dict.fromkeys(measures))
    return depths_of(_tables(model, listed("stories", stories), measures, seed, readout), measures)


def assess(
    model: Any, stories: Sequence[Story], *, seed: int = 0, covariates: Sequence[str] = (), readout: Any = None
) -> Assessment:
    """Whether the model computes deeper on the harder stories. `covariates` are keys of the stories' `details`."""
    stories, covariates = listed("stories", stories), listed("covariates", covariates)
    tables = _tables(model, stories, list(MEASURES), seed, readout) | {"reading": reading(model, stories, seed=seed)}
    return conclude(measured(model.name, task_of(stories), stories, tables, covariates), seed=seed)


def _tables(model: Any, stories: list[Story], measures: list[str], seed: int, readout: Any) -> dict[str, pd.DataFrame]:
    from hopdepth.analyses.passes.cached import layer_tables

    candidates_for(stories)
    if odd := next(
        (story for story in stories if not (isinstance(story.hops, Real) and math.isfinite(story.hops))), None
    ):
        raise HopdepthError(f"The hops of story {odd.id} must be a number, not {odd.hops!r}.")
    ((name, count),) = Counter(story.id for story in stories).most_common(1)
    if count > 1:
        raise HopdepthError(f"{count} stories have the id {name!r}. Give each its own.")
    wanted = [MEASURES[name] for name in measures]
    return layer_tables(model, stories, wanted, seed=whole_number("seed", seed, 0), readout=readout)
