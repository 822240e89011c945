"""Finding a network's parts by watching one forward pass, since their names differ between architectures."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


class Unfit(Exception):
    """Why a network cannot be analysed."""


@dataclass(frozen=True)
class Call:
    module: nn.Module
    input: Tensor | None  # the first argument
    output: Tensor | None  # the first result
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Trace:
    tokens: Tensor
    calls: list[Call]  # in the order in which they ended
    logits: Tensor


@torch.no_grad()
def trace(network: Any) -> Trace:
    calls: list[Call] = []
    inputs: dict[nn.Module, Tensor | None] = {}

    def enter(module: nn.Module, args: tuple[Any, ...]) -> None:
        inputs[module] = _first_tensor(args)

    def leave(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> None:
        calls.append(Call(module, inputs[module], _first_tensor(output), args, kwargs))

    embedding = network.get_input_embeddings().weight
    tokens = torch.arange(4, 10, device=embedding.device)[None] % len(embedding)
    with ExitStack() as hooks:
        for module in network.modules():
            hooks.enter_context(module.register_forward_pre_hook(enter))
            hooks.enter_context(module.register_forward_hook(leave, with_kwargs=True))
        logits = network(tokens, use_cache=False).logits
    return Trace(tokens, calls, logits)


def first_of(output: Any) -> Any:
    """Most modules return their result itself; a few wrap it in a tuple."""
    return output[0] if isinstance(output, tuple | list) and output else output


@contextmanager
def attention_implementation(config: Any, name: str) -> Iterator[None]:
    previous, config._attn_implementation = config._attn_implementation, name
    try:
        yield
    finally:
        config._attn_implementation = previous


def _first_tensor(value: Any) -> Tensor | None:
    first = first_of(value)
    return first.clone() if isinstance(first, Tensor) else None  # a later step may work in place


def block_calls(network: Any, seen: Trace) -> list[Call]:
    """Those of the largest list of modules that ran. The config may state another number."""
    ran = {call.module for call in seen.calls}
    lists = [part for part in network.modules() if isinstance(part, nn.ModuleList)]
    blocks = max(
        ({block for block in part if block in ran and not isinstance(block, nn.Embedding)} for part in lists),
        key=lambda members: sum(len(list(block.modules())) for block in members),
        default=None,
    )
    if not blocks:
        raise Unfit("it has no list of transformer blocks that its forward pass runs")
    return [call for call in seen.calls if call.module in blocks]


def find_blocks(network: Any, seen: Trace) -> list[nn.Module]:
    """The blocks through which the text goes, in the order of their calls."""
    calls = block_calls(network, seen)
    blocks = [call.module for call in calls]
    if len(set(blocks)) < len(blocks):
        raise Unfit("it runs a block more than once, in a way that cannot be unrolled, so a layer has no one state")
    for state in (state for call in calls for state in (call.input, call.output)):
        if state is None:
            raise Unfit("its blocks do not take the residual stream as their first argument, and return it first")
        if state.shape[:-1] != seen.tokens.shape:
            raise Unfit(
                f"for {seen.tokens.numel()} tokens its blocks pass on a state of shape {list(state.shape)}, which "
                "is not one vector for each token"
            )
    return blocks


def attention_parts(block: nn.Module) -> list[nn.Module]:
    """A block's outermost attention modules. A convolutional or recurrent block has none."""
    parts = []
    for child in block.children():
        kind = type(child).__name__
        is_attention = any(word in kind for word in ("Attention", "Attn", "MLA")) and "Norm" not in kind
        parts += [child] if is_attention else attention_parts(child)
    return parts


def lora_layers(blocks: list[nn.Module], seen: Trace) -> list[nn.Module]:
    """Attention's projections, or in a model without attention those of its blocks.

    A layer whose weight is used without calling it is left out, since an adapter on it would do nothing.
    """
    ran = {call.module for call in seen.calls}
    attention = [part for block in blocks for part in attention_parts(block)]
    return [
        layer
        for part in attention or blocks
        for name, layer in part.named_modules()
        # PEFT refuses the output projection of a state-space block.
        if isinstance(layer, nn.Linear | Conv1D) and layer in ran and (attention or not name.endswith("out_proj"))
    ]
