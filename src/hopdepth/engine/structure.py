"""Finding a network's parts by watching one forward pass, since their names differ between architectures."""

from contextlib import ExitStack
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


@dataclass(frozen=True)
class Trace:
    tokens: Tensor
    calls: list[Call]  # in the order in which they ended
    logits: Tensor
    tuples: set[nn.Module]  # those that return their state in a tuple

    def width_of(self, module: nn.Module) -> int:
        return next(call.output.shape[-1] for call in self.calls if call.module is module and call.output is not None)

    def last_projection(self, parts: set[nn.Module], width: int) -> nn.Module | None:
        """The last linear layer among `parts` to give a vector as wide as the residual stream, with its adapter."""
        found = [
            call.module
            for call in self.calls
            if call.module in parts
            and isinstance(getattr(call.module, "base_layer", call.module), nn.Linear | Conv1D)
            and call.output is not None
            and call.output.shape[-1] == width
        ]
        return found[-1] if found else None


@torch.no_grad()
def trace(network: Any) -> Trace:
    calls: list[Call] = []
    tuples: set[nn.Module] = set()
    inputs: dict[nn.Module, Tensor | None] = {}

    def enter(module: nn.Module, args: tuple[Any, ...]) -> None:
        inputs[module] = _first_tensor(args)

    def leave(module: nn.Module, _: object, output: Any) -> None:
        calls.append(Call(module, inputs[module], _first_tensor(output)))
        if isinstance(output, tuple | list):
            tuples.add(module)

    embedding = network.get_input_embeddings().weight
    tokens = torch.arange(4, 10, device=embedding.device)[None] % len(embedding)
    with ExitStack() as hooks:
        for module in network.modules():
            hooks.enter_context(module.register_forward_pre_hook(enter))
            hooks.enter_context(module.register_forward_hook(leave))
        logits = network(tokens, use_cache=False).logits
    return Trace(tokens, calls, logits, tuples)


def _first_tensor(value: Any) -> Tensor | None:
    first = value[0] if isinstance(value, tuple | list) and value else value
    return first.clone() if isinstance(first, Tensor) else None  # a later step may work in place


def find_blocks(network: Any, seen: Trace) -> nn.ModuleList:
    """The list of blocks through which the text goes, once each and in order."""
    stated = getattr(network.config.get_text_config(), "num_hidden_layers", None)
    ran = {call.module for call in seen.calls}
    lists = [part for part in network.modules() if isinstance(part, nn.ModuleList) and len(part) == stated]
    blocks = next((part for part in lists if ran.issuperset(part)), None)
    if not blocks:
        raise Unfit(f"it has no list of {stated or 'transformer'} blocks that its forward pass runs")
    members = set(blocks)
    calls = [call for call in seen.calls if call.module in members]
    if [call.module for call in calls] != list(blocks):
        raise Unfit("it runs its blocks more than once or out of order, so a layer has no one state")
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


def _mixers(block: nn.Module) -> list[nn.Module]:
    """The parts through which other tokens reach a token: attention, or a convolution or recurrence."""
    parts = attention_parts(block)
    others = (child for child in block.children() if not set(parts) & set(child.modules()))
    return parts + [child for child in others if any(isinstance(part, nn.Conv1d) for part in child.modules())]


def mixer_outputs(block: nn.Module, seen: Trace) -> list[nn.Module]:
    """Their output projections. A mixer's own result will not do, since some add the residual stream to it."""
    found = (seen.last_projection(set(part.modules()), seen.width_of(block)) for part in _mixers(block))
    return [layer for layer in found if layer is not None]


def mlp_output(block: nn.Module, seen: Trace) -> nn.Module | None:
    """The module whose result is what a block's MLP, or its mixture of experts, adds to the residual stream."""
    rest = set(block.modules()) - {inner for part in _mixers(block) for inner in part.modules()}
    mixtures = (child for child in block.children() if any("expert" in name for name, _ in child.named_children()))
    return next(mixtures, None) or seen.last_projection(rest, seen.width_of(block))


def lora_layers(blocks: nn.ModuleList, seen: Trace) -> list[nn.Module]:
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
