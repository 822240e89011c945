"""What a SLURM cluster's nodes can hold, and noticing jobs that it has pre-empted."""

import math
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any


@dataclass(frozen=True)
class Node:
    partition: str  # the default one's ends in *
    cpus: int
    mem_mb: int
    gpus: int
    minutes: float


@cache
def _nodes() -> list[Node]:
    """None if SLURM does not say."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        query = ["sinfo", "--all", "--noheader", "--Node", "--format=%P|%c|%m|%G|%l"]
        lines = subprocess.check_output(query, timeout=30, text=True, stderr=subprocess.DEVNULL).splitlines()
        return [
            Node(partition, int(cpus), int(memory), _gpus(gres), _minutes(limit))
            for partition, cpus, memory, gres, limit in (line.split("|") for line in set(lines))
        ]
    return []


def _gpus(gres: str) -> int:
    return sum(int(count or 1) for count in re.findall(r"\bgpu(?::[^:,(]*[^\d:,(][^:,(]*)?(?::(\d+))?", gres))


def _minutes(limit: str) -> float:
    if not (found := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", limit)):
        return math.inf
    return sum(int(part or 0) * size for part, size in zip(found.groups(), (1440, 60, 1), strict=True))


def nodes_for(asked: Mapping[str, Any]) -> list[Node]:
    """Those of the request's partitions. Without one, a site may send a job to any."""
    names = set(str(asked.get("slurm_partition") or "").split(",")) - {""}
    return [node for node in _nodes() if not names or node.partition.rstrip("*") in names]


def _wanted_gpus(asked: Mapping[str, Any]) -> int:
    return int(asked.get("gpu") or 0) or _gpus(str(asked.get("gres") or ""))


def trimmed(asked: dict[str, Any], needed_mb: int) -> dict[str, Any]:
    """Spare memory and time that no node has are not asked for. A job that runs out of time goes on in its next try."""
    nodes = [node for node in nodes_for(asked) if node.gpus >= _wanted_gpus(asked) and node.mem_mb >= needed_mb]
    if not nodes:
        return asked
    usual = [node for node in nodes if node.partition.endswith("*")] or nodes
    node = max(
        nodes if asked.get("slurm_partition") else usual,
        key=lambda one: (min(one.mem_mb, asked["mem_mb"]), one.minutes),
    )
    return asked | {"mem_mb": min(asked["mem_mb"], node.mem_mb), "runtime": int(min(asked["runtime"], node.minutes))}


def refusal(asked: Mapping[str, Any], threads: int) -> str | None:
    """Why a job would wait for ever, if it would."""
    if not _nodes():
        return None
    if not (nodes := nodes_for(asked)):
        return f"the partition '{asked['slurm_partition']}', which this cluster lacks"
    needs = {
        "gpus": (_wanted_gpus(asked), "GPUs", "Correct cluster.gpus."),
        "cpus": (threads, "CPUs", "Lower cluster.threads."),
        "mem_mb": (
            asked.get("mem_mb"),
            "MB",
            "Choose another partition, a smaller model, or `compute.dtype: bfloat16`.",
        ),
        "minutes": (asked.get("runtime"), "minutes", "Lower its runtime."),
    }
    for name, (amount, unit, advice) in needs.items():
        if isinstance(amount, int | float):
            if amount > (most := max(getattr(node, name) for node in nodes)):
                return f"{amount:,} {unit}, and no node that it can use gives more than {most:,}. {advice}".rstrip(".")
            nodes = [node for node in nodes if getattr(node, name) >= amount]
    return None


def resubmit_when_preempted() -> None:
    """Snakemake's plugin would wait for ever for such a job, where SLURM cancels it and does not queue it again."""
    import snakemake_executor_plugin_slurm as plugin

    query, before = plugin.query_job_status, set[str]()

    async def status(*arguments: Any) -> Any:
        states, seconds = await query(*arguments)
        now = {job for job, state in (states or {}).items() if state == "PREEMPTED"}
        # Only the second time, since a job on its way back into the queue may pass through this state.
        states = states and states | dict.fromkeys(now & before, "CANCELLED")
        before.clear()
        before.update(now)
        return states, seconds

    plugin.query_job_status = status
