"""What each job asks of a machine or a cluster."""

import math
from contextlib import suppress
from typing import Any

from hopdepth.errors import HopdepthError
from hopdepth.runtime import machine
from hopdepth.runtime.files import read_json
from hopdepth.runtime.sizes import Size
from hopdepth.study import costs
from hopdepth.study.naming import Variant, Work
from hopdepth.study.plan import Study
from hopdepth.study.subjects import STAND_IN

_UNKNOWN = Size(parameters=500_000_000, layers=24)  # until the model has been fetched
# Cautious guesses, used for time limits alone.
_CPU_THREAD_FLOPS, _GPU_FLOPS = 15e9, 2e12


def size_of(study: Study, key: str) -> Size | None:
    model, manifest = study.subject(key), Variant(key).manifest
    if key in study.untrained:
        return Size.of_shape(study.config.scratch.layers, study.config.scratch.width)
    if model.entry:
        return Size(2_000_000 if model.revision == STAND_IN else model.entry.parameters, model.entry.layers)
    with suppress(OSError, HopdepthError, KeyError):
        return Size(**read_json(manifest)["size"])
    return None


def local_threads(study: Study, work: Work, cores: int) -> int:
    """Small jobs share a machine, so that one imports while another computes; large ones get all of it."""
    size = size_of(study, work.variant.model)
    if size is None or machine.gpu_memory_mb():
        return cores
    fitting = 0.8 * machine.memory_mb() // costs.memory_mb(work, size, study.groups(work), study.config)
    return math.ceil(cores / max(1, min(max(2, cores // 8), fitting)))


def request(study: Study, work: Work, attempt: int) -> dict[str, Any]:
    """Snakemake resources. Each retry asks for half as much memory again, and twice the time."""
    cluster, size = study.config.cluster, size_of(study, work.variant.model) or _UNKNOWN
    needed = costs.memory_mb(work, size, study.groups(work), study.config)
    memory = math.ceil(1.25 * needed * 1.5 ** (attempt - 1))
    fitting = sorted((gpu for gpu in cluster.gpus if gpu.memory_gb * 1000 >= needed), key=lambda gpu: gpu.memory_gb)
    gpu = next((gpu for gpu in fitting if gpu.memory_gb * 1000 >= memory), fitting[-1] if fitting else None)
    speed = _GPU_FLOPS if gpu else _CPU_THREAD_FLOPS * cluster.threads
    minutes = 15 + size.parameters / 5e8 + costs.flops(work, size, study.groups(work), study.config) / speed / 60
    return {
        "mem_mb": memory,
        "runtime": math.ceil(min(minutes * 2 ** (attempt - 1), cluster.max_hours * 60)),
        "gpu": 1 if gpu else None,
        "gpu_model": gpu.model if gpu else None,
        "slurm_partition": gpu.partition if gpu else None,
    }
