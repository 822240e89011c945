"""Leaving out one block at a time, for every token, and seeing what that does to the answer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hopdepth.analyses.passes.lens import by_layer
from hopdepth.engine.chunks import by_stories, in_chunks
from hopdepth.engine.kernels import fast_kernels
from hopdepth.engine.model import Model, analysing
from hopdepth.engine.pack import Indices, add_patches, pack_prompts
from hopdepth.engine.packed import PackedPass
from hopdepth.engine.plain import states_and_logits
from hopdepth.engine.scores import Scores
from hopdepth.prompts.answers import Scoring, encode_stories
from hopdepth.prompts.tokens import Tokens
from hopdepth.tasks.records import Story


@analysing
def skip_blocks(model: Model, stories: Sequence[Story]) -> pd.DataFrame:
    """The answer's probability among the candidates, with and without the block that makes each layer 1…L."""

    def work(scoring: Scoring, _: object) -> Tensor:
        rows, scores = scoring.rows, Scores(scoring, model.device)
        row, block = np.indices((len(rows), model.layers)).reshape(2, -1)
        engine = _packed if model.packs(max(map(len, rows))) else _plain

        def part(chunk: slice) -> Tensor:
            first, last = row[chunk][[0, -1]]
            return engine(model, rows[first : last + 1], row[chunk] - first, block[chunk])

        found = torch.cat(in_chunks(model, [len(rows[one]) for one in row], part)).unflatten(0, (len(rows), -1))
        states = [found[:, 0, 0], *found[:, :, 1].unbind(1)]
        return torch.stack([scores.share_of_candidates(model.logits(one).log_softmax(-1)) for one in states], dim=1)

    with fast_kernels(model.network):
        shares = model.require_finite(by_stories(model, encode_stories(model, stories), work)).double().numpy()
    table = by_layer(model, stories).assign(p_answer=shares[:, 0].repeat(model.layers + 1), p_skipped=shares.ravel())
    return table.assign(effect=table.p_answer - table.p_skipped).query("layer > 0").reset_index(drop=True)


class _SkippingPass(PackedPass):
    """A run that is born at a block starts from what went into the block before it."""

    def _advance(self, layer: int, attend: Callable[..., Tensor] | None = None) -> None:
        entering = self.states[: len(self.pack.tokens)].clone()
        super()._advance(layer, attend)
        self.previous_input = entering

    def _starting_states(self, origin: Tensor) -> Tensor:
        return self.previous_input.index_select(0, origin)


def _packed(model: Model, prompts: list[Tokens], prompt: Indices, block: Indices) -> Tensor:
    """[case, whole or skipped, width]: the final token's last state."""
    # Without the last block, the answer is read from the whole run's state before it.
    runs = np.flatnonzero(block < model.layers - 1)
    runs = runs[np.argsort(block[runs], kind="stable")]
    whole = pack_prompts(prompts)
    forward = _SkippingPass(model, add_patches(whole, prompt[runs], prompt[runs], block[runs] + 1, 0 * runs))
    final = forward.final_states()
    skipped = forward.states[whole.final_rows[prompt]]
    skipped[runs] = final[len(prompts) :]
    return torch.stack([final[prompt], skipped], dim=1)


def _plain(model: Model, prompts: list[Tokens], prompt: Indices, block: Indices) -> Tensor:
    def pass_through(_: object, args: tuple[Tensor, ...], output: Any) -> Any:
        return (args[0], *output[1:]) if isinstance(output, tuple | list) else args[0]

    whole, cases = [states_and_logits(model, tokens)[0][-1, -1] for tokens in prompts], []
    for index, left_out in zip(prompt, block, strict=True):
        with model.blocks[left_out].register_forward_hook(pass_through):
            cases.append(torch.stack([whole[index], states_and_logits(model, prompts[index])[0][-1, -1]]))
    return torch.stack(cases)
