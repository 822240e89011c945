"""Finished finetunes, kept where Snakemake never deletes."""

import os
import shutil
from pathlib import Path

from hopdepth.files import atomic

RECORD = "hopdepth.json"
CURVE = "training.parquet"


def epoch_folder(epoch: int) -> str:
    """Within a finetune's folder, where an earlier epoch's weights are."""
    return f"epoch-{epoch}"


def publish(kept: Path, output: Path) -> None:
    """Make a rule's output from a kept checkpoint."""
    with atomic(output) as scratch:
        link_folder(kept, scratch)


def link_folder(source: Path, target: Path) -> None:
    """By hard links, where the file system has them."""
    target.mkdir()
    for path in source.iterdir():
        if path.is_dir():
            link_folder(path, target / path.name)
            continue
        try:
            os.link(path, target / path.name)
        except OSError:
            shutil.copyfile(path, target / path.name)
