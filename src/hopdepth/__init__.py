"""Does a transformer use more of its layers for harder problems? docs/library.md lists the public API."""

import os
from pathlib import Path

# TRL's trainer reports its use to the Hub whatever `report_to` says.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# PyTorch maps each large tensor afresh, and with small pages the page faults can outweigh the arithmetic.
if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
