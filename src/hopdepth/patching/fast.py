"""The fast exact engine: it computes only the states that a patch can change and the answer can feel."""

import numpy as np
import torch
from torch import Tensor

from hopdepth.engine.chunks import in_chunks
from hopdepth.engine.kernels import fast_kernels
from hopdepth.engine.model import Model
from hopdepth.engine.pack import Indices, add_patches, pack_prompts
from hopdepth.engine.packed import PackedPass
from hopdepth.patching.cells import Cells, LogitDiffs

_KEYS_PER_ROW = 8  # gathering this many keys and values takes as much memory as a row in a block


@torch.no_grad()
def logit_diffs(model: Model, cells: Cells) -> LogitDiffs:
    lengths = np.fromiter(map(len, cells.prompts), np.int64)
    length, replaced = lengths[cells.source], cells.replaced[cells.source // 2]
    at_top = cells.layer == model.layers
    # At layer 0 the runs differ only at the replaced token, and at layer L only the final token is read.
    # So there a patch gives one of the two clean runs, as it does anywhere before the replaced token.
    gives_source = np.where(at_top, cells.position == length - 1, cells.position == replaced)
    needs_run = (cells.layer > 0) & ~at_top & (cells.position >= replaced)

    # Each pair's clean runs are an item of work too (-1), placed just before its cells.
    pairs = len(cells.replaced)
    items = np.concatenate([np.full(pairs, -1), np.flatnonzero(needs_run)])
    pair = np.concatenate([np.arange(pairs), cells.source[needs_run] // 2])
    rows = np.concatenate([2 * lengths[::2], (length - cells.position + length / _KEYS_PER_ROW)[needs_run]])
    order = np.argsort(pair, kind="stable")
    items, pair = items[order], pair[order]

    top = torch.empty(2 * pairs, dtype=torch.long, device=model.device)
    clean = torch.empty(2 * pairs, device=model.device)
    patched = torch.empty(len(cells.source), device=model.device)

    def work(chunk: slice) -> None:
        low, high = 2 * pair[chunk.start], 2 * pair[chunk.stop - 1] + 2
        chosen = items[chunk][items[chunk] >= 0]
        chosen = chosen[np.argsort(cells.layer[chosen], kind="stable")]
        source = cells.source[chosen]
        pack = add_patches(
            pack_prompts(cells.prompts[low:high]),
            *(source - low, (source ^ 1) - low, cells.layer[chosen], cells.position[chosen]),
        )
        states = PackedPass(model, pack).final_states()
        # A pair that began in an earlier chunk keeps the top tokens found there.
        new = np.arange(low if items[chunk.start] < 0 else low + 2, high)
        if len(new):
            top[new] = model.logits(states[new - low]).argmax(-1)
            clean[new] = _difference(model, states[new - low], top, new)
        patched[chosen] = _difference(model, states[high - low :], top, source)

    with fast_kernels(model.network):
        in_chunks(model, rows[order], work)
    unpatched = torch.where(
        torch.as_tensor(gives_source, device=model.device), clean[cells.source], -clean[cells.source ^ 1]
    )
    patched = torch.where(torch.as_tensor(needs_run, device=model.device), patched, unpatched)
    return LogitDiffs(top.cpu(), clean.cpu(), patched.cpu())


def _difference(model: Model, states: Tensor, top: Tensor, source: Indices) -> Tensor:
    logits = model.token_logits(states, torch.stack([top[source], top[source ^ 1]], dim=1))
    return logits[:, 0] - logits[:, 1]
