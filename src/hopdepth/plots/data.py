"""Reading the result tables that a figure's spec names."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from hopdepth.tables import read_table

Spec = dict[str, Any]
LABELS = ["family", "model", "regime"]


def per_variant(spec: Spec, summarise: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    """Summarise each variant's tables, given in the order of the spec's `reads`, and label the rows."""
    parts = []
    for panel in spec["panels"]:
        tables = [pd.concat(map(read_table, panel["files"][name]), ignore_index=True) for name in spec["reads"]]
        parts.append(labelled(summarise(*tables), panel))
    return pd.concat(parts, ignore_index=True)


def labelled(table: pd.DataFrame, panel: dict[str, Any]) -> pd.DataFrame:
    return table.assign(**{label: panel[label] for label in LABELS})[[*LABELS, *table.columns]]


def span(counts: pd.Series) -> str:
    low, high = int(counts.min()), int(counts.max())
    return f"{low:,}" if low == high else f"{low:,}\N{EN DASH}{high:,}"
