"""What a conclusion needs to know of the intact model: each pair's effect, and how each story is read."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hopdepth.engine.sites import Read
from hopdepth.io.files import digest
from hopdepth.measures.analysis import CONCLUSION_RULE, Analysis
from hopdepth.stats.intervals import FEWEST_CLUSTERS, mean_interval
from hopdepth.tasks.candidates import is_open
from hopdepth.tasks.family.relations import FAMILY_ANSWERS
from hopdepth.tasks.records import Story
from hopdepth.tasks.registry import tasks
from hopdepth.tasks.sets import ABOVE_CHANCE, FEWEST_STORIES, Stories

if TYPE_CHECKING:
    from torch import Tensor

    from hopdepth.engine.scores import Scores
    from hopdepth.measures.context import EvaluationContext
    from hopdepth.measures.pairs import PairBatch

_ROUNDING = 1e-5  # of the logits' size. A smaller effect is none
_UNMEASURED = {"effect": np.nan, "positive": False, "lead": np.nan, "other_right": False}
_MOST_SCRAMBLED = 200


def intact_tables(context: EvaluationContext) -> list[pd.DataFrame]:
    if context.is_for_a_conclusion:
        return [_effects_table(context), _reading_table(context)]
    return [_effects_table(context)]


def _effects_table(context: EvaluationContext) -> pd.DataFrame:
    """A row for each story, about its pair.

    `positive` says whether the `effect` is above zero by more than rounding, and `other_right` whether the model gets
    the second prompt right. `minimal` is false if that prompt is only another story. `lead` is the logit difference
    between the story's answer and its best distractor.
    """
    from hopdepth.measures.pairs import map_pairs

    stories = context.stories
    pairing = stories.pairing
    table = pd.DataFrame(_UNMEASURED, stories.table.index)
    is_wanted = np.array([partner is not None for partner in pairing.counterparts])
    if context.is_for_a_conclusion:
        is_wanted &= table.index.isin(_stories_of_solved_tasks(context))
    paired = np.flatnonzero(is_wanted).tolist()
    measured = map_pairs(context, "effects", paired, lambda batch: _measure_pairs(context, batch))
    if measured is not None:
        table.loc[measured.story_id] = measured.set_index("story_id")
    return table.reset_index().assign(
        other_answer=pd.array([partner.answer if partner else None for partner in pairing.counterparts], "string"),
        minimal=pairing.is_minimal,
        linked=pairing.linked_groups(stories.members),
    )


def _stories_of_solved_tasks(context: EvaluationContext) -> set[str]:
    """All the stories' ids if the model may solve them, or else those of any solved task that is tested on some."""
    stories = context.stories
    is_right = context.is_right
    subsets = [stories]
    for task in tasks().values():
        kept = list(filter(task.keeps, stories.members)) if task.tested_on == stories.task.name else []
        if kept:
            subsets.append(Stories.of(kept, task))
    return {story.id for subset in subsets if _may_be_solved(subset, is_right) for story in subset.members}


def _may_be_solved(stories: Stories, is_right: pd.Series) -> bool:
    """With too few clusters to show that the model beats chance, its accuracy alone decides."""
    table = stories.table.assign(right=is_right, whole=0)
    accuracy = mean_interval(table, ["whole"], "right").iloc[0]
    is_small = len(table) < FEWEST_STORIES or table.cluster.nunique() < FEWEST_CLUSTERS
    return bool(accuracy["mean" if is_small else "low"] > stories.chance + ABOVE_CHANCE)


def _measure_pairs(context: EvaluationContext, batch: PairBatch) -> pd.DataFrame:
    import torch

    from hopdepth.engine.run import run

    model = context.model
    stories = [context.stories.members[index] for index in batch.stories]
    partners = [_partner_as_story(context, index) for index in batch.stories]
    both = context.on_other_stories([*stories, *partners])
    all_of_both = range(2 * len(batch))

    # The sequences on which the candidates are scored are mostly the pairs' own prompts, and then cost nothing more.
    (states,) = run(model, batch.prompts + both.chunk_scoring(all_of_both).rows, [Read(model.layers)])
    at_decisions = states[: len(batch.prompts)]
    at_candidates = states[len(batch.prompts) :, None]

    def right_and_lead(scores: Scores, last_states: Tensor, _: int) -> Tensor:
        logits = model.require_finite(model.logits(last_states))
        return torch.stack([scores.top_candidate(logits).float(), scores.lead(logits)], dim=1)

    is_right, lead = both.score_cases(all_of_both, at_candidates, right_and_lead)[:, 0].T.numpy()
    decision_logits = batch.logits(at_decisions)
    effects = batch.effects(decision_logits)[:, 0]
    logit_sizes = np.abs(decision_logits).reshape(len(batch), -1).max(axis=1)
    return pd.DataFrame(
        {
            "story_id": [story.id for story in stories],
            "effect": effects,
            "positive": effects > _ROUNDING * logit_sizes.clip(min=1),
            "lead": lead[: len(batch)].astype(float),
            "other_right": is_right[len(batch) :] > 0,
        }
    )


def _partner_as_story(context: EvaluationContext, index: int) -> Story:
    """A pair's second prompt, whose candidates, if it has any, are the story's and its own answer."""
    story = context.stories.members[index]
    partner = context.stories.pairing.counterparts[index]
    assert partner
    if is_open(story):
        details = story.details | {"aliases": partner.aliases}
        return replace(story, prompt=partner.prompt, answer=partner.answer, details=details)
    candidates = story.candidates or FAMILY_ANSWERS
    if partner.answer not in candidates:
        candidates = (*candidates, partner.answer)
    return replace(story, prompt=partner.prompt, answer=partner.answer, candidates=candidates)


def _reading_table(context: EvaluationContext) -> pd.DataFrame:
    """Each story's length in `tokens`, and for a sample, whether the model is right with their names `scrambled`.

    `template_unused` says that the model has a chat template, and was prompted without it.
    """
    model = context.model
    scoring = context.scoring
    lengths = [
        len(prompt) + judging.decision_node for prompt, judging in zip(scoring.prompts, scoring.judgings, strict=True)
    ]
    table = pd.DataFrame({"story_id": context.stories.table.index, "tokens": lengths})
    return table.assign(
        scrambled=table.story_id.map(_right_when_scrambled(context)).astype("boolean"),
        template_unused=bool(model.tokenizer.chat_template) and not model.prompting.chat,
    )


def _right_when_scrambled(context: EvaluationContext) -> dict[str, bool]:
    """By story id. The sample goes by digests, which neither the seed nor the order of the stories moves."""
    from hopdepth.engine.run import run

    stories = context.stories
    sample = sorted(stories.members, key=lambda story: digest([story.prompt, story.id]))[:_MOST_SCRAMBLED]
    scrambled = list(filter(None, (stories.task.scrambled(story, seed=context.seed) for story in sample)))
    if not scrambled:
        return {}
    on_scrambled = context.on_other_stories(scrambled)
    chunk = range(len(scrambled))
    (states,) = run(context.model, on_scrambled.chunk_scoring(chunk).rows, [Read(context.model.layers)])
    is_right = on_scrambled.score_cases(chunk, states[:, None], lambda scores, last, _: scores.top_candidate_for(last))
    return dict(zip(on_scrambled.stories.table.index, is_right[:, 0].tolist(), strict=True))


ANALYSIS = Analysis(
    "effects",
    reads="stories",
    tables=("effects", "reading"),
    run=intact_tables,
    settings=("seed",),
    rule=CONCLUSION_RULE,
)
