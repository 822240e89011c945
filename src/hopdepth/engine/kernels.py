"""Faster kernels for the same arithmetic, lent to a model for the length of a `with` block."""

import os
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation, NewGELUActivation
from transformers.pytorch_utils import Conv1D

from hopdepth.engine.foreign import is_altered
from hopdepth.engine.pointwise import dropout, tanh_gelu

# For feed-forward parts in which a linear layer's output goes to the activation and nowhere else.
_FEEDS_ACTIVATION = {
    "GPT2MLP": ("c_fc", "act"),
    "GPTNeoXMLP": ("dense_h_to_4h", "act"),
    "PhiMLP": ("fc1", "activation_fn"),
}
_GELU_FORMS = {NewGELUActivation: "tanh", GELUActivation: "none"}
_FEW_ROWS = 256
Forwards = dict[nn.Module, Callable[..., Any]]


@contextmanager
def replaced_forwards(forwards: Forwards) -> Iterator[None]:
    # Other libraries, nnsight among them, set `forward` on instances too.
    previous = {module: vars(module).get("forward") for module in forwards}
    for module, forward in forwards.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, own in previous.items():
            if own is None:
                del vars(module)["forward"]
            else:
                vars(module)["forward"] = own


@contextmanager
def fast_kernels(network: nn.Module, products: Forwards | None = None) -> Iterator[None]:
    """`products` take the place of some linear layers' own."""
    forwards: Forwards = {}
    weight = next(network.parameters())
    onednn, on_cpu = uses_onednn(weight), weight.device.type == "cpu"
    module: Any
    if is_altered(network):
        yield
        return
    for module in network.modules():
        if type(module) is NewGELUActivation:
            forwards[module] = tanh_gelu
        elif on_cpu and type(module) is nn.Dropout and module.training and 0 < module.p < 1:
            forwards[module] = partial(dropout, p=module.p)
        elif onednn and type(module) is nn.Linear:
            forwards[module] = partial(_linear, weight=module.weight, bias=module.bias, transposed=False)
        elif onednn and type(module) is Conv1D:
            forwards[module] = partial(_linear, weight=module.weight, bias=module.bias, transposed=True)
    if not torch.is_grad_enabled():
        forwards |= _fused_activations(network, onednn and not products) | (products or {})
    elif on_cpu:
        forwards |= _tied_embedding(network)
    with replaced_forwards(forwards):
        yield


def _fused_activations(network: nn.Module, onednn: bool) -> Forwards:
    """oneDNN applies GELU while a product's result is still in the cache. Otherwise GELU overwrites that result."""
    forwards: Forwards = {}
    for module in network.modules():
        if names := _FEEDS_ACTIVATION.get(type(module).__name__):
            linear, activation = (getattr(module, name) for name in names)
            if onednn and type(linear) in (nn.Linear, Conv1D) and (form := _GELU_FORMS.get(type(activation))):
                weight = linear.weight.T if type(linear) is Conv1D else linear.weight
                forwards[linear] = partial(product, weight=weight, bias=linear.bias, gelu=form)
                forwards[activation] = lambda activated: activated
            elif type(activation) is NewGELUActivation:
                forwards[activation] = partial(tanh_gelu, in_place=True)
    return forwards


def fast_head(head: Any) -> AbstractContextManager[None]:
    """On AMD's processors, MKL is slow to read a wide head for a few rows."""

    def forward(inputs: Tensor) -> Tensor:
        if uses_onednn(head.weight) or (inputs.shape[:-1].numel() <= _FEW_ROWS and not torch.is_grad_enabled()):
            return _linear(inputs, head.weight, head.bias, transposed=False)
        return nn.functional.linear(inputs, head.weight, head.bias)

    plain = type(head) is nn.Linear and "forward" not in vars(head)
    return replaced_forwards({head: forward} if plain and _onednn_for(head.weight, usually=_on_amd()) else {})


def _tied_embedding(network: Any) -> Forwards:
    """Its few rows of gradient are added to the head's, in place of a second table that is nearly all zeros."""

    def forward(tokens: Tensor) -> Tensor:
        return nn.functional.embedding(tokens, table.weight, table.padding_idx, sparse=True)

    table, head = network.get_input_embeddings(), network.get_output_embeddings()
    return {table: forward} if type(table) is nn.Embedding and table.weight is head.weight else {}


def uses_onednn(weight: Tensor) -> bool:
    """PyTorch sends fp32 products to MKL, which is the faster, except that it leaves AMD's AVX-512 unused.

    The choice goes by processor and not by a timing, so that one machine always rounds the same way.
    """
    return _onednn_for(weight, usually=_on_amd() and torch.backends.cpu.get_cpu_capability() == "AVX512")


def _onednn_for(weight: Tensor, *, usually: bool) -> bool:
    return (
        weight.device.type == "cpu"
        and weight.dtype == torch.float32
        and platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and os.environ.get("HOPDEPTH_ONEDNN", "1" if usually else "0") != "0"
    )


def _on_amd() -> bool:
    return "AuthenticAMD" in _processor()


@cache
def _processor() -> str:
    info = Path("/proc/cpuinfo")
    return info.read_text(encoding="utf-8") if info.exists() else platform.processor()


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: str | None = None) -> Tensor:
    """`inputs @ weight.T + bias` in fp32, by oneDNN. `gelu` is that function's `approximate`."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "gelu" if gelu else "none", [], gelu or "")


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
    if torch.is_grad_enabled():
        return _Linear.apply(inputs, weight, bias, transposed)
    return product(inputs, weight.T if transposed else weight, bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
        ctx.transposed = transposed
        ctx.save_for_backward(inputs if weight.requires_grad else None, weight)
        return product(inputs, weight.T if transposed else weight, bias)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        grad = grads[0].flatten(0, -2)
        for_inputs = for_weight = for_bias = None
        if ctx.needs_input_grad[0]:
            for_inputs = product(grads[0], weight if ctx.transposed else weight.T)
        if ctx.needs_input_grad[1]:
            left, right = (inputs.flatten(0, -2), grad) if ctx.transposed else (grad, inputs.flatten(0, -2))
            for_weight = product(left.T, right.contiguous().T)
        if ctx.needs_input_grad[2]:
            for_bias = grad.sum(0)
        return for_inputs, for_weight, for_bias, None
