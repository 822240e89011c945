"""Whether a job fits into this machine's memory."""

import math

from hopdepth.errors import HopdepthError
from hopdepth.runtime import machine
from hopdepth.study import work as costs
from hopdepth.study.work import Config, Size, Work


def shortfall(work: Work, size: Size, config: Config) -> str | None:
    """Why this machine cannot run a job, if it cannot."""
    needed, gpu = costs.memory_mb(work, size, config), machine.gpu_memory_mb()
    if needed <= (available := min(gpu or math.inf, machine.memory_mb())):
        return None
    kind = "GPU memory" if available == gpu else "memory"
    return f"needs about {needed / 1000:.0f} GB, and this machine has {available / 1000:.0f} GB of {kind}"


def require_fit(name: str, work: Work, size: Size, config: Config) -> None:
    if reason := shortfall(work, size, config):
        raise HopdepthError(
            f"{name} {reason}, so it was not downloaded. Use a larger machine or a cluster, or halve the "
            "need with `compute.dtype: bfloat16`. To try it anyway, set `compute.check_memory: false`."
        )
