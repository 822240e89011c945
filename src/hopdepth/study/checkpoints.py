"""Finished finetunes, kept where Snakemake never deletes."""

import os
import shutil
from pathlib import Path

from hopdepth.files import atomic

RECORD = "hopdepth.json"
CURVE = "training.parquet"


def publish(kept: Path, output: Path) -> None:
    """Make a rule's output from a kept checkpoint, by hard links where the file system has them."""
    with atomic(output) as scratch:
        scratch.mkdir()
        for file in kept.iterdir():
            try:
                os.link(file, scratch / file.name)
            except OSError:
                shutil.copyfile(file, scratch / file.name)
