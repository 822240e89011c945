"""Stories with their counterfactuals, as tokens, and the effect that the causal measures read on them.

    effect = (logit a - logit b on the story) + (logit b - logit a on the counterfactual)

where a is the story's answer and b the counterfactual's. Whatever the two prompts share cancels.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from hopdepth.engine.budget import in_chunks
from hopdepth.engine.model import Model
from hopdepth.engine.run import run
from hopdepth.engine.sites import KnownStates, Read, Run
from hopdepth.measures.context import STORIES_IN_A_CHUNK, EvaluationContext
from hopdepth.resuming import batches, resumable
from hopdepth.tokenization.answers import STOP, Decision, encode_decisions
from hopdepth.tokenization.tokens import Tokens, shared_length

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class PairBatch:
    """Some pairs' prompts, up to their decision tokens. Prompt 2i is pair i's story, and 2i + 1 its counterfactual."""

    model: Model
    stories: list[int]  # each pair's place among the context's stories
    decisions: list[Decision]  # one for each prompt

    @classmethod
    def of(cls, context: EvaluationContext, stories: Sequence[int]) -> "PairBatch":
        prompts = []
        answers = []
        other_answers = []
        for index in stories:
            story = context.stories.members[index]
            counterfactual = context.stories.pairing.counterparts[index]
            assert counterfactual
            prompts += [story.prompt, counterfactual.prompt]
            answers += [story.answer, counterfactual.answer]
            other_answers += [counterfactual.answer, story.answer]
        return cls(context.model, list(stories), encode_decisions(context.model, prompts, answers, other_answers))

    def __len__(self) -> int:
        return len(self.stories)

    @property
    def prompts(self) -> list[Tokens]:
        return [decision.tokens for decision in self.decisions]

    @staticmethod
    def prompt_numbers(pairs: Iterable[int]) -> list[int]:
        return [2 * pair + side for pair in pairs for side in (0, 1)]

    def only(self, pairs: Sequence[int]) -> "PairBatch":
        decisions = [self.decisions[prompt] for prompt in self.prompt_numbers(pairs)]
        return PairBatch(self.model, [self.stories[pair] for pair in pairs], decisions)

    def effects_of_runs(self, runs: Sequence[Run], known: KnownStates | None = None) -> Floats:
        """[pair, case]. `runs` has the same number of cases for each prompt, prompt by prompt."""
        (last_states,) = run(self.model, self.prompts, [Read(self.model.layers)], runs, known=known)
        return self.effects(self.logits(last_states))

    @staticmethod
    def effects(logits: Floats) -> Floats:
        """[pair, case], from what the method `logits` gives."""
        differences = logits[..., 0] - logits[..., 1]
        return differences[0::2] + differences[1::2]

    def logits(self, last_states: Tensor) -> Floats:
        """[prompt, case, 2]: the logits of the prompt's own answer and of the other.

        `last_states` [prompt * case, width] are the final token's at the last layer, prompt by prompt.
        """
        model = self.model
        tokens = torch.tensor([[decision.answer, decision.other] for decision in self.decisions], device=model.device)
        tokens = tokens.repeat_interleave(len(last_states) // len(tokens), dim=0)
        slices = zip(
            last_states.split(model.max_states_per_readout), tokens.split(model.max_states_per_readout), strict=True
        )
        logits = torch.cat([_decision_logits(model, states.to(model.device), answers) for states, answers in slices])
        return model.require_finite(logits).cpu().double().numpy().reshape(len(self.decisions), -1, 2)


def _decision_logits(model: Model, states: Tensor, tokens: Tensor) -> Tensor:
    """Where one answer ends and the other goes on, all other tokens together stand for its ending."""
    logits = model.token_logits(states, tokens.clamp(min=0))
    has_ending = (tokens == STOP).any(dim=1)
    if has_ending.any():
        going_on = tokens[has_ending].amax(dim=1, keepdim=True)
        other_logits = model.logits(states[has_ending]).scatter(1, going_on, -torch.inf)
        logits[tokens == STOP] = other_logits.logsumexp(dim=1)
    return logits


def map_pairs(
    context: EvaluationContext, name: str, stories: Iterable[int], compute: Callable[[PairBatch], pd.DataFrame]
) -> pd.DataFrame | None:
    """What `compute` gives for these stories' pairs, joined. It shows progress, resumes, and keeps to the budget.

    The pairs go in the order of their text. So the order of the stories cannot change even the rounding, and prompts
    that begin alike share their work.
    """

    def text_of(index: int) -> tuple[str, ...]:
        story = context.stories.members[index]
        return story.prompt, story.answer, str(context.stories.pairing.counterparts[index]), story.id

    def compute_chunk(chunk: Sequence[int]) -> list[pd.DataFrame]:
        batch = PairBatch.of(context, chunk)
        pair_numbers = range(len(batch))
        parts = in_chunks(context.model, _costs(batch), lambda part: compute(batch.only(pair_numbers[part])))
        return [pd.concat(parts, ignore_index=True)]

    chunks = batches(sorted(stories, key=text_of), STORIES_IN_A_CHUNK)
    tables = resumable(context.folder_of(name), chunks, compute_chunk, f"pairs for the {name}")
    return tables[0] if tables else None


def _costs(batch: PairBatch) -> list[int]:
    """In tokens: a pair's beyond those that all prompts begin with, and one for the states kept of each layer."""
    prompts = batch.prompts
    lengths = np.array(list(map(len, prompts))) - shared_length(min(prompts), max(prompts))
    return (lengths[0::2] + lengths[1::2] + batch.model.layers).tolist()


def pair_layer_table(
    context: EvaluationContext,
    name: str,
    columns: Sequence[str],
    measure: Callable[[PairBatch, Floats], Sequence[Floats]],
) -> pd.DataFrame:
    """A row for each story and each layer from 0 to L, whose `columns` are NaN unless its pair has a positive effect.

    For a conclusion, the model must also get one of the pair's prompts right, since no other pair could count.
    `measure` takes pairs and their intact effects, and gives an array [pair, layer] for each of the `columns`.
    """
    effects = context.table("effects")
    layer_count = context.model.layers + 1
    is_wanted = effects.positive
    if context.is_for_a_conclusion:
        is_wanted = is_wanted & (effects.story_id.map(context.is_right) | effects.other_right)

    def compute(batch: PairBatch) -> pd.DataFrame:
        values = measure(batch, effects.effect.to_numpy()[batch.stories])
        table_rows = np.add.outer(np.array(batch.stories) * layer_count, np.arange(layer_count))
        by_column = {column: np.ravel(value) for column, value in zip(columns, values, strict=True)}
        return pd.DataFrame({"row": table_rows.ravel(), **by_column})

    table = context.story_layer_table(range(len(context.stories)))
    measured = map_pairs(context, name, np.flatnonzero(is_wanted).tolist(), compute)
    if measured is None:
        return table.assign(**dict.fromkeys(columns, np.nan))
    return table.join(measured.set_index("row"))
