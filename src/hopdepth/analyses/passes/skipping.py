"""Leaving out one block at a time, for every token, and seeing what that does to the answer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hopdepth.engine.chunks import in_chunks
from hopdepth.engine.kernels import fast_kernels
from hopdepth.engine.model import Model
from hopdepth.engine.pack import Indices, add_patches, pack_prompts
from hopdepth.engine.packed import PackedPass
from hopdepth.engine.plain import states_and_logits
from hopdepth.engine.tokens import Tokens, encode_stories
from hopdepth.tasks.records import Story


@torch.no_grad()
def skip_blocks(model: Model, stories: Sequence[Story]) -> pd.DataFrame:
    """The answer's probability among the candidates, with and without the block that makes each layer 1…L."""
    prompts, token_of = encode_stories(model, stories)
    candidates = torch.tensor(list(token_of.values()), device=model.device)
    story, block = np.indices((len(stories), model.layers)).reshape(2, -1)
    lengths = np.fromiter(map(len, prompts), int)
    engine = _packed if model.packs(lengths.max()) else _plain

    def work(chunk: slice) -> Tensor:
        first, last = story[chunk][[0, -1]]
        states = engine(model, prompts[first : last + 1], story[chunk] - first, block[chunk]).flatten(0, 1)
        return model.token_logits(states, candidates.expand(len(states), -1)).unflatten(0, (-1, 2)).cpu()

    with fast_kernels(model.network):
        logits = model.require_finite(torch.cat(in_chunks(model, lengths[story], work)))
    answers = np.array([list(token_of).index(one.answer) for one in stories])[story]
    whole, skipped = logits.double().softmax(-1).numpy()[np.arange(len(story)), :, answers].T
    about = pd.DataFrame({"story_id": [one.id for one in stories], "hops": [one.hops for one in stories]})
    table = about.iloc[story].reset_index(drop=True)
    return table.assign(layer=block + 1, p_answer=whole, p_skipped=skipped, effect=whole - skipped)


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
