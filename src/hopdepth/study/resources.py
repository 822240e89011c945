"""What each job asks of a machine or a cluster."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hopdepth.errors import HopdepthError
from hopdepth.runtime import gpus, machine
from hopdepth.runtime.files import read_json
from hopdepth.runtime.sizes import Size
from hopdepth.settings.keys import Gpu
from hopdepth.study import costs
from hopdepth.study.naming import Variant, Work
from hopdepth.study.plan import Study
from hopdepth.study.subjects import STAND_IN

_UNKNOWN = Size(parameters=500_000_000, layers=24)  # until the model has been fetched
# Cautious guesses, used for time limits alone.
_CPU_THREAD_FLOPS, _GPU_FLOPS = 15e9, 2e12
_SLURM_LOGS = Path(".snakemake/slurm_logs")
_RAN_OUT = {"time": r"DUE TO TIME LIMIT", "memory": r"oom.kill|out.of.memory|exceeded memory limit|std::bad_alloc"}


def size_of(study: Study, key: str) -> Size | None:
    model = study.subject(key)
    if key in study.untrained:
        return Size.of_shape(study.config.scratch.layers, study.config.scratch.width)
    if model.entry:
        return Size(2_000_000 if model.revision == STAND_IN else model.entry.parameters, model.entry.layers)
    with suppress(OSError, HopdepthError, KeyError):
        return Size(**read_json(Variant(key).manifest)["size"])
    return None


def needed_mb(study: Study, work: Work) -> int:
    return costs.memory_mb(work, size_of(study, work.variant.model) or _UNKNOWN, study.groups(work), study.config)


def local_threads(study: Study, work: Work, cores: int) -> int:
    """Small jobs share a machine, so that one imports while another computes; large ones get all of it."""
    if size_of(study, work.variant.model) is None:
        return cores
    needed = needed_mb(study, work)
    fitting = 0.8 * machine.memory_mb() // needed
    if gpus.visible_gpus():  # a job for each card
        return max(1, cores // max(1, int(min(len(gpus.fitting_gpus(needed)), fitting))))
    return math.ceil(cores / max(1, min(max(2, cores // 8), fitting)))


def shortages(rule: str, wildcards: Iterable[str], attempt: int) -> Counter[str]:
    """What this job's earlier attempts ran out of, by SLURM's logs. A job that was pre-empted lacked nothing."""
    logs = (_SLURM_LOGS / f"rule_{rule}" / "_".join(wildcards).replace("/", "_")).glob("*.log")
    latest = sorted(logs, key=lambda path: path.stat().st_mtime, reverse=True)[: attempt - 1]
    texts = [path.read_text(encoding="utf-8", errors="replace") for path in latest]
    found = Counter(kind for text in texts for kind, sign in _RAN_OUT.items() if re.search(sign, text, re.IGNORECASE))
    return found + Counter(dict.fromkeys(_RAN_OUT, attempt - 1 - len(latest)))  # without a log, it may be either


def _cards(gpu: Gpu, work: Work, needed: float) -> int | None:
    """How many of this kind the job takes, if a node has enough. Only an analysis is spread over several."""
    count = math.ceil(needed / (1000 * gpu.memory_gb))
    return count if count <= (1 if work.rule == "finetune" else gpu.per_node) else None


def choose_gpu(study: Study, work: Work, growth: float = 1) -> tuple[Gpu, int] | None:
    """The fewest cards and then the smallest, with room to spare if the site has such."""
    needed, kinds = needed_mb(study, work), study.config.cluster.gpus
    usable = [(count, gpu) for gpu in kinds if (count := _cards(gpu, work, needed))]
    if not usable:
        return None
    fewest = min(count for count, _ in usable)
    fitting = sorted((gpu for count, gpu in usable if count == fewest), key=lambda gpu: gpu.memory_gb)
    return next(
        (gpu for gpu in fitting if fewest * gpu.memory_gb * 1000 >= 1.25 * needed * growth), fitting[-1]
    ), fewest


def request(study: Study, work: Work, lacked: Counter[str]) -> dict[str, Any]:
    """Snakemake resources. Running out gets a job half as much memory again, or twice the time."""
    cluster, size = study.config.cluster, size_of(study, work.variant.model) or _UNKNOWN
    gpu, count = choose_gpu(study, work, growth := 1.5 ** lacked["memory"]) or (None, 0)
    speed = _GPU_FLOPS if gpu else _CPU_THREAD_FLOPS * cluster.threads
    minutes = 15 + size.parameters / 5e8 + costs.flops(work, size, study.groups(work), study.config) / speed / 60
    asked: dict[str, Any] = {
        "mem_mb": math.ceil(1.25 * needed_mb(study, work) * growth),
        "runtime": math.ceil(min(minutes * 2 ** lacked["time"], cluster.max_hours * 60)),
    }
    if gpu:
        asked |= {"gres": f"{gpu.gres}:{count}"} if gpu.gres else {"gpu": count, "gpu_model": gpu.model}
        asked |= {"nodes": 1}  # or its cards may lie in several
        asked |= {"slurm_partition": gpu.partition, "constraint": gpu.constraint, "qos": gpu.qos}
    return {name: value for name, value in asked.items() if value}


def without_gpu(study: Study, jobs: Iterable[Work]) -> list[str]:
    """At a site with GPUs, a sentence for each model and kind of job that none of them holds."""
    left: dict[tuple[str, str], list[int]] = {}
    for work in jobs if study.config.cluster.gpus else ():
        if not choose_gpu(study, work):
            kind = f"{work.variant.regime} finetuning" if work.rule == "finetune" else "analyses"
            left.setdefault((study.subject(work.variant.model).label, kind), []).append(needed_mb(study, work))
    halved = ", or `compute.dtype: bfloat16`" * (study.config.compute.dtype == "float32")
    return [
        f"{model}, {kind}: {len(sizes)} job(s) will run on CPUs, which can take days. They need a GPU of "
        f"{math.ceil(max(sizes) / 1000)} GB"
        + (
            f", or several by `per_node` in cluster.gpus{halved}."
            if kind == "analyses"
            else ", or `finetune.leave_out`."
        )
        for (model, kind), sizes in left.items()
    ]
