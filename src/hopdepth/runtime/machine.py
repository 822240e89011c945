"""What this machine has, found without importing torch."""

import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from os import environ
from pathlib import Path

import psutil


def memory_mb() -> int:
    limits = [psutil.virtual_memory().total]
    for container_limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(container_limit).read_text()))
    return min(limits) // 10**6


def cores() -> int:
    return len(psutil.Process().cpu_affinity()) if sys.platform == "linux" else psutil.cpu_count()


@cache
def gpu_memory_mb() -> int | None:
    """Of the smallest CUDA device; None if jobs will run on the CPU."""
    hidden = environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    cpu_build = any("+cpu" in found.version for found in metadata.distributions(name="torch"))
    if hidden or cpu_build or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        return min(map(int, subprocess.check_output(query, timeout=20).split())) * 2**20 // 10**6
    return None
