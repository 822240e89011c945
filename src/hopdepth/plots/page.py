"""A figure's title, caption and grid of panels."""

import io
import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hopdepth.plots.data import Spec
from hopdepth.plots.style import legible, theme

_NARROWEST = 6.5  # inches
NO_PAIR = "no pair flipped"
_LOOK_FOR = {
    "attention": "Look for the tokens that read the replaced one, and in which layers.",
    "audit": "Look for labels that do not follow from the text, and for shortcuts that do as well as a model.",
    "conclusions": "Look for a line that rises.",
    "depth_by_epoch": "Look for a slope that appears as the model learns.",
    "depth_by_hops": "Look for a line that rises.",
    "forest": "Look for a bar that lies clear of zero.",
    "lens_by_hops": "Look for harder stories' lines that rise later than easier ones'.",
    "lens_by_model": "Look for the layer at which the lines begin to move.",
    "lens_grid": "Look for partial answers at the story's own tokens.",
    "patching_grid": "Look for dark cells between the replaced token and the final one.",
    "recovery": "Where a dashed line has fallen and its solid one not yet risen, other tokens hold the change.",
    "residual": "Look for lines that part by difficulty.",
    "training": "Look for a loss that has stopped falling.",
}


class Page(Figure):
    """Its caption is kept as text, for the report and the file's metadata."""

    caption = ""
    empty = ""  # why it shows nothing, if it does not

    def _repr_png_(self) -> bytes:
        """For a notebook, which shows a figure by itself only once pyplot has been used."""
        with theme():
            self.savefig(picture := io.BytesIO(), format="png", dpi=110)
        return picture.getvalue()


@dataclass(frozen=True)
class Panel:
    axes: Axes
    data: pd.DataFrame
    row: str
    leftmost: bool


def title_of(spec: Spec) -> str:
    """A user's own figure does not carry the paper's number."""
    number = not spec.levels and re.match(r"fig(B?)0?(\d+)_", spec.name)
    title = f"Figure {number[1]}{number[2]}{spec.letter}. {spec.title}" if number else spec.title
    return title + " (random stand-in models)" * spec.stand_ins


def page(spec: Spec, caption: str, width: float, height: float) -> Page:
    """An empty figure with `height` inches left under its title."""
    width = max(width, _NARROWEST)
    title = textwrap.wrap(legible(title_of(spec)), int(width * 11), break_on_hyphens=False)
    figure = Page(figsize=(width, height + 0.2 * len(title) + 0.1), layout="constrained")
    figure.suptitle("\n".join(title), x=0.08 / width, ha="left", fontsize=10, fontweight="bold")
    figure.caption = " ".join(filter(None, [caption, _LOOK_FOR.get(spec.kind), *spec.notes]))
    return figure


def facets(
    spec: Spec,
    caption: str,
    data: pd.DataFrame,
    *,
    column: pd.Series,
    row: pd.Series,
    group: pd.Series,
    size: tuple[float, float] = (2.1, 1.6),
    margin: float = 1.2,
    most_columns: int = 6,
    headed: bool = True,
    note: Callable[[pd.DataFrame], str] = lambda _: "",
) -> tuple[Page, list[Panel]]:
    """A panel for each column and row label. Too many columns wrap into blocks, a group staying together."""
    blocks = _blocks([list(columns.unique()) for _, columns in column.groupby(group, sort=False)], most_columns)
    lines = [(block, name) for block in blocks for name in row[column.isin(block)].unique()]
    cells = dict(list(data.groupby([column, row], sort=False)))
    notes = {key: note(cell) for key, cell in cells.items()}
    note_lines = max(len(text.splitlines()) for text in notes.values())
    headers = {name: _wrapped(name, size[0]) for name in column.unique()}
    header_lines = max(len(text.splitlines()) for text in headers.values())

    width = max(map(len, blocks))
    height = len(lines) * (size[1] + 0.11 * note_lines) + len(blocks) * (0.15 * header_lines + 0.2)
    figure = page(spec, caption, width * size[0] + margin, height)
    grid, panels = figure.add_gridspec(len(lines), width), []
    for y, (block, row_name) in enumerate(lines):
        for x, name in enumerate(block):
            if (name, row_name) not in cells:
                continue
            axes = figure.add_subplot(grid[y, x])
            axes.set_title(notes[name, row_name], fontsize=6.5, color="0.25", pad=3)
            if headed and (y == 0 or lines[y - 1][0] is not block):
                place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center"}
                offset = (0, 5 + 8.5 * note_lines)
                axes.annotate(headers[name], (0.5, 1), offset, fontweight="bold", va="bottom", **place)
            panels.append(Panel(axes, cells[name, row_name], row_name, leftmost=x == 0))
    return figure, panels


def _blocks(groups: Sequence[list[str]], most: int) -> list[list[str]]:
    blocks: list[list[str]] = []
    for columns in groups:
        if blocks and len(blocks[-1]) + len(columns) <= most:
            blocks[-1] += columns
        else:
            size = math.ceil(len(columns) / math.ceil(len(columns) / most))
            blocks += [columns[start : start + size] for start in range(0, len(columns), size)]
    return blocks


def _wrapped(header: str, inches: float) -> str:
    return "\n".join(textwrap.fill(line, int(inches * 11)) for line in header.splitlines())


def first_cases(names: pd.Series, most: int) -> tuple[pd.Series, str]:
    """Which rows belong to the first few names, so that a figure fits a page, and a sentence if any are left out."""
    count = names.nunique()
    sentence = f" The first {most} of {count} models and tasks are drawn, and the data has all."
    return names.isin(names.unique()[:most]), sentence if count > most else ""


def variant_labels(data: pd.DataFrame) -> pd.Series:
    return data.model if (data.regime == "pretrained").all() else data.model + "\n" + data.regime


def variant_groups(data: pd.DataFrame) -> pd.Series:
    return data.family if (data.regime == "pretrained").all() else data.model


def seed_labels(data: pd.DataFrame) -> pd.Series:
    return data.seed.map(lambda seed: f", seed {seed:.0f}" if pd.notna(seed) and seed else "").astype(str)
