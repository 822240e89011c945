"""Cutting work to a memory budget."""

import logging
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hopdepth.engine.attention import BUNDLE, LONG_PREFIX
from hopdepth.engine.model import Model
from hopdepth.engine.pack import Indices
from hopdepth.prompts.answers import Scoring
from hopdepth.prompts.tokens import shared_length

log = logging.getLogger(__name__)
Result = TypeVar("Result")

DEFAULT_MB = {"cpu": 512, "cuda": 4096}
KEYS_PER_ROW = 8  # gathering this many keys and values takes as much memory as a row in a block
MOST_CPU_ROWS = 4096  # beyond this a CPU gains nothing, and falls out of its cache


def rows_within(model: Model, megabytes: int | None) -> int:
    """How many rows a block can take while its activations stay within the budget."""
    width = model.head.weight.shape[1]
    inner = max(size for weight in model.blocks.parameters() for size in weight.shape)
    row_bytes = (3 * inner + 12 * width) * model.head.weight.element_size()
    rows = max(1, int((megabytes or DEFAULT_MB.get(model.device.type, 512)) * 2**20 // row_bytes))
    return min(rows, MOST_CPU_ROWS) if model.device.type == "cpu" else rows


def by_stories(model: Model, scoring: Scoring, work: Callable[[Scoring, Indices], Tensor]) -> Tensor:
    """The rows that `work` gives for each chunk of stories, in the stories' order."""
    lengths = np.fromiter(map(len, scoring.prompts), int)
    order = np.argsort(lengths, kind="stable")
    # A chunk computes what all stories begin with only once, and each story gathers its keys.
    shared = shared_length(min(scoring.prompts), max(scoring.prompts))
    gathered = shared / BUNDLE if shared >= LONG_PREFIX else shared
    costs = lengths - shared + scoring.counts * (gathered / KEYS_PER_ROW + model.readout_rows)
    costs = costs + (scoring.counts - 1) * lengths / KEYS_PER_ROW
    chunks = in_chunks(model, costs[order], lambda chunk: work(scoring[order[chunk]], order[chunk]).cpu())
    return torch.cat(chunks)[np.argsort(order)]


def in_chunks(model: Model, costs: ArrayLike, work: Callable[[slice], Result]) -> list[Result]:
    """Call `work` on consecutive slices of the items, whose `costs` are in rows."""
    spent = np.concatenate([[0], np.cumsum(costs)])
    results, start = [], 0
    while start < len(spent) - 1:
        stop = max(start + 1, int(np.searchsorted(spent, spent[start] + model.chunk_rows, side="right")) - 1)
        try:
            results.append(work(slice(start, stop)))
            start = stop
            continue
        except torch.OutOfMemoryError:
            if stop == start + 1:
                raise
        # Outside the handler, whose traceback holds on to the failed chunk's tensors.
        model.chunk_rows = max(1, int(spent[stop] - spent[start]) // 2)
        log.warning("Out of GPU memory; going on with chunks of %d tokens.", model.chunk_rows)
        torch.cuda.empty_cache()
    return results
