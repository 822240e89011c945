"""What this machine has, found without importing torch."""

import sys
from contextlib import suppress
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
