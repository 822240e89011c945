"""Cutting work to a memory budget."""

import logging
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from hopdepth.engine.model import Model

log = logging.getLogger(__name__)
Result = TypeVar("Result")

KEYS_PER_ROW = 8  # gathering this many keys and values takes as much memory as a row in a block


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
