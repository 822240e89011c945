"""Keeping the finished chunks of a long analysis, so that a job that dies goes on from its last one."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd

from hopdepth.runtime.files import atomic, files_under, is_sealed, seal
from hopdepth.runtime.progress import Progress
from hopdepth.tables import read_table, write_table
from hopdepth.tasks.records import Pair

log = logging.getLogger(__name__)
Item = TypeVar("Item")


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def by_hops(pairs: Sequence[Pair]) -> list[list[Pair]]:
    return [[pair for pair in pairs if pair.hops == hops] for hops in sorted({pair.hops for pair in pairs})]


def resumable(
    folder: Path,
    chunks: Sequence[Sequence[Item]],
    compute: Callable[[Sequence[Item]], Sequence[pd.DataFrame]],
    unit: str,
) -> list[pd.DataFrame]:
    """The tables of `compute`, each joined over the chunks. `folder` must serve this computation alone."""
    progress, results = Progress(sum(map(len, chunks)), unit), []
    for number, chunk in enumerate(chunks):
        kept = folder / f"chunk-{number}"
        if is_sealed(kept):
            log.info("Chunk %d of %d is kept from an earlier run", number + 1, len(chunks))
            progress.skip(len(chunk))
        else:
            if kept.exists():
                log.warning("%s is damaged, so that chunk is computed again", kept)
            tables = compute(chunk)
            with atomic(kept) as scratch:
                for index, table in enumerate(tables):
                    write_table(scratch / f"{index}.parquet", table, {})
                seal(scratch, files_under(scratch))
            progress.advance(len(chunk))
        results.append([read_table(path) for path in sorted(kept.glob("[0-9].parquet"))])
    return [
        pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
        for parts in zip(*results, strict=True)
    ]
