"""The matrix-product operations that a workload cannot do without, and the speed of a plain product.

Padding, recomputed rows, attention scores, norms, activations and the optimiser count as overhead.
"""

from collections.abc import Sequence
from typing import Any

import torch
from timing import timed

from hopdepth.engine.kernels import product, uses_onednn
from hopdepth.engine.model import Model


def _per_token(model: Model) -> tuple[float, float, float]:
    """For a block, for its keys and values alone, and for the head."""
    width = model.head.weight.shape[1]
    weights = [w for name, w in model.blocks[0].named_parameters() if w.ndim == 2 and "lora" not in name]
    return 2 * sum(w.numel() for w in weights), 4 * width**2, 2 * model.head.weight.numel()


def _run(model: Model, tokens: float, blocks: int) -> float:
    """The last block needs the keys and values of every token, and the rest for one."""
    block, keys_and_values, _ = _per_token(model)
    return tokens * (block * (blocks - 1) + keys_and_values) + block - keys_and_values


def patching(model: Model, length: int, replaced: int, positions: Sequence[int]) -> float:
    clean = _run(model, length, model.layers) + _run(model, length - replaced, model.layers) + 2 * _per_token(model)[2]
    cells = [(layer, place) for layer in range(1, model.layers) for place in positions if place >= replaced]
    return clean + sum(_run(model, length - place, model.layers - layer) for layer, place in cells)


def heads(model: Model, length: int, replaced: int) -> float:
    patched = sum(_run(model, length - replaced, blocks) for blocks in range(1, model.layers + 1))
    return patching(model, length, replaced, []) + model.parts[0].heads * patched


def pair_measures(model: Model, length: int, shared: int) -> float:
    """The intact pass and the steps', then the path's from the change on, and the cutoff's of the final tokens."""
    from_each_block = range(1, model.layers + 1)
    steps = sum(_run(model, 2 * length - shared, blocks) for blocks in from_each_block)
    path = sum(_run(model, 2 * (length - shared), blocks) for blocks in from_each_block[:-1])
    return steps + path + sum(_run(model, 2, blocks) for blocks in from_each_block)


def lens(model: Model, lengths: Sequence[int]) -> float:
    return sum(_run(model, length, model.layers) + (model.layers + 1) * _per_token(model)[2] for length in lengths)


def training(model: Model, length: float, regime: str) -> float:
    return (_run(model, length, model.layers) + _per_token(model)[2]) * (3 if regime == "full" else 2)


def speeds(model: Model, flops: float, seconds: float) -> dict[str, Any]:
    """The workload's speed, and that of a 2048 x 768 x 3072 product by the kernel that the engine uses."""
    inputs, weight = (torch.randn(rows, 768, device=model.device) for rows in (2048, 3072))
    multiply = product if uses_onednn(weight) else torch.nn.functional.linear
    product_seconds, _ = timed(lambda: float(multiply(inputs, weight)[0, 0]), budget=1)
    plain = 2 * 2048 * 768 * 3072 / product_seconds / 1e9
    return {"gflops": flops / seconds / 1e9, "product_gflops": plain, "onednn": multiply is product}
