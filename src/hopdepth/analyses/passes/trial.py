"""One model on one set of stories. The stories are encoded once, and their unedited pass serves every measure."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from hopdepth.analyses.chunks import resumable, was_kept
from hopdepth.analyses.leads import Floats
from hopdepth.analyses.passes.choices import Choices
from hopdepth.analyses.registry import writer_of
from hopdepth.engine.chunks import in_chunks
from hopdepth.engine.model import Model, analysing
from hopdepth.engine.run import run
from hopdepth.engine.scores import Scores
from hopdepth.engine.sites import ATTENTION, BLOCK, EVERY, Read
from hopdepth.errors import HopdepthError
from hopdepth.prompts.answers import Scoring, encode_stories
from hopdepth.runtime.files import PathLike, digest, file_digest
from hopdepth.runtime.locations import PACKAGE
from hopdepth.runtime.progress import Progress
from hopdepth.settings.keys import Config
from hopdepth.tasks.sets import ABOVE_CHANCE, Stories

Readout = Callable[[Model, Tensor, int], Tensor]  # from the model, states [row, width] and their layer to logits
STORIES_IN_A_CHUNK = 100


@dataclass(frozen=True)
class Trial:
    model: Model
    stories: Stories
    tables: Collection[str]  # all that will be asked for, so that one pass can read what each needs
    seed: int = 0
    readout: Readout | None = None
    folder: Path | None = None  # for finished chunks. It must serve this trial alone
    position: int = -1  # the token of each prompt that is taken as its last
    settings: Mapping[str, object] = field(default_factory=dict)  # those that the analyses name, by their last names
    _passes: dict[range, dict[str, Tensor]] = field(default_factory=dict)

    @cached_property
    def scoring(self) -> Scoring:
        scoring, position = encode_stories(self.model, self.stories), self.position
        shortest = min(map(len, scoring.prompts))
        if not (isinstance(position, Integral) and -shortest <= position < shortest):
            raise HopdepthError(
                f"position must be a token's index from {-shortest} to {shortest - 1}, as the shortest prompt has "
                f"{shortest} tokens, not {position!r}."
            )
        return Scoring([prompt[: position % len(prompt) + 1] for prompt in scoring.prompts], scoring.judgings)

    @cached_property
    def chunks(self) -> list[range]:
        fitting = 12 * self.model.chunk_rows // (self.model.layers + 1) // int(self.scoring.counts.max())
        size = STORIES_IN_A_CHUNK if self.folder else max(STORIES_IN_A_CHUNK, fitting)
        return [range(start, min(start + size, len(self.stories))) for start in range(0, len(self.stories), size)]

    def encoded(self, chunk: range) -> Scoring:
        return self.scoring[chunk.start : chunk.stop]

    def by_chunks(self, name: str, compute: Callable[[range], Sequence[pd.DataFrame]]) -> list[pd.DataFrame]:
        """The tables that `compute` gives for each chunk of stories, joined. It shows progress, and resumes."""
        return resumable(self.folder and self.folder / name, self.chunks, compute, f"stories for the {name}")

    def by_layer(self, chunk: range) -> pd.DataFrame:
        """A row for each story, and each layer from 0 to L."""
        depth, stories = self.model.layers + 1, self.stories.each[chunk.start : chunk.stop]
        about: dict[str, list[Any]] = {
            "story_id": [story.id for story in stories],
            "hops": [story.hops for story in stories],
        }
        table = pd.DataFrame({name: np.repeat(values, depth) for name, values in about.items()})
        return table.assign(layer=np.tile(np.arange(depth), len(stories)))

    def judged(self, chunk: range, states: Tensor, judge: Callable[[Scores, Tensor, int], Tensor]) -> Tensor:
        """[story, case, …]: what `judge` makes of each case of `states` [row, case, width], within the budget."""
        scoring = self.encoded(chunk)
        ends = np.cumsum([0, *scoring.counts])

        def work(some: slice) -> Tensor:
            scores, own = Scores(self.model, scoring[some]), states[ends[some.start] : ends[some.stop]]
            cases = own.to(self.model.device).unbind(1)
            return torch.stack([judge(scores, one, case) for case, one in enumerate(cases)], dim=1).cpu()

        return torch.cat(in_chunks(self.model, scoring.counts * (1 + self.model.readout_rows), work))

    def unedited(self, chunk: range) -> dict[str, Tensor]:
        """`states` [row, layer, width] at each row's last token, and what else the `tables` need of this pass."""
        if set(self.tables) <= {"lens", "residual"}:  # which use it once
            return self._pass(chunk)
        if chunk not in self._passes and self.folder:
            kept = self.folder / "pass" / f"chunk-{chunk.start}"
            was_kept(kept, lambda scratch: save_file(self._pass(chunk), scratch / "tensors"))
            self._passes[chunk] = load_file(kept / "tensors")
        return self._passes.get(chunk) or self._passes.setdefault(chunk, self._pass(chunk))

    def all_unedited(self) -> list[dict[str, Tensor]]:
        progress, found = Progress(len(self.stories), "stories"), []
        for chunk in self.chunks:
            found.append(self.unedited(chunk))
            progress.advance(len(chunk))
        return found

    @cached_property
    def _last_states(self) -> Tensor:
        return torch.cat([one["states"][:, -1] for one in self.all_unedited()])

    @property
    def is_guessing(self) -> bool:
        last = self._last_states[:, None]
        right = self.judged(range(len(self.stories)), last, lambda scores, one, _: scores.top_candidate_for(one))
        return float(right.double().mean()) <= self.stories.chance + ABOVE_CHANCE

    @cached_property
    def choices(self) -> Choices:
        return Choices.of(self.model, self.scoring, self._last_states)

    @cached_property
    def intact_logits(self) -> Floats:
        return self.choices.logits(np.arange(len(self.choices.rows)), self._last_states[self.choices.rows])

    def _pass(self, chunk: range) -> dict[str, Tensor]:
        model, scoring, layers = self.model, self.encoded(chunk), range(self.model.layers + 1)
        reads = {f"state {layer}": Read(layer) for layer in layers}
        if "cutoff" in self.tables:
            reads |= {f"attention {layer}": Read(layer, ATTENTION) for layer in model.layers_with(ATTENTION)}
        if "residual" in self.tables:
            reads |= {f"update {layer}": Read(layer, BLOCK, EVERY, then=_update) for layer in layers[1:]}
        found = dict(zip(reads, (one.cpu() for one in run(model, scoring.rows, list(reads.values()))), strict=True))
        for name in (name for name in reads if name.startswith("attention")):
            handed = found[name][scoring.parting_rows].double()
            found[name] = torch.stack([handed[0], handed.sum(0)])  # the first story's, and the sum over stories
        states = torch.stack([found.pop(f"state {layer}") for layer in layers], dim=1)
        return found | {"states": model.require_finite(states)}


def _update(block: Tensor) -> Tensor:
    """‖Δ‖/‖h‖ and cos(Δ, h), of a block's update Δ and its input h."""
    state, output = block.float().chunk(2, dim=1)
    state_norm, update_norm = state.norm(dim=-1), (output - state).norm(dim=-1)
    cosine = torch.linalg.vecdot(output - state, state) / (state_norm * update_norm)
    return torch.stack([update_norm / state_norm, cosine], dim=1)


@analysing
def tables_of(
    model: Model,
    stories: Stories,
    tables: Collection[str],
    *,
    seed: int = 0,
    readout: Readout | None = None,
    folder: Path | None = None,
    settings: Mapping[str, object] | None = None,
) -> dict[str, pd.DataFrame]:
    """These tables, for the library and the workflow alike. `settings` are by default those of the default config."""
    writers, found = list(dict.fromkeys(filter(None, map(writer_of, tables)))), dict[str, pd.DataFrame | None]()
    usual = Config().values(*(key for analysis in writers for key in analysis.settings))
    trial = Trial(model, stories, tables, seed, readout, folder, settings={**usual, "seed": seed, **(settings or {})})
    for analysis in writers:
        found |= dict(zip(analysis.tables, analysis.run(trial), strict=False))
    return {name: table for name, table in found.items() if table is not None}


@analysing
def folder_for(
    model: Model, stories: Stories, tables: Collection[str], parent: PathLike, seed: int, readout: Readout | None
) -> Path:
    """One that serves only this trial. A model in memory is known by its weights, and by what it makes of a story."""
    first = Trial(model, Stories.of(stories.each[:1]), ["lens"])
    states = first.unedited(range(1))["states"]
    read = [
        (readout or (lambda *_: states))(model, states[:, layer].to(model.device), layer)
        for layer in range(model.layers)
    ]
    sums = [float(one.double().square().sum()) for one in (*read, *model.network.parameters()) if not one.is_meta]
    code = [file_digest(path) for path in sorted(PACKAGE.rglob("*.py"))]
    about = [
        [(s.id, s.prompt, s.answer, float(s.hops)) for s in stories.each],
        stories.candidates.sets,
        stories.candidates.codes,
        stories.cluster_numbers.tolist(),
        repr(model.prompting),
        first.scoring.rows,
        sorted(tables),
        int(seed),
    ]
    return Path(parent, digest([sums, code, about]))
