"""The fast exact engine: it computes only the states that a patch can change and the answer can feel."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor

from hopdepth.engine.chunks import KEYS_PER_ROW, in_chunks
from hopdepth.engine.kernels import fast_kernels
from hopdepth.engine.model import Model, analysing
from hopdepth.engine.pack import Indices, Pack, add_patches, pack_prompts
from hopdepth.engine.packed import PackedPass
from hopdepth.patching.cells import Cells, LogitDiffs, site_modules
from hopdepth.patching.hooks import editing


@analysing
def logit_diffs(model: Model, cells: Cells) -> LogitDiffs:
    lengths = np.fromiter(map(len, cells.prompts), np.int64)
    first, single = np.array([(one.first, one.single) for one in cells.alignments])[cells.source // 2].T
    length, in_stream = lengths[cells.source ^ 1], cells.site == "residual"
    # At layer L only the final token is read, and at layer 0 a pair that is one token apart differs only there.
    # So there a patch gives one of the two clean runs, as it does anywhere before the prompts differ.
    at_top, at_bottom = in_stream & (cells.layer == model.layers), (cells.layer == 0) & (single == 1)
    gives_source = np.where(at_top, cells.position == length - 1, at_bottom & (cells.position == first))
    needs_run = ~at_bottom & ~at_top & (cells.position >= first)

    # Each pair's clean runs are an item of work too (-1), placed just before its cells.
    pairs = len(cells.alignments)
    items = np.concatenate([np.full(pairs, -1), np.flatnonzero(needs_run)])
    pair = np.concatenate([np.arange(pairs), cells.source[needs_run] // 2])
    rows = np.concatenate([lengths[::2] + lengths[1::2], (length - cells.position + length / KEYS_PER_ROW)[needs_run]])
    order = np.argsort(pair, kind="stable")
    items, pair = items[order], pair[order]

    top = torch.empty(2 * pairs, dtype=torch.long, device=model.device)
    clean = torch.empty(2 * pairs, device=model.device)
    patched = torch.empty(len(cells.source), device=model.device)

    def work(chunk: slice) -> None:
        low, high = 2 * pair[chunk.start], 2 * pair[chunk.stop - 1] + 2
        chosen = items[chunk][items[chunk] >= 0]
        chosen = chosen[np.argsort(cells.layer[chosen], kind="stable")]
        source, layer, position = cells.source[chosen], cells.layer[chosen], cells.position[chosen]
        pack, target = pack_prompts(cells.prompts[low:high]), (source ^ 1) - low
        if in_stream:
            pack = add_patches(pack, source - low, target, layer, position, cells.partner[source ^ 1, position])
            states = PackedPass(model, pack).final_states()
        else:  # The run starts as a copy of its target, and is changed on its way through the block.
            pack = add_patches(pack, target, target, layer - 1, position)
            with _within_blocks(model, cells, chosen, pack, low):
                states = PackedPass(model, pack).final_states()
        # A pair that began in an earlier chunk keeps the top tokens found there.
        new = np.arange(low if items[chunk.start] < 0 else low + 2, high)
        if len(new):
            top[new] = cells.tokens(model.logits(states[new - low]).argmax(-1), new)
            clean[new] = _difference(model, states[new - low], top, new)
        patched[chosen] = _difference(model, states[high - low :], top, source)

    with fast_kernels(model.network):
        in_chunks(model, rows[order], work)
    unpatched = torch.where(
        torch.as_tensor(gives_source, device=model.device), clean[cells.source], -clean[cells.source ^ 1]
    )
    patched = torch.where(torch.as_tensor(needs_run, device=model.device), patched, unpatched)
    return LogitDiffs(top.cpu(), clean.cpu(), patched.cpu())


@contextmanager
def _within_blocks(model: Model, cells: Cells, chosen: Indices, pack: Pack, low: int) -> Iterator[None]:
    """Copies a site's value from the sources' rows to the patched runs' rows, which one call computes together."""
    source, places = cells.source[chosen], np.arange(pack.rows.shape[1])
    partner, start = cells.partner[source ^ 1][:, places], cells.position[chosen, None]
    edited = (partner >= 0) & (places == start if cells.head is None else places >= start)
    final = places == pack.length[(source ^ 1) - low, None] - 1
    with ExitStack() as hooks:
        for layer in np.unique(cells.layer[chosen]):
            last = layer == model.layers  # that block has a row for each run's final token, and no others
            cell, place = np.nonzero(edited & (cells.layer[chosen] == layer)[:, None] & (final | ~last))
            into, out_of = len(pack.rows) - len(chosen) + cell, source[cell] - low
            if not last:
                into, out_of = pack.rows[into, place], pack.rows[out_of, partner[cell, place]]
            heads = None if cells.head is None else cells.head[chosen][cell]
            for module in site_modules(model, cells.site, layer):
                hooks.enter_context(editing(model, module, into, out_of, heads, before=heads is not None))
        yield


def _difference(model: Model, states: Tensor, top: Tensor, source: Indices) -> Tensor:
    logits = model.token_logits(states, torch.stack([top[source], top[source ^ 1]], dim=1))
    return logits[:, 0] - logits[:, 1]
