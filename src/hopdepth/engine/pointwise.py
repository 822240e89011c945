"""Two operations for which PyTorch's own CPU kernels take a tenth of a step."""

import math

import numpy as np
import torch
from torch import Tensor, nn

_GELU_SLOPE = 2 * math.sqrt(2 / math.pi)
_CACHED_VALUES = 2**18


def tanh_gelu(inputs: Tensor, *, in_place: bool = False) -> Tensor:
    """The same function, since (1 + tanh u) / 2 is sigmoid 2u, in pieces that stay in the cache."""
    if torch.is_grad_enabled() or inputs.device.type != "cpu" or inputs.dtype != torch.float32:
        return nn.functional.gelu(inputs, approximate="tanh")
    outputs = inputs.contiguous() if in_place else inputs.clone(memory_format=torch.contiguous_format)
    slope, gate = torch.tensor(_GELU_SLOPE), inputs.new_empty(min(inputs.numel(), _CACHED_VALUES))
    for x in outputs.view(-1).split(_CACHED_VALUES):
        x.mul_(torch.addcmul(slope, x, x, value=0.044715 * _GELU_SLOPE, out=gate[: len(x)]).mul_(x).sigmoid_())
    return outputs


def dropout(inputs: Tensor, p: float) -> Tensor:
    """NumPy draws the mask. Its seed comes from PyTorch's generator, whose state a checkpoint keeps."""
    count = inputs.numel()
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((count + 1) // 2).view(np.uint32)[:count]
    kept = (bits >= int(p * 2**32)) * np.float32(1 / (1 - p))
    return inputs * torch.from_numpy(kept).view(inputs.shape).to(inputs.dtype)
