"""What an engine is asked, and what it answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from hopdepth.engine.model import Model
from hopdepth.engine.pack import Indices
from hopdepth.patching.alignment import Alignment
from hopdepth.prompts.tokens import Tokens


@dataclass(frozen=True)
class Cells:
    """Patches to run. Prompts 2n and 2n+1 are a pair, so a cell's target is `source ^ 1`."""

    prompts: list[Tokens]
    alignments: list[Alignment]  # for each pair
    source: Indices
    layer: Indices
    position: Indices  # in the target
    site: str = "residual"  # or attention, mlp or head
    head: Indices | None = None  # each cell's, which is patched at every position from the cell's own
    answers: Indices | None = None  # for each prompt, a token to take in place of its top one, or -1

    @cached_property
    def partner(self) -> Indices:
        """[target, position] → the source's position, or -1"""
        table = np.full((len(self.prompts), max(map(len, self.prompts))), -1)
        for row, places in zip(table, (places for pair in self.alignments for places in pair.partner), strict=True):
            row[: len(places)] = places
        return table

    def tokens(self, top: Tensor, prompts: Indices) -> Tensor:
        """Those to compare, given these prompts' top tokens."""
        if self.answers is None:
            return top
        named = top.new_tensor(self.answers[prompts])
        return named.where(named >= 0, top)


@dataclass(frozen=True)
class LogitDiffs:
    top: Tensor  # each prompt's top token
    clean: Tensor  # for each prompt: the logit of its top token less that of its partner's
    patched: Tensor  # for each cell: the logit of the source's top token less that of the target's


def site_modules(model: Model, site: str, layer: int) -> list[Any]:
    """In the block that makes `layer`. A head is a part of its module's input, and the others are its output."""
    block = layer - 1
    if site == "residual":  # a block's input, or the last one's output
        return [model.blocks[min(layer, model.layers - 1)]]
    if site == "mlp":
        return [model.mlps[block]] if model.mlps[block] else []
    return model.mixers[block][: model.has_attention(block)] if site == "head" else model.mixers[block]
