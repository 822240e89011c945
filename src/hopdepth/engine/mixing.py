"""Mixed-precision products for the packed forward: bfloat16 for what an edit changes, and fp32 for the rest.

If an unedited token has the input x₀ to a linear layer and the output y₀, an edited copy of it with the input x gets
y = y₀ + (x - x₀)W. Only the second term is rounded, so the error is a small share of the edit's effect, and not of the
whole activation.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from hopdepth.engine.kernels import Forwards, product, uses_onednn
from hopdepth.engine.pack import Indices

_CPU_ROWS_AT_ONCE = 512  # so that the steps around a product find their operands in the cache


def multiplies_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 in hardware. Emulated, it is far slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and (torch.cpu._is_amx_tile_supported() or torch.cpu._is_avx512_bf16_supported())


def rounded_weights(blocks: list[nn.Module]) -> dict[nn.Module, Tensor]:
    """A bfloat16 copy of the weight of each linear layer in the blocks, as [output, input]."""
    weights: dict[nn.Module, Tensor] = {}
    for block in blocks:
        for module in block.modules():
            if type(module) in (nn.Linear, Conv1D) and module not in weights:
                weights[module] = _weight_of(module).bfloat16()
    return weights


def _weight_of(linear: nn.Module) -> Tensor:
    """The layer's weight as [output, input]. GPT-2's is stored the other way round, and is not copied."""
    weight = linear.get_parameter("weight")
    return weight.T if type(linear) is Conv1D else weight


def _exact_product(linear: Any, inputs: Tensor) -> Tensor:
    weight = _weight_of(linear)
    multiply = product if uses_onednn(weight) else nn.functional.linear
    return multiply(inputs, weight, linear.bias)


def rounded_product(inputs: Tensor, weight: Tensor) -> Tensor:
    return nn.functional.linear(inputs.bfloat16(), weight)


class MixedProducts:
    """The linear layers of one packed forward. `weights` come from `rounded_weights`."""

    def __init__(self, weights: dict[nn.Module, Tensor]) -> None:
        self.weights = weights
        self.unedited_count = 0
        self.parent_rows = torch.empty(0, dtype=torch.long)  # [edited token]; empty if products are not to be mixed

    def forwards(self) -> Forwards:
        return {linear: partial(self._product, linear) for linear in self.weights}

    def expect_tokens(self, tokens: Indices, parents: Indices) -> None:
        """Says which tokens the next call of a block takes, and each one's parent.

        Its products are mixed only if the unedited tokens come first, and include every edited token's parent.
        """
        count = int((tokens == parents).sum())
        self.unedited_count = count
        self.parent_rows = torch.empty(0, dtype=torch.long)
        if count == 0:
            return
        order = np.argsort(tokens[:count])
        # A parent that is absent gets some other row, which the comparison then notices.
        rows = order[np.searchsorted(tokens[:count], parents[count:], sorter=order) % count]
        if (tokens[rows] == parents[count:]).all():
            self.parent_rows = torch.as_tensor(rows)

    def _product(self, linear: nn.Module, inputs: Tensor) -> Tensor:
        flat = inputs.reshape(-1, inputs.shape[-1])
        count = self.unedited_count
        sees_all_tokens = len(flat) == count + len(self.parent_rows)  # an expert does not
        if not len(self.parent_rows) or not sees_all_tokens:
            return _exact_product(linear, inputs)
        weight = self.weights[linear]
        unedited_outputs = _exact_product(linear, flat[:count])
        outputs = flat.new_empty(len(flat), len(weight))
        outputs[:count] = unedited_outputs

        parent_rows = self.parent_rows.to(flat.device)
        rows_at_once = _CPU_ROWS_AT_ONCE if flat.device.type == "cpu" else len(parent_rows)
        pieces = (tensor.split(rows_at_once) for tensor in (parent_rows, flat[count:], outputs[count:]))
        for parents, edited_inputs, edited_outputs in zip(*pieces, strict=True):
            changes = flat.index_select(0, parents)
            torch.sub(edited_inputs, changes, out=changes)
            torch.index_select(unedited_outputs, 0, parents, out=edited_outputs)
            edited_outputs += rounded_product(changes, weight)
        return outputs.view(*inputs.shape[:-1], -1)
