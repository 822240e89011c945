"""The model's own forward pass on one prompt, observed through hooks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from hopdepth.engine.foreign import is_altered
from hopdepth.engine.model import Model
from hopdepth.errors import HopdepthError
from hopdepth.prompts.tokens import Tokens


def states_and_logits(model: Model, tokens: Tokens) -> tuple[Tensor, Tensor]:
    """Raw states [layer 0…L, position, width] and logits [position, vocabulary].

    transformers' `hidden_states` will not do: its last entry has been through the final norm.
    """
    states: list[Tensor] = []
    with ExitStack() as hooks:
        for block in model.blocks:
            hooks.enter_context(
                block.register_forward_pre_hook(lambda _, args: states.append(args[0].to(model.device, copy=True)))
            )
        hooks.enter_context(
            model.blocks[-1].register_forward_hook(
                lambda _, __, out: states.append(block_state(out).to(model.device, copy=True))
            )
        )
        logits = model.network(torch.tensor([tokens], device=model.device), use_cache=False).logits.to(model.device)
    if is_altered(model.network):
        _require_same_readout(model, states[-1][0], logits[0])
    return torch.cat(states), logits[0].float()


def _require_same_readout(model: Model, last: Tensor, logits: Tensor) -> None:
    advice = (
        f"A hook on {model.name} changes its logits after the last block, in a way that the lens cannot follow. "
        "Move it to a block, or remove it."
    )
    try:
        found = model.logits(last)
    except (IndexError, RuntimeError) as error:  # as from a hook that asks for position 3 of a single state
        raise HopdepthError(advice) from error
    if not model.agree(found, model.require_finite(logits)):
        raise HopdepthError(advice)


def block_state(output: Any) -> Tensor:
    """Most blocks return the state itself; a few still wrap it in a tuple."""
    return output[0] if isinstance(output, tuple | list) else output


@contextmanager
def attention_implementation(model: Model, name: str) -> Iterator[None]:
    previous, model.config._attn_implementation = model.config._attn_implementation, name
    try:
        yield
    finally:
        model.config._attn_implementation = previous
