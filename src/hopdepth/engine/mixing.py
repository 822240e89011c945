"""Products in bfloat16 for what an edit changes, and in fp32 for the rest: y = y₀ + (x - x₀)W."""

import numpy as np
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from hopdepth.engine.kernels import Forwards
from hopdepth.engine.pack import Indices


def multiplies_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is far slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and (torch.cpu._is_amx_tile_supported() or torch.cpu._is_avx512_bf16_supported())


def rounded_weights(blocks: list[nn.Module]) -> dict[nn.Module, Tensor]:
    """Each [output, input]."""
    layers = (one for block in blocks for one in block.modules() if type(one) in (nn.Linear, Conv1D))
    weights = {one: one.get_parameter("weight") for one in layers}
    return {one: (own.T if type(one) is Conv1D else own).bfloat16().contiguous() for one, own in weights.items()}


def rounded_product(inputs: Tensor, weight: Tensor) -> Tensor:
    return nn.functional.linear(inputs.bfloat16(), weight)


class Mixer:
    """For one pass."""

    def __init__(self, weights: dict[nn.Module, Tensor]) -> None:
        self.weights, self.exact, self.bases = weights, 0, torch.empty(0, dtype=torch.long)

    def forwards(self) -> Forwards:
        return {layer: lambda inputs, layer=layer: self._product(layer, inputs) for layer in self.weights}

    def take(self, rows: Indices, origins: Indices) -> None:
        """These rows go through the next block, mixed if the unedited ones come first and hold each origin."""
        exact = int((rows == origins).sum())
        order = np.argsort(rows[:exact])
        bases = order[np.searchsorted(rows[:exact], origins[exact:], sorter=order) % exact] if exact else rows[:0]
        usable = len(bases) and (rows[bases] == origins[exact:]).all()
        self.exact, self.bases = exact, torch.as_tensor(bases if usable else rows[:0])

    def _product(self, layer: nn.Module, inputs: Tensor) -> Tensor:
        flat = inputs.reshape(-1, inputs.shape[-1])
        if not len(self.bases) or len(flat) != self.exact + len(self.bases):  # as for an expert, which sees some rows
            return type(layer).forward(layer, inputs)
        bases = self.bases.to(flat.device)
        outputs = flat.new_empty(len(flat), len(self.weights[layer]))
        outputs[: self.exact] = type(layer).forward(layer, flat[: self.exact])
        torch.index_select(outputs[: self.exact].clone(), 0, bases, out=outputs[self.exact :])
        outputs[self.exact :] += rounded_product(flat[self.exact :] - flat[bases], self.weights[layer])
        return outputs.view(*inputs.shape[:-1], -1)
