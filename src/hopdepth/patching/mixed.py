"""Believing mixed products only where a sample of exact ones agrees with them."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hopdepth.engine import mixing
from hopdepth.engine.foreign import is_altered
from hopdepth.engine.model import Model

log = logging.getLogger(__name__)
MIXED, LARGEST_ERROR = "mixed", 0.01  # of recovery
_STRONGEST, _RANDOM = 12, 20
# From a model and the numbers of some cells to their logit differences, and those cells' recoveries.
Compute = Callable[[Model, NDArray[np.int64]], tuple[np.ndarray, np.ndarray]]


def by_mixed_products(model: Model, count: int, compute: Compute) -> tuple[np.ndarray, dict[str, Any]]:
    """Every cell's logit difference, and the `engine` that gave them, with the `largest_error` that mixing made."""
    every = np.arange(count)
    if obstacle := _obstacle(model):
        log.warning("The exact engine is used in place of the mixed one, as %s.", obstacle)
        return compute(model, every)[0], {"engine": "fast", "largest_error": 0.0}
    found, recovery = compute(model.with_mixed_products(), every)
    # Errors grow with what a patch changes.
    strongest = np.argsort(-np.abs(np.nan_to_num(recovery)))[:_STRONGEST]
    sample = np.union1d(strongest, np.random.default_rng(0).permutation(count)[:_RANDOM])
    error = float(np.nan_to_num(np.abs(compute(model, sample)[1] - recovery[sample])).max())
    if error <= LARGEST_ERROR:
        return found, {"engine": MIXED, "largest_error": error}
    log.warning("Mixed products moved a recovery by %.3f, so the exact engine is used instead.", error)
    return compute(model, every)[0], {"engine": "fast", "largest_error": error}


def _obstacle(model: Model) -> str | None:
    if not mixing.multiplies_bfloat16(model.device):
        return "this processor has no bfloat16 products"
    if model.head.weight.dtype != torch.float32:
        return f"{model.name} is not in float32"
    return None if model.fast_length and not is_altered(model.network) else f"{model.name} takes plain passes"
