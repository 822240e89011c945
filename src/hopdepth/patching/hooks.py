"""Patching with hooks, and the plain engine that does so with one forward pass for each cell."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from hopdepth.engine.model import Model, analysing
from hopdepth.engine.pack import Indices
from hopdepth.engine.plain import block_state
from hopdepth.patching.cells import Cells, LogitDiffs, site_modules
from hopdepth.runtime.progress import Progress


def editing(
    model: Model,
    module: nn.Module,
    into: Indices,
    out_of: Indices,
    heads: Indices | None,
    source: Tensor | None = None,
    *,
    before: bool,
) -> RemovableHandle:
    """Rows `into` of a module's output or input, or their `heads`, become rows `out_of` of it or of `source`."""

    def edited(value: Tensor) -> Tensor:
        shape = (-1, value.shape[-1]) if heads is None else (-1, model.heads, value.shape[-1] // model.heads)
        rows, part = value.reshape(shape), () if heads is None else (heads,)
        rows[into, *part] = (rows if source is None else source.reshape(shape))[out_of, *part]
        return rows.view(value.shape)

    def after(_: object, __: object, output: Any) -> Any:
        return (edited(output[0]), *output[1:]) if isinstance(output, tuple) else edited(output)

    if not before:
        return module.register_forward_hook(after)
    return module.register_forward_pre_hook(lambda _, args: (edited(args[0]), *args[1:]))


@analysing
def logit_diffs(model: Model, cells: Cells) -> LogitDiffs:
    def final_logits(prompt: int) -> Tensor:
        tokens = torch.tensor([cells.prompts[prompt]], device=model.device)
        return model.network(tokens, use_cache=False).logits[0, -1].float().cpu()

    def keep(module: nn.Module, args: tuple[Tensor, ...], output: Any) -> None:
        seen[module].append((args[0].clone(), block_state(output).clone()))

    modules = {layer: site_modules(model, cells.site, layer) for layer in np.unique(cells.layer)}
    seen: dict[nn.Module, list[tuple[Tensor, Tensor]]] = {module: [] for own in modules.values() for module in own}
    prompts = np.arange(len(cells.prompts))
    with ExitStack() as hooks:
        for module in seen:
            hooks.enter_context(module.register_forward_hook(keep))
        logits = torch.stack([final_logits(int(prompt)) for prompt in prompts])
    top, patched = cells.tokens(logits.argmax(-1), prompts), torch.empty(len(cells.source))
    progress = Progress(len(cells.source), "patches")
    for cell, (source, layer, position) in enumerate(zip(cells.source, cells.layer, cells.position, strict=True)):
        partner = cells.partner[source ^ 1]
        into = np.array([position]) if cells.head is None else np.flatnonzero(partner >= 0)
        heads = None if cells.head is None else np.full(len(into), cells.head[cell])
        with ExitStack() as hooks:
            before = cells.site == "head" or (cells.site == "residual" and layer < model.layers)
            for module in modules[layer]:
                value = seen[module][source][0 if before else 1]
                hooks.enter_context(editing(model, module, into, partner[into], heads, value, before=before))
            found = final_logits(source ^ 1)
        patched[cell] = found[top[source]] - found[top[source ^ 1]]
        progress.advance()
    return LogitDiffs(top, logits[prompts, top] - logits[prompts, top[prompts ^ 1]], patched)
