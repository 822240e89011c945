"""Causal attention within each run of a pack."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from hopdepth.engine.pack import Indices, Pack

LONG_PREFIX, BUNDLE = 128, 5  # tokens, and runs
_FEW_SCORES, _SCORES_AT_ONCE = 2**18, 2**22  # queries times keys


@dataclass(frozen=True)
class _Group:
    """Runs with about as many queries, padded to one shape."""

    birth: Indices
    queries: Tensor  # [run, query] → row
    keys: Tensor  # [run, position] → row
    mask: Tensor  # [run, 1, query, position], added to the scores
    slots: Tensor  # [run, query] → row of the output, plus one; padding goes to slot 0


class PackedAttention:
    """With `final_only`, each run asks for its final token alone and the output has a row for each run."""

    def __init__(self, pack: Pack, like: Tensor, *, final_only: bool = False) -> None:
        self.final_only, self.runs = final_only, len(pack.rows)
        first = pack.length - 1 if final_only else pack.first
        # Runs behind one long prefix, such as worked examples, gather its keys once for each bundle of them.
        shared = (
            0
            if pack.birth.any()
            else int(np.cumprod((pack.rows == pack.rows[0]).all(0)[: pack.length.min() - 1]).sum())
        )
        behind = (first >= shared) & (shared >= LONG_PREFIX)
        # Behind it, each query that is only padding costs more.
        size_class = np.ceil(np.log2(pack.length - first) * np.where(behind, 3, 1))
        long = (pack.length - first) * pack.length > _FEW_SCORES
        self.long = [
            (run, pack.birth[run], first[run], torch.as_tensor(pack.rows[run, : pack.length[run]], device=like.device))
            for run in np.flatnonzero(long)
        ]
        self.groups = [
            _group(pack, runs, first, like, final_only, shared * bundled)
            for size in np.unique(size_class)
            for bundled in (False, True)
            if len(runs := np.flatnonzero((size_class == size) & (behind == bundled) & ~long))
        ]

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None, dropout: float
    ) -> Tensor:
        """From [1, head, row, width] to [1, row, head, width], as transformers' attention functions do."""
        query, key, value = (part[0].transpose(0, 1).contiguous() for part in (query, key, value))
        count = self.runs if self.final_only else len(query)
        output = query.new_empty(count + 1, query.shape[1], value.shape[2])
        attend = partial(
            scaled_dot_product_attention, dropout_p=dropout, scale=scale, enable_gqa=key.shape[1] != query.shape[1]
        )
        for group in self.groups:
            if alive := int(np.searchsorted(group.birth, layer, side="right")):
                keys, values = (_gather(part, group.keys[:alive]) for part in (key, value))
                mixed = attend(_gather(query, group.queries[:alive]), keys, values, attn_mask=group.mask[:alive])
                output.index_copy_(0, group.slots[:alive].flatten(), mixed.transpose(1, 2).flatten(0, 1))
        # A mask for all of a long run would take more memory than the rest of its pass.
        for run, _, first, rows in (one for one in self.long if one[1] <= layer):
            keys, values = (_gather(part, rows[None]) for part in (key, value))
            places = torch.arange(len(rows), device=rows.device)
            for asked in places[first:].split(max(1, _SCORES_AT_ONCE // len(rows))):
                end = int(asked[-1]) + 1
                causal = {"is_causal": True} if len(asked) == end else {"attn_mask": places[:end] <= asked[:, None]}
                mixed = attend(_gather(query, rows[None, asked]), keys[:, :, :end], values[:, :, :end], **causal)
                output[(run if self.final_only else rows[asked]) + 1] = mixed[0].transpose(0, 1).squeeze(0)
        return output[None, 1:]


def _group(pack: Pack, runs: Indices, first: Indices, like: Tensor, final_only: bool, shared: int) -> _Group:
    size = min(BUNDLE, len(runs)) if shared else 1
    runs = np.pad(runs, (0, -len(runs) % size), "edge")  # a run that is repeated writes the same values again
    start, last = first[runs, None], pack.length[runs, None] - 1
    wanted = start + np.arange((last - start).max() + 1)
    asked, places = np.minimum(wanted, last), np.arange(shared, last.max() + 1)
    queries, keys = pack.rows[runs[:, None], asked], pack.rows[runs[:, None], np.minimum(places, last)]
    slots = np.where(wanted <= last, (runs[:, None] if final_only else queries) + 1, 0)
    hidden = places > asked[..., None]
    if shared:
        bundles = len(runs) // size
        queries, keys, slots = (part.reshape(bundles, -1) for part in (queries, keys, slots))
        keys = np.hstack([np.tile(pack.rows[0, :shared], (bundles, 1)), keys])
        hidden = hidden.reshape(bundles, size, -1, 1, len(places)) | ~np.eye(size, dtype=bool)[:, None, :, None]
        hidden = np.pad(hidden.reshape(bundles, queries.shape[1], -1), ((0, 0), (0, 0), (shared, 0)))
    future = torch.as_tensor(hidden[:, None], device=like.device)
    return _Group(
        birth=pack.birth[runs[::size]],
        queries=torch.as_tensor(queries, device=like.device),
        keys=torch.as_tensor(keys, device=like.device),
        mask=like.new_zeros(future.shape).masked_fill_(future, -torch.inf),
        slots=torch.as_tensor(slots, device=like.device),
    )


def _gather(per_row: Tensor, rows: Tensor) -> Tensor:
    return per_row.index_select(0, rows.flatten()).unflatten(0, rows.shape).transpose(1, 2)
