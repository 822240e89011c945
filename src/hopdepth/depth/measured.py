"""All that a conclusion rests on, gathered from the tables of one model on one set of stories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from hopdepth.analyses.registry import assessed, measures
from hopdepth.depth.skill import Skill
from hopdepth.tasks.sets import Stories
from hopdepth.tasks.task import Task

LENGTH, LEAD, CENTRED_LEAD = "length", "lead", "centred_lead"


def tables_for(names: Sequence[str]) -> list[str]:
    """The lens says which stories are solved."""
    return list(dict.fromkeys(["lens", *(measures()[name].table for name in names)]))


def concluding_tables() -> list[str]:
    return [*tables_for(list(assessed())), "reading", "windows"]


def depths_of(stories: Stories, tables: Mapping[str, pd.DataFrame], names: Sequence[str]) -> pd.DataFrame:
    parts = [measures()[name].depths(tables[measures()[name].table]).assign(measure=name) for name in names]
    table = pd.concat(parts, ignore_index=True).rename(columns={"crossed": "solved"})
    table = table[table.story_id.isin(stories.table.index)].reset_index(drop=True)
    table[LEAD] = table.story_id.map(_intact_leads(tables).lead).astype(float)
    return table[["story_id", "hops", "measure", "depth", "solved", LEAD]]


def _intact_leads(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """By story_id. Only the causal measures work them out."""
    names = ["story_id", "layer", LEAD, CENTRED_LEAD]
    table = next((one[names] for one in tables.values() if LEAD in one), pd.DataFrame(columns=names))
    return table[table.layer == table.layer.max()].set_index("story_id").drop(columns="layer")


def keeping_up(depths: pd.DataFrame, skill: Skill) -> pd.Series:
    """For each measure, the share of the solved stories in which it ends on the right answer too."""
    return depths[depths.story_id.isin(skill.solved.index)].groupby("measure").solved.mean()


def with_counted(depths: pd.DataFrame, skill: Skill) -> pd.DataFrame:
    """With each story's `difficulty` and `cluster`, and whether a slope rests on it."""
    counted = depths.solved & depths.story_id.isin(skill.solved.index)
    kept_up = depths.measure.map(keeping_up(depths, skill)).astype(float)
    counted &= kept_up >= depths.measure.map(lambda name: measures()[name].keeps_up)
    # Layer 0 knows only the final token. Unless that gives the answer away, being right from there on is luck.
    given_away = (depths.depth == 0).groupby(depths.measure).transform("mean") > skill.chance + 0.1
    about = skill.stories.loc[depths.story_id]
    return depths.assign(
        counted=counted & ((depths.depth > 0) | given_away),
        difficulty=about.difficulty.to_numpy(),
        cluster=pd.factorize(about.cluster)[0],
    )


@dataclass(frozen=True)
class Measured:
    name: str
    task: Task
    skill: Skill  # whose stories also have their `lead`, and whether the model is right when they are `scrambled`
    covariates: pd.DataFrame  # by story_id; the length is one of them
    found: pd.DataFrame  # each story's depth by each measure
    mean_leads: dict[str, pd.DataFrame]  # for each causal measure, story by layer. The last layer is the intact model
    windows: pd.DataFrame
    shortcuts: pd.Series  # the accuracy of each
    margin_share: float | None = None
    template_unused: bool = False

    @property
    def stories(self) -> pd.DataFrame:
        return self.skill.stories

    @cached_property
    def depths(self) -> pd.DataFrame:
        return with_counted(self.found, self.skill)

    def counted(self, measure: str) -> pd.DataFrame:
        """The stories that a measure's slope rests on, with their `depth`."""
        depths = self.depths[(self.depths.measure == measure) & self.depths.counted].set_index("story_id").depth
        return self.stories[self.stories.index.isin(depths.index)].join(depths)


def measured(
    name: str,
    stories: Stories,
    tables: Mapping[str, pd.DataFrame],
    covariates: pd.DataFrame,
    margin_share: float | None = None,
) -> Measured:
    skill, reading = Skill.of(stories, tables["lens"]), tables["reading"].set_index("story_id")
    depths, unused = depths_of(stories, tables, list(assessed())), bool(reading.template_unused.any())
    about = skill.stories.assign(scrambled=reading.scrambled).join(_intact_leads(tables))
    if not stories.task.difficulty_is_length:
        covariates = reading.tokens.loc[covariates.index].to_frame(LENGTH).join(covariates)
    leads = {
        name: tables[one.table].pivot(index="story_id", columns="layer", values="mean_lead").dropna(axis=1)
        for name, one in assessed().items()
        if "mean_lead" in tables[one.table]
    }
    windows = tables["windows"].join(about.difficulty, on="story_id", how="inner")
    skill = Skill(about, skill.chance, skill.layers)
    return Measured(
        name, stories.task, skill, covariates, depths, leads, windows, stories.shortcuts, margin_share, unused
    )
