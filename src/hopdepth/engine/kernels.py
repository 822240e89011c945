"""Faster kernels for the same arithmetic, which replace modules' own for the length of a `with` block.

Nearly all are for the CPU: matrix products by oneDNN where PyTorch's default library is slow, and GELU and dropout,
whose stock kernels take a tenth of a training step.
"""

import math
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.activations import GELUActivation, NewGELUActivation
from transformers.pytorch_utils import Conv1D

from hopdepth.engine.user_hooks import must_run_as_written

Forwards = dict[nn.Module, Callable[..., Any]]  # for each module, the function that replaces its `forward`

# MLPs in which a linear layer's output goes to the activation and nowhere else, with the names of those two.
_LINEAR_AND_ACTIVATION = {
    "GPT2MLP": ("c_fc", "act"),
    "GPTNeoXMLP": ("dense_h_to_4h", "act"),
    "PhiMLP": ("fc1", "activation_fn"),
}
_GELU_APPROXIMATIONS = {NewGELUActivation: "tanh", GELUActivation: "none"}
_GELU_SLOPE = 2 * math.sqrt(2 / math.pi)
_VALUES_IN_CACHE = 2**18
_FEW_STATES = 256
_NARROW = 64  # inputs or outputs. Training such a layer, oneDNN's copies cost more than its products save


@contextmanager
def replaced_forwards(forwards: Forwards) -> Iterator[None]:
    # Other libraries, nnsight among them, set `forward` on instances too, and theirs must come back.
    previous_forwards = {module: vars(module).get("forward") for module in forwards}
    for module, forward in forwards.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, previous in previous_forwards.items():
            if previous is None:
                del vars(module)["forward"]
            else:
                vars(module)["forward"] = previous


@contextmanager
def fast_kernels(network: nn.Module, linear_forwards: Forwards | None = None) -> Iterator[None]:
    """Gives the network the kernels that suit its device, unless it has user hooks or is spread over devices.

    Without gradients, `linear_forwards` are used for the linear layers that they name.
    """
    weight = next(network.parameters())
    onednn = uses_onednn(weight)
    on_cpu = weight.device.type == "cpu"
    if must_run_as_written(network):
        yield
        return
    forwards = _single_module_kernels(network, onednn, on_cpu)
    if not torch.is_grad_enabled():
        forwards |= _fused_activations(network, onednn and not linear_forwards)
        forwards |= linear_forwards or {}
    elif on_cpu:
        forwards |= _sparse_tied_embedding(network)
    with replaced_forwards(forwards):
        yield


def fast_head(head: Any) -> AbstractContextManager[None]:
    """Gives the output layer oneDNN on AMD's processors, where MKL is slow to read a wide matrix for a few states."""

    def forward(inputs: Tensor) -> Tensor:
        has_few_states = inputs.shape[:-1].numel() <= _FEW_STATES
        if uses_onednn(head.weight) or (has_few_states and not torch.is_grad_enabled()):
            return _linear(inputs, head.weight, head.bias, transposed=False)
        return nn.functional.linear(inputs, head.weight, head.bias)

    is_stock_linear = type(head) is nn.Linear and "forward" not in vars(head)
    if is_stock_linear and _onednn_is_enabled(head.weight, by_default=_on_amd()):
        return replaced_forwards({head: forward})
    return replaced_forwards({})


def _single_module_kernels(network: nn.Module, onednn: bool, on_cpu: bool) -> Forwards:
    forwards: Forwards = {}
    module: Any
    for module in network.modules():
        if type(module) is NewGELUActivation:
            forwards[module] = tanh_gelu
        elif on_cpu and type(module) is nn.Dropout and module.training and 0 < module.p < 1:
            forwards[module] = partial(dropout, p=module.p)
        elif onednn and type(module) is nn.Linear and not _is_narrow_and_training(module):
            forwards[module] = partial(_linear, weight=module.weight, bias=module.bias, transposed=False)
        elif onednn and type(module) is Conv1D:
            forwards[module] = partial(_linear, weight=module.weight, bias=module.bias, transposed=True)
    return forwards


def _is_narrow_and_training(linear: nn.Linear) -> bool:
    return torch.is_grad_enabled() and min(linear.weight.shape) <= _NARROW


def _fused_activations(network: nn.Module, onednn: bool) -> Forwards:
    """oneDNN applies GELU while a product's result is still in the cache. Otherwise GELU overwrites that result."""
    forwards: Forwards = {}
    for module in network.modules():
        names = _LINEAR_AND_ACTIVATION.get(type(module).__name__)
        if names is None:
            continue
        linear, activation = (getattr(module, name) for name in names)
        approximation = _GELU_APPROXIMATIONS.get(type(activation))
        if onednn and type(linear) in (nn.Linear, Conv1D) and approximation:
            weight = linear.weight.T if type(linear) is Conv1D else linear.weight
            forwards[linear] = partial(product, weight=weight, bias=linear.bias, gelu=approximation)
            forwards[activation] = lambda activated: activated
        elif type(activation) is NewGELUActivation:
            forwards[activation] = partial(tanh_gelu, in_place=True)
    return forwards


def _sparse_tied_embedding(network: Any) -> Forwards:
    """Gives an embedding that is tied to the output layer a sparse gradient.

    Its few rows are then added to the output layer's gradient, in place of a second table that is nearly all zeros.
    """
    embedding = network.get_input_embeddings()
    head = network.get_output_embeddings()

    def forward(token_ids: Tensor) -> Tensor:
        return nn.functional.embedding(token_ids, embedding.weight, embedding.padding_idx, sparse=True)

    if type(embedding) is nn.Embedding and embedding.weight is head.weight:
        return {embedding: forward}
    return {}


def uses_onednn(weight: Tensor) -> bool:
    """Whether products with this weight go to oneDNN.

    PyTorch sends fp32 products to MKL, which is the faster, except that it leaves AMD's AVX-512 unused. The choice
    goes by the processor and not by a timing, so that one machine always rounds the same way.
    """
    return _onednn_is_enabled(weight, by_default=_on_amd() and torch.backends.cpu.get_cpu_capability() == "AVX512")


def _onednn_is_enabled(weight: Tensor, *, by_default: bool) -> bool:
    return (
        weight.device.type == "cpu"
        and weight.dtype == torch.float32
        and platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and os.environ.get("HOPDEPTH_ONEDNN", "1" if by_default else "0") != "0"
    )


def _on_amd() -> bool:
    return "AuthenticAMD" in _processor()


@cache
def _processor() -> str:
    info = Path("/proc/cpuinfo")
    return info.read_text(encoding="utf-8") if info.exists() else platform.processor()


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: str | None = None) -> Tensor:
    """`inputs @ weight.T + bias` in fp32, by oneDNN. With `gelu`, GELU follows, with that as its `approximate`."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "gelu" if gelu else "none", [], gelu or "")


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
    """A linear layer by oneDNN. Its weight is [output, input], or if `transposed`, [input, output] as in GPT-2."""
    if torch.is_grad_enabled():
        return _DifferentiableLinear.apply(inputs, weight, bias, transposed)
    return product(inputs, weight.T if transposed else weight, bias)


class _DifferentiableLinear(torch.autograd.Function):
    """`_linear`, with a backward pass that uses oneDNN too."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
        ctx.transposed = transposed
        ctx.save_for_backward(inputs if weight.requires_grad else None, weight)
        return product(inputs, weight.T if transposed else weight, bias)

    @staticmethod
    def backward(ctx: Any, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        (output_grad,) = output_grads
        flat_grad = output_grad.flatten(0, -2)
        input_grad = None
        weight_grad = None
        bias_grad = None
        if ctx.needs_input_grad[0]:
            input_grad = product(output_grad, weight if ctx.transposed else weight.T)
        if ctx.needs_input_grad[1]:
            flat_inputs = inputs.flatten(0, -2)
            if ctx.transposed:
                weight_grad = product(flat_inputs.T, flat_grad.contiguous().T)
            else:
                weight_grad = product(flat_grad.T, flat_inputs.contiguous().T)
        if ctx.needs_input_grad[2]:
            bias_grad = flat_grad.sum(0)
        return input_grad, weight_grad, bias_grad, None


def tanh_gelu(inputs: Tensor, *, in_place: bool = False) -> Tensor:
    """GELU's tanh approximation, x (1 + tanh u) / 2, computed as x sigmoid(2u) in pieces that stay in the cache."""
    if torch.is_grad_enabled() or inputs.device.type != "cpu" or inputs.dtype != torch.float32:
        return nn.functional.gelu(inputs, approximate="tanh")
    outputs = inputs.contiguous() if in_place else inputs.clone(memory_format=torch.contiguous_format)
    slope = torch.tensor(_GELU_SLOPE)
    scratch = inputs.new_empty(min(inputs.numel(), _VALUES_IN_CACHE))
    for x in outputs.view(-1).split(_VALUES_IN_CACHE):
        # 2u = slope (1 + 0.044715 x²) x
        twice_u = torch.addcmul(slope, x, x, value=0.044715 * _GELU_SLOPE, out=scratch[: len(x)]).mul_(x)
        x.mul_(twice_u.sigmoid_())
    return outputs


def dropout(inputs: Tensor, p: float) -> Tensor:
    """Dropout whose mask NumPy draws. The seed comes from PyTorch's generator, whose state a checkpoint keeps."""
    count = inputs.numel()
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    draws = generator.random_raw((count + 1) // 2).view(np.uint32)[:count]  # two from each 64 bits
    factors = (draws >= int(p * 2**32)) * np.float32(1 / (1 - p))
    return inputs * torch.from_numpy(factors).view(inputs.shape).to(inputs.dtype)
