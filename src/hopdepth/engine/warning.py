"""Saying so before a request takes very long."""

import logging
import time
from datetime import timedelta

import torch

from hopdepth.engine.model import Model

log = logging.getLogger(__name__)
_LONG, _SURELY_SHORT = 1800, 1e13  # seconds, and operations


def warn_if_long(model: Model, rows: float, what: str) -> None:
    """`rows` counts each token once for each block that it goes through."""
    if (flops := 2 * rows * sum(weight.numel() for weight in model.blocks[-1].parameters())) < _SURELY_SHORT:
        return
    square = torch.ones((size := 1024 if model.device.type == "cpu" else 4096), size, device=model.device)
    square = square.to(model.head.weight.dtype)
    for _ in range(2):  # the first sets the kernel up
        start = time.perf_counter()
        float((square @ square)[0, 0])
    if (seconds := flops * (time.perf_counter() - start) / (2 * size**3)) > _LONG:
        log.warning("%s will take about %s for %s.", model.name, timedelta(minutes=round(seconds / 60)), what)
