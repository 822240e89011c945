"""All that a conclusion rests on, gathered from the tables of one model on one set of stories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from hopdepth.analyses.cutoff import right_from
from hopdepth.analyses.lens import answer_depth
from hopdepth.errors import HopdepthError
from hopdepth.tasks.own.rows import column_name
from hopdepth.tasks.records import Story
from hopdepth.tasks.shortcuts import chance, mention_guesses
from hopdepth.tasks.task import Task

MEASURES = {"answer": "lens", "cutoff": "cutoff", "probe": "probe"}  # and the table of each
LENGTH = "length"


@dataclass(frozen=True)
class Measured:
    name: str
    task: Task
    # Indexed by story_id: prompt, difficulty, answer, cluster, right, p_candidates, scrambled, and perhaps twin.
    stories: pd.DataFrame
    covariates: pd.DataFrame  # with the same index; the length is one of them
    depths: pd.DataFrame
    layers: int
    chance: float
    shortcuts: pd.Series  # the accuracy of each


def depths_of(tables: Mapping[str, pd.DataFrame], measures: Sequence[str]) -> pd.DataFrame:
    parts = [
        (answer_depth if name == "answer" else right_from)(tables[MEASURES[name]]).assign(measure=name)
        for name in measures
    ]
    table = pd.concat(parts, ignore_index=True).rename(columns={"crossed": "solved"})
    return table[["story_id", "hops", "measure", "depth", "solved"]]


def measured(
    name: str, task: Task, stories: Sequence[Story], tables: Mapping[str, pd.DataFrame], covariates: Sequence[str] = ()
) -> Measured:
    """`covariates` are keys of the stories' details, to fit beside any that the task has."""
    ids, layers = pd.Index([story.id for story in stories], name="story_id"), int(tables["lens"].layer.max())
    tables = {name: table[table.story_id.isin(ids)] for name, table in tables.items()}
    last, reading = (
        table.set_index("story_id") for table in (tables["lens"].query(f"layer == {layers}"), tables["reading"])
    )
    about = pd.DataFrame([{"hops": story.hops, **task.about(story)} for story in stories], ids)
    table = pd.DataFrame(
        {
            "prompt": [story.prompt for story in stories],
            "difficulty": about[task.fits[0][0]],
            "answer": [story.answer for story in stories],
            "cluster": about.cluster,
            "right": last.constrained_correct,
            "p_candidates": last.p_family,
            "scrambled": reading.scrambled,
        },
        ids,
    )
    if all("twin" in story.details for story in stories):
        table["twin"] = [str(story.details["twin"]) for story in stories]
    others = pd.DataFrame([task.covariates(story) | _named(story, covariates) for story in stories], ids)
    others = others.apply(_as_numbers).rename(columns=lambda name: f"`{name}`")
    if not task.difficulty_is_length:
        others.insert(0, LENGTH, reading.tokens)
    guesses = task.examine(stories).filter(like="guess_").combine_first(mention_guesses(stories))
    shortcuts = (
        guesses.astype("boolean")
        .fillna(False)
        .mean()
        .rename(lambda name: name.removeprefix("guess_").replace("_", " "))
    )
    shortcuts["always one answer"] = table.answer.value_counts(normalize=True).max()
    return Measured(name, task, table, others, depths_of(tables, list(MEASURES)), layers, chance(stories), shortcuts)


def _named(story: Story, covariates: Sequence[str]) -> dict[str, object]:
    found = {name: story.details.get(name, story.details.get(column_name(name))) for name in covariates}
    if missing := [name for name, value in found.items() if pd.isna(value)]:
        raise HopdepthError(f"Story {story.id} has no `{missing[0]}` among its details, so it cannot be a covariate.")
    return found


def _as_numbers(column: pd.Series) -> pd.Series:
    """A file's cells are text, and text would be fitted as groups."""
    numbers = pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce")
    return numbers if numbers.abs().lt(float("inf")).all() else column.astype(str)
