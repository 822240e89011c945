"""From one variant's result tables on one set to the depths that slopes are fitted to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from hopdepth.analyses.analysis import Measure
from hopdepth.analyses.lens import answer_depth
from hopdepth.analyses.registry import analyses
from hopdepth.plots.intervals import mean_interval
from hopdepth.tables import read_table
from hopdepth.tasks.records import Pair, Story, load_pairs, load_stories
from hopdepth.tasks.registry import tasks
from hopdepth.tasks.shortcuts import majority_guess
from hopdepth.tasks.task import Fits, Task

_ABOVE_GUESSING = 0.05
_WITHIN_REPLACEMENTS: Fits = (("hops", ("replacement",)),)


@dataclass(frozen=True)
class Labels:
    model: str
    regime: str
    control: str
    seed: int | None
    epoch: int | None
    finished: bool


@dataclass(frozen=True)
class Source:
    """Where one variant's results on one set lie."""

    labels: Labels
    task: str
    stories: str
    lens: str  # for the accuracy
    tables: dict[str, str]  # the first table of each analysis whose measures are taken
    pairs: str | None = None
    directions: tuple[str, ...] = ()

    @property
    def files(self) -> list[str]:
        return [self.stories, self.lens, *self.tables.values(), *filter(None, [self.pairs])]

    @property
    def fits(self) -> Fits:
        return _WITHIN_REPLACEMENTS if self.pairs else tasks()[self.task].fits


@dataclass(frozen=True)
class Sample:
    labels: dict[str, Any]  # the columns that name it in a table
    depths: pd.DataFrame
    accuracy: float
    majority_guess: float
    solved: bool
    fits: Fits = (("hops", ()),)


def samples(source: Source, settings: Mapping[str, object]) -> Iterator[Sample]:
    """`settings` has the config keys that the measures read."""
    task = tasks()[source.task]
    stories = list(filter(task.keeps, load_stories(source.stories)))
    answers = answer_depth(read_table(source.lens))
    skill = _skill(answers[answers.story_id.isin([story.id for story in stories])], stories)
    about = about_pairs(task, load_pairs(source.pairs)) if source.pairs else about_stories(task, stories)
    fitted = {"cluster", *(name for term, beside in source.fits for name in (term, *beside))}
    key, *others = about.columns
    about = about[[key, *(name for name in others if name in fitted)]]

    def sample(measure: Measure, table: pd.DataFrame, direction: str) -> Sample:
        depths = measure.depths(table, **{name.rpartition(".")[2]: settings[name] for name in measure.settings})
        labels = asdict(source.labels) | {"measure": measure.name, "direction": direction}
        return Sample(labels, depths.merge(about, on=key), *skill, source.fits)

    for name, path in source.tables.items():
        table = read_table(path)
        for direction in source.directions or [""]:
            rows = table[table.source == direction] if direction else table
            yield from (sample(measure, rows, direction) for measure in analyses()[name].measures)


def about_stories(task: Task, stories: Sequence[Story]) -> pd.DataFrame:
    rows = [{"story_id": story.id, **task.about(story)} for story in stories]
    return pd.DataFrame(rows, columns=None if rows else ["story_id", "cluster"])


def about_pairs(task: Task, pairs: Sequence[Pair]) -> pd.DataFrame:
    return pd.DataFrame({"pair_id": pair.id, **task.about_pair(pair)} for pair in pairs)


def _skill(answers: pd.DataFrame, stories: list[Story]) -> tuple[float, float, bool]:
    if not stories:
        return float("nan"), float("nan"), False
    accuracy = mean_interval(answers.assign(whole=0), ["whole"], "crossed").iloc[0]
    majority = majority_guess(stories)
    return float(accuracy["mean"]), majority, bool(accuracy.low > majority + _ABOVE_GUESSING)
