"""What a figure is to show, and reading the result tables that it names."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from hopdepth.tables import read_table
from hopdepth.tasks.levels import nearest
from hopdepth.tasks.task import Wording

LABELS = ["family", "model", "regime"]


@dataclass(frozen=True)
class Part:
    """The files of one variant, or of the whole study."""

    files: dict[str, list[str]]
    family: str = ""
    model: str = ""
    regime: str = ""
    conclusion: dict[str, Any] = field(default_factory=dict)  # what labels its rows in the tables of the conclusions

    @property
    def paths(self) -> list[str]:
        return [path for paths in self.files.values() for path in paths]

    def read(self, table: str) -> pd.DataFrame:
        return pd.concat(map(read_table, self.files[table]), ignore_index=True)


@dataclass(frozen=True)
class Spec:
    """config/figures.yaml explains the fields that it sets."""

    name: str
    title: str
    kind: str = ""
    letter: str = ""  # the paper's, if several figures have its number
    first_panel: str = ""  # the paper's letter for it, if its panels have their own
    reads: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()
    notes: tuple[str, ...] = ()
    wording: Wording = Wording()
    levels: tuple[float, ...] = ()  # a user's difficulties; others are drawn as the nearest of these
    level_names: tuple[str, ...] = ()
    stand_ins: bool = False
    as_the_paper: bool = False  # its pairs are the paper's, and so recovery is floored at 0
    variants: str = ""
    measures: tuple[str, ...] = ()
    terms: tuple[str, ...] = ("hops",)
    meaning: str = ""  # of the measures, or of the pairs' replacement
    by: str = ""
    hops: float | None = None

    def name_of(self, hops: float) -> str:
        return dict(zip(self.levels, self.level_names, strict=False)).get(hops, f"{hops:g}")

    def level(self, hops: float) -> str:
        return self.wording.level.format(self.name_of(hops))

    def binned(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(hops=nearest(table.hops, self.levels)) if self.levels and len(table) else table

    def label_levels(self, axis: Any, otherwise: Any) -> None:
        """`otherwise` places the ticks of a task whose difficulties have no names."""
        if 0 < len(self.level_names) <= 8:
            axis.set_ticks(self.levels, self.level_names)
        else:
            axis.set_major_locator(otherwise)

    @property
    def files(self) -> list[str]:
        return [path for part in self.parts for path in part.paths]


def per_variant(spec: Spec, summarise: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    """Summarise each variant's tables, given in the order of the spec's `reads`, and label the rows."""
    return pd.concat(
        [labelled(summarise(*(spec.binned(part.read(name)) for name in spec.reads)), part) for part in spec.parts],
        ignore_index=True,
    )


def labelled(table: pd.DataFrame, part: Part) -> pd.DataFrame:
    return table.assign(**{label: getattr(part, label) for label in LABELS})[[*LABELS, *table.columns]]


def span(counts: pd.Series) -> str:
    low, high = int(counts.min()), int(counts.max())
    return f"{low:,}" if low == high else f"{low:,}\N{EN DASH}{high:,}"
