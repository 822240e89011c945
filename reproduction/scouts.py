"""Assess what is published again on the same stories, with two other seeds and so with other scouts."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from check import of_cell, of_weights
from publish import CONCLUSIONS, ROOT, SURVEY

from hopdepth.depth.conclusions import Assessment
from hopdepth.tables import write_csv

Again = Callable[..., tuple[Assessment, pd.Series]]


def findings(published: Path) -> list[Again]:
    cells = pd.read_csv(published / f"{SURVEY}.csv").query("`repeat` == conclusion")
    return [partial(of_cell, model, task, published) for model, task in zip(cells.model, cells.task, strict=True)]


def kept_weights(published: Path) -> list[Again]:
    return [partial(of_weights, folder) for folder in sorted(published.glob(f"{CONCLUSIONS}/weights/*-pointer-*"))]


def rows(cases: list[Again]) -> Iterator[dict[str, Any]]:
    for again in cases:
        for shift in (1, 2):
            found, row = again(shift=shift)
            about = {"model": row.model, "task": row.task, "seed_shift": shift, "conclusion": found.conclusion}
            yield about | {f"steps_{name}": found.slopes[name]["steps"] for name in ("slope", "low", "high")}


def main() -> None:
    parts = {SURVEY: findings, CONCLUSIONS: kept_weights}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, help="the survey's repeated findings, or the kept weights for pointer")
    parser.add_argument("--published", default=ROOT / "results/reference", type=Path)
    args = parser.parse_args()
    write_csv(args.published / args.part / "scouts.csv", pd.DataFrame(rows(parts[args.part](args.published))))


if __name__ == "__main__":
    main()
