"""The reference engine: the paper's equation in nnsight, one forward pass for each cell."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from hopdepth.engine.model import Model, analysing
from hopdepth.engine.plain import block_state
from hopdepth.patching.cells import Cells, LogitDiffs
from hopdepth.runtime.progress import Progress


@analysing
def logit_diffs(model: Model, cells: Cells) -> LogitDiffs:
    with _left_as_found(model.network):
        return _traced(model, cells)


@contextmanager
def _left_as_found(network: nn.Module) -> Iterator[None]:
    """nnsight wraps every module's `forward` for good, which would hide from us one that a user had replaced."""
    before = {module: dict(vars(module)) for module in network.modules()}
    try:
        yield
    finally:
        for module, attributes in before.items():
            vars(module).clear()
            vars(module).update(attributes)


def _traced(model: Model, cells: Cells) -> LogitDiffs:
    import nnsight  # seconds to import

    traced = nnsight.NNsight(model.network)
    paths = {module: path for path, module in model.network.named_modules()}
    blocks = [traced.get(paths[block]) for block in model.blocks]

    def state(layer: int) -> Any:
        if layer < model.layers:
            return blocks[layer].input
        return block_state(blocks[-1].output)

    top, clean, patched = [], [], torch.empty(len(cells.source))
    progress = Progress(len(cells.source), "patches")
    for pair in range(0, len(cells.prompts), 2):
        ids = [torch.tensor([tokens], device=model.device) for tokens in cells.prompts[pair : pair + 2]]
        states, logits = [], []
        for prompt in ids:
            with traced.trace(prompt, use_cache=False):
                saved = nnsight.save([state(layer).clone() for layer in range(model.layers + 1)])
                final = traced.output.logits[0, -1].float().save()
            states.append(saved)
            logits.append(final)
        tops = cells.tokens(torch.stack(logits).argmax(-1), np.array([pair, pair + 1])).tolist()
        top += tops
        clean += [float(logits[side][tops[side]] - logits[side][tops[1 - side]]) for side in (0, 1)]

        for cell in (cells.source // 2 == pair // 2).nonzero()[0]:
            side, layer, position = cells.source[cell] % 2, int(cells.layer[cell]), int(cells.position[cell])
            taken = int(cells.partner[pair + 1 - side, position])
            with traced.trace(ids[1 - side], use_cache=False):
                state(layer)[:, position] = states[side][layer][:, taken]
                final = traced.output.logits[0, -1].float().save()
            patched[cell] = float(final[tops[side]] - final[tops[1 - side]])
            progress.advance()
    return LogitDiffs(torch.tensor(top), torch.tensor(clean), patched)
