"""Cutting the final token off from the rest of its prompt, from each layer up.

Above the cut, what attention hands to the final token is its mean over the stories, and the MLPs run as they are.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from hopdepth.engine.chunks import in_chunks
from hopdepth.engine.foreign import is_altered
from hopdepth.engine.kernels import replaced_forwards
from hopdepth.engine.model import Model
from hopdepth.engine.plain import block_state, states_and_logits
from hopdepth.engine.scores import Scores
from hopdepth.errors import HopdepthError
from hopdepth.prompts.answers import Scoring
from hopdepth.prompts.tokens import Tokens

Handed = dict[nn.Module, Tensor]


def cutoff(model: Model, scoring: Scoring, states: Tensor, means: Handed, example: Handed) -> NDArray[np.bool_]:
    """[story, cut]: whether the answer is the top candidate. `example` is what the first row is really handed."""
    if not means:
        raise HopdepthError(f"The blocks of {model.name} have no attention, nor a part like it, so it has no cutoff.")
    above = _alone if _runs_alone(model, scoring.rows[0], states[:1], example) else _in_full
    first_rows, counts = scoring.first_rows, scoring.counts

    def work(chunk: slice) -> Tensor:
        some, start = scoring[range(chunk.start, chunk.stop)], first_rows[chunk.start]
        rows, scores = some.rows, Scores(some, model.device)
        cached = states[start : start + len(rows)].to(model.device)
        last = [*(above(model, rows, cached[:, cut], cut, means) for cut in range(model.layers)), cached[:, -1]]
        return torch.stack([scores.top_candidate_for(model, one) for one in last], 1).cpu()

    return torch.cat(in_chunks(model, counts * (1 + model.readout_rows), work)).numpy()


def _runs_alone(model: Model, tokens: Tokens, states: Tensor, example: Handed) -> bool:
    """Whether the final token, handed what it really was, needs nothing else of its prompt."""
    with suppress(RuntimeError, ValueError):
        states = states.to(model.device)
        return not is_altered(model.network) and model.agree(
            _alone(model, [tokens], states[:, 0], 0, example), states[:, -1]
        )
    return False


def _alone(model: Model, prompts: list[Tokens], states: Tensor, cut: int, handed: Handed) -> Tensor:
    """The last states, from running each final token as a text of its own."""
    last = []

    def passed_over(hidden: Tensor, *_: Any, **__: Any) -> Any:
        return model.as_block_output(hidden)

    def resume(_: object, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return (states[:, None].to(args[0].dtype), *args[1:])

    with (
        replaced_forwards(dict.fromkeys(model.blocks[:cut], passed_over)),
        _handing(model, cut, handed, slice(None)),
        model.blocks[cut].register_forward_pre_hook(resume),
        model.blocks[-1].register_forward_hook(lambda _, __, output: last.append(block_state(output))),
    ):
        model.network.base_model(
            torch.tensor([tokens[-1:] for tokens in prompts], device=model.device), use_cache=False
        )
    return last[0][:, 0]


def _in_full(model: Model, prompts: list[Tokens], states: Tensor, cut: int, handed: Handed) -> Tensor:
    with _handing(model, cut, handed, slice(-1, None)):
        return torch.stack([states_and_logits(model, tokens)[0][-1, -1] for tokens in prompts])


@contextmanager
def _handing(model: Model, cut: int, handed: Handed, rows: slice) -> Iterator[None]:
    def hand(vector: Tensor, _: object, __: object, output: Tensor) -> Tensor:
        changed = output.flatten(0, -2).clone()
        changed[rows] = vector
        return changed.view_as(output)

    with ExitStack() as hooks:
        for part in (part for block in model.mixers[cut:] for part in block):
            hooks.enter_context(part.register_forward_hook(partial(hand, handed[part])))
        yield
