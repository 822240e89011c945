"""One model on one set of stories: what an analysis is given, and the tables that have been worked out so far.

A story is scored on one or more *sequences* of tokens: its prompt, and where answers have several tokens, the prompt
with the beginning of an answer. Stories are taken in *chunks*, which are ranges of their places in the set.
"""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hopdepth.engine.budget import in_chunks
from hopdepth.engine.model import Model, analysing
from hopdepth.engine.run import run
from hopdepth.engine.scores import Scores
from hopdepth.engine.sites import BLOCK, EVERY, Read, Run
from hopdepth.errors import HopdepthError
from hopdepth.interventions import Edit, EditsOnPrompt
from hopdepth.io.files import PACKAGE, PathLike, digest, file_digest
from hopdepth.measures.distractors import with_needed_distractors
from hopdepth.measures.registry import analysis_writing
from hopdepth.resuming import resumable
from hopdepth.tasks.candidates import is_open, spellings_of
from hopdepth.tasks.records import Story, naming_story
from hopdepth.tasks.sets import Stories
from hopdepth.tokenization.answers import Scoring, encode_stories
from hopdepth.tokenization.positions import checked_index, positions_of_part

Readout = Callable[[Model, Tensor, int], Tensor]  # from the model, states [sequence, width] and their layer to logits
STORIES_IN_A_CHUNK = 100


@dataclass(frozen=True)
class EvaluationContext:
    model: Model
    stories: Stories
    tables: Collection[str]  # all that will be asked for, so that one pass can read what each needs
    seed: int = 0
    readout: Readout | None = None  # in place of the model's own norm and head, below the last layer
    folder: Path | None = None  # for finished chunks. It must serve this context alone
    settings: Mapping[str, object] = field(default_factory=dict)  # those that the analyses name, without their section
    # These are for the lens alone, and have an entry for each story.
    positions: Sequence[int | str] | None = None  # the token that is taken as its last: an index, or a part of it
    edits: Sequence[Sequence[Edit]] | None = None
    tracked_tokens: Sequence[int] | None = None
    _latest_scoring: dict[range, Scoring] = field(default_factory=dict)
    _finished_tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def table(self, name: str) -> pd.DataFrame:
        """A table, worked out when it is first asked for, so that one analysis can build on another's."""
        if name not in self._finished_tables:
            analysis = analysis_writing(name)
            assert analysis
            for written, table in zip(analysis.tables, analysis.run(self), strict=False):
                if table is not None:
                    self._finished_tables[written] = table
        return self._finished_tables[name]

    def on_other_stories(self, stories: Sequence[Story]) -> "EvaluationContext":
        """The same model on other stories of the same task, to score them without making any table."""
        return EvaluationContext(self.model, Stories.of(stories, self.stories.task), tables=())

    @property
    def is_for_a_conclusion(self) -> bool:
        """Then the causal measures spare the tasks and the pairs that the model fails, as no conclusion uses those."""
        return "reading" in self.tables

    @property
    def is_right(self) -> pd.Series:
        """By story id, whether the model's top candidate is the answer."""
        lens = self.table("lens")
        return lens[lens.layer == self.model.layers].set_index("story_id").constrained_correct

    @cached_property
    def _whole_scoring(self) -> Scoring:
        return encode_stories(self.model, self.stories)

    @cached_property
    def scoring(self) -> Scoring:
        """Every story's tokens, cut off after its position, and how its answer is scored."""
        scoring = self._whole_scoring
        if self.positions is None:
            return scoring
        prompts = []
        for story, tokens, position in zip(self.stories.members, scoring.prompts, self.positions, strict=True):
            with naming_story(story):
                if isinstance(position, str):
                    last = positions_of_part(self.model, story.prompt, tokens, position)[-1]
                else:
                    last = checked_index("position", position, len(tokens))
            prompts.append(tokens[: last + 1])
        return Scoring(prompts, scoring.judgings)

    @cached_property
    def _checked_edits(self) -> list[EditsOnPrompt]:
        checked = []
        for story, tokens, edits in zip(
            self.stories.members, self._whole_scoring.prompts, self.edits or (), strict=True
        ):
            with naming_story(story):
                checked.append(EditsOnPrompt(self.model, edits, tokens))
        return checked

    def run_rows(self, scoring: Scoring, stories: Sequence[int], reads: Sequence[Read]) -> list[Tensor]:
        """Runs each sequence of `scoring`, which is that of the stories at these places, under its story's edits."""
        if self.edits is None:
            return run(self.model, scoring.rows, reads)
        runs: list[Run] = []
        for story, prompt, judging in zip(stories, scoring.prompts, scoring.judgings, strict=True):
            for node in judging.nodes:
                runs.append(Run(len(runs), self._checked_edits[story].up_to(len(prompt), len(node.before))))
        return run(self.model, scoring.rows, reads, runs)

    @cached_property
    def chunks(self) -> list[range]:
        if any(judging.tree for judging in self.scoring.judgings):
            size = STORIES_IN_A_CHUNK // 10  # with many long candidates, a story may come to have many sequences
        elif self.folder:
            size = STORIES_IN_A_CHUNK
        else:
            within_budget = 12 * self.model.chunk_tokens // (self.model.layers + 1) // int(self.scoring.counts.max())
            size = max(STORIES_IN_A_CHUNK, within_budget)
        count = len(self.stories)
        return [range(start, min(start + size, count)) for start in range(0, count, size)]

    def map_chunks(self, name: str, compute: Callable[[range], Sequence[pd.DataFrame]]) -> list[pd.DataFrame]:
        """The tables that `compute` gives for each chunk, joined. It shows progress under `name`, and resumes."""
        return resumable(self.folder_of(name), self.chunks, compute, f"stories for the {name}")

    def folder_of(self, name: str) -> Path | None:
        """Where one analysis keeps its finished chunks."""
        return self.folder / name if self.folder else None

    def chunk_scoring(self, chunk: range) -> Scoring:
        """A chunk's sequences, with those of every distractor that could be the top candidate.

        That is at any layer if the lens is asked for, and otherwise at the last.
        """
        if chunk not in self._latest_scoring:
            layers = range(self.model.layers + 1) if "lens" in self.tables else [self.model.layers]
            scoring = self.scoring[chunk.start : chunk.stop]
            self._latest_scoring.clear()

            def run_rows(batch: Scoring, places: list[int], reads: list[Read]) -> list[Tensor]:
                return self.run_rows(batch, [chunk[place] for place in places], reads)

            self._latest_scoring[chunk] = with_needed_distractors(self.model, scoring, layers, self.logits, run_rows)
        return self._latest_scoring[chunk]

    def logits(self, states: Tensor, layer: int) -> Tensor:
        """[sequence, vocabulary], from one layer's states [sequence, width]."""
        if self.readout and layer < self.model.layers:
            logits = self.readout(self.model, states, layer)
        else:
            logits = self.model.logits(states)
        if logits.shape != (len(states), self.model.readout.vocabulary):
            raise HopdepthError(
                f"A readout must give a row of logits for each state, not the shape {list(logits.shape)}."
            )
        return logits

    def story_layer_table(self, chunk: range) -> pd.DataFrame:
        """`story_id`, `hops` and `layer`: a row for each story, and within it for each layer from 0 to L."""
        stories = self.stories.members[chunk.start : chunk.stop]
        layer_count = self.model.layers + 1
        return pd.DataFrame(
            {
                "story_id": np.repeat([story.id for story in stories], layer_count),
                "hops": np.repeat([story.hops for story in stories], layer_count),
                "layer": np.tile(np.arange(layer_count), len(stories)),
            }
        )

    def story_states(self, chunk: range) -> Tensor:
        """[story, layer, width], on the CPU: the intact states at the token that decides each story's answer."""
        scoring = self.scoring[chunk.start : chunk.stop]
        sequences = scoring.rows
        deciding = [sequences[index] for index in scoring.decision_token_rows]
        reads = [Read(layer) for layer in range(self.model.layers + 1)]
        states = torch.stack(run(self.model, deciding, reads), dim=1)
        return self.model.require_finite(states).float().cpu()

    def lens_pass(self, chunk: range, *, with_updates: bool = False) -> tuple[Tensor, Tensor | None]:
        """The states [sequence, layer, width] at the last token of each of `chunk_scoring`'s sequences, on the CPU.

        `with_updates` adds [token, block, 2] for every token of them: ‖Δ‖/‖h‖ and cos(Δ, h), where h is the block's
        input and Δ what the block adds to it.
        """
        layers = range(self.model.layers + 1)
        reads = [Read(layer) for layer in layers]
        if with_updates:
            reads += [Read(layer, BLOCK, EVERY, then=_update_size_and_cosine) for layer in layers[1:]]
        values = [value.cpu() for value in self.run_rows(self.chunk_scoring(chunk), chunk, reads)]
        states = self.model.require_finite(torch.stack(values[: len(layers)], dim=1))
        updates = torch.stack(values[len(layers) :], dim=1) if with_updates else None
        return states, updates

    def score_cases(self, chunk: range, states: Tensor, score: Callable[[Scores, Tensor, int], Tensor]) -> Tensor:
        """[story, case, …], from `states` [sequence, case, width]. A case is a layer, say, or an intervention.

        `score` takes some stories' `Scores`, their sequences' states in one case, and that case's number. It is called
        on as many stories as fit the memory budget.
        """
        scoring = self.chunk_scoring(chunk)
        first_sequence = np.cumsum([0, *scoring.counts])

        def score_stories(stories: slice) -> Tensor:
            scores = Scores(self.model, scoring[stories], chunk[stories])
            their_states = states[first_sequence[stories.start] : first_sequence[stories.stop]]
            by_case = their_states.to(self.model.device).unbind(1)
            scored = [score(scores, case_states, case) for case, case_states in enumerate(by_case)]
            return torch.stack(scored, dim=1).cpu()

        costs = scoring.counts * (1 + self.model.readout_memory_in_tokens)
        return torch.cat(in_chunks(self.model, costs, score_stories))


def _update_size_and_cosine(input_and_output: Tensor) -> Tensor:
    state, output = input_and_output.float().chunk(2, dim=1)
    update = output - state
    state_norm = state.norm(dim=-1)
    update_norm = update.norm(dim=-1)
    cosine = torch.linalg.vecdot(update, state) / (state_norm * update_norm)
    return torch.stack([update_norm / state_norm, cosine], dim=1)


@analysing
def compute_tables(
    model: Model,
    stories: Stories,
    tables: Collection[str],
    *,
    seed: int = 0,
    readout: Readout | None = None,
    folder: Path | None = None,
    settings: Mapping[str, object] | None = None,
) -> dict[str, pd.DataFrame]:
    """The named tables of any analyses that read stories. The library and the workflow both come here."""
    settings = {"seed": seed, **(settings or {})}
    context = EvaluationContext(model, stories, tables, seed, readout, folder, settings=settings)
    return {name: context.table(name) for name in tables}


@analysing
def resume_folder_for(
    model: Model, stories: Stories, tables: Collection[str], parent: PathLike, seed: int, readout: Readout | None
) -> Path:
    """A folder in `parent`, named by a digest of all that the tables depend on.

    A model in memory is known by its weights and by its states on the first story, which also show any hooks.
    """
    first_story = EvaluationContext(model, Stories.of(stories.members[:1]), ["lens"])
    states = first_story.lens_pass(range(1))[0][0].to(model.device)
    tensors = [states]
    if readout:
        tensors += [readout(model, states[layer, None], layer) for layer in range(model.layers)]
    tensors += [*model.network.parameters(), *model.network.buffers()]
    code = [file_digest(path) for path in sorted(PACKAGE.rglob("*.py"))]
    inputs = [
        [(story.id, story.prompt, spellings_of(story), is_open(story), float(story.hops)) for story in stories.members],
        list(map(str, stories.pairing.counterparts)),
        stories.candidates.sets,
        stories.candidates.codes,
        stories.cluster_numbers.tolist(),
        repr(model.prompting),
        first_story.scoring.rows,
        sorted(tables),
        int(seed),
    ]
    return Path(parent, digest([_content_digest(tensors), code, inputs]))


def _content_digest(tensors: Sequence[Tensor]) -> str:
    hashed = hashlib.sha256()
    for tensor in tensors:
        if not tensor.is_meta:
            hashed.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()
