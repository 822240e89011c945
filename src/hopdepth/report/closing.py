"""What a run says when it ends."""

import textwrap
from pathlib import Path

import pandas as pd

from hopdepth.tables import read_table

HEADING = "Conclusions"
CONCLUSIONS, REPORT = "results/depth/conclusions.parquet", Path("results/report.html")
TASK_NAMES = {"own": "your task", "paper": "the paper's stories", "entailed": "the entailed stories"}
_MOST_REASONS = 12


def in_order(conclusions: pd.DataFrame) -> pd.DataFrame:
    """With a column that says `who`, and those that decide something first."""
    seeds = [f", seed {seed}" if seed else "" for seed in conclusions.seed.fillna(0)]
    table = conclusions.assign(who=conclusions.model + ", " + conclusions.regime + seeds)
    table["task"] = table.task.replace(TASK_NAMES)
    rank = {"confounded": 1, "inconclusive": 2, "task not solved": 3}
    return table.sort_values("conclusion", key=lambda column: column.map(rank).fillna(0), kind="stable")


def closing_words(*, stand_ins: bool) -> str:
    lines = [f"\n{HEADING}"]
    for number, row in enumerate(in_order(read_table(CONCLUSIONS)).itertuples()):
        lines.append(f"  {row.who}, on {row.task}: {row.conclusion}")
        if number < _MOST_REASONS:
            lines.append(textwrap.indent(textwrap.fill(row.reason, 100), " " * 6))
    if stand_ins:  # they go by the real models' names
        lines.append("\nThis run used tiny random stand-in models. Its numbers mean nothing.")
    return "\n".join([*lines, f"\nThe report is {REPORT.resolve()}"])
