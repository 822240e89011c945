"""Roughly what a job that loads a model costs, and whether this machine can hold it."""

import math
from collections.abc import Sequence

from hopdepth.analyses.registry import jobs
from hopdepth.runtime import gpus, machine
from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config
from hopdepth.study.naming import Work
from hopdepth.study.subjects import UNTRAINED

_LIBRARIES_MB = 1000


def memory_mb(work: Work, size: Size, groups: Sequence[Group], config: Config) -> int:
    """Peak memory of the device that holds the model."""
    if work.rule != "finetune":
        return analysis_mb(size, config, merged=work.variant.regime == "lora")
    # Weights; in full also gradients and two moments, and the file that the weights were mapped from.
    weights = size.parameters * (20 if work.variant.regime == "full" else 4)
    tokens = config.finetune.batch_size * max(group.tokens for group in groups)
    return _with_overhead(weights + tokens * size.layers * size.width * 130)


def analysis_mb(size: Size, config: Config, *, merged: bool = False) -> int:
    """An adapter is merged in float32, whatever the dtype."""
    weights = size.parameters * (2 if config.compute.dtype == "bfloat16" and not merged else 4)
    return _with_overhead(weights + (config.compute.memory_mb or 512) * 1e6)


def _with_overhead(count: float) -> int:
    return math.ceil(count * 1.05 / 1e6) + _LIBRARIES_MB


def flops(work: Work, size: Size, groups: Sequence[Group], config: Config) -> float:
    if work.rule != "finetune":
        return sum(one.flops(size, groups, config) for one in jobs()[work.rule])
    full, count, tokens = (
        work.variant.regime == "full",
        sum(g.count for g in groups),
        sum(g.count * g.tokens for g in groups),
    )
    batch = config.scratch.contexts if UNTRAINED in work.variant.model else config.finetune.batch_size
    # Updating a weight is bound by memory: it takes as long as some 600 operations of a matrix product.
    updates = count / batch * size.parameters * 600 if full else 0
    return work.variant.epoch * (tokens * size.token_flops * (3.3 if full else 2.2) + updates)


def shortfall(needed_mb: int, *, spreads: bool = True) -> str | None:
    """Why this machine cannot run a job, if it cannot. Only an analysis `spreads` over several GPUs."""
    cards = gpus.visible_gpus().values()
    gpu = sum(cards) if spreads and gpus.can_be_joined() else max(cards, default=0)
    if needed_mb <= (available := min(gpu or math.inf, machine.memory_mb())):
        return None
    kind = "GPU memory" if available == gpu else "memory"
    return f"needs about {needed_mb / 1000:.0f} GB, and this machine has {available / 1000:.0f} GB of {kind}"
