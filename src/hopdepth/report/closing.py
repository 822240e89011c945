"""A run's conclusions model by model, for its report and its last words."""

from pathlib import Path
from typing import Any

import pandas as pd

from hopdepth.tables import read_table

HEADING = "Conclusions"
CONCLUSIONS, REPORT = "results/depth/conclusions.parquet", Path("results/report.html")
_TASK_NAMES = {
    "own": "your task",
    "paper": "the paper's stories",
    "entailed": "those with sound labels",
    "strict": "strict chains",
    "matched": "chains of matched length",
    "pointer": "pointer chains",
    "pointer-control": "the same texts with one lookup",
    "pointer-length": "longer texts with two lookups",
}
_RANKS = {"confounded": 1, "inconclusive": 2, "task not solved": 3}


def task_name(label: str) -> str:
    return _TASK_NAMES.get(label, label)


def by_model(conclusions: pd.DataFrame) -> list[list[dict[str, Any]]]:
    """Each variant's rows, with its main task first. Variants of which something is decided come first."""
    seeds = [f", seed {seed}" if seed else "" for seed in conclusions.seed.fillna(0)]
    table = conclusions.assign(
        who=conclusions.model + ", " + conclusions.regime + seeds,
        task=conclusions.task.map(task_name),
        opening=conclusions.reason.str.partition(". ")[0].str.removesuffix(".") + ".",
        rank=conclusions.conclusion.map(_RANKS).fillna(0).astype(int),
    )
    return sorted(
        (own.to_dict("records") for _, own in table.groupby("who", sort=False)), key=lambda own: own[0]["rank"]
    )


def closing_words(*, stand_ins: bool) -> str:
    models = by_model(read_table(CONCLUSIONS))
    rows = [(row["who"] * (row is own[0]), row["task"], row["conclusion"]) for own in models for row in own]
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    lines = [f"\n{HEADING}", *(f"  {who:{widths[0]}}  {task:{widths[1]}}  {found}" for who, task, found in rows)]
    if stand_ins:  # they go by the real models' names
        lines.append("\nThis run used tiny random stand-in models. Its numbers mean nothing.")
    return "\n".join([*lines, f"\nThe report is {REPORT.resolve()}"])
