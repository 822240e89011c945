"""What the layer-by-token pictures of one example share."""

from collections.abc import Callable
from string import ascii_lowercase
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from hopdepth.plots.data import Spec, per_variant
from hopdepth.plots.page import NO_PAIR, Page, Panel, facets, variant_groups, variant_labels
from hopdepth.plots.style import printable

_TEXT_COLUMNS = ("token", "top_token", "source_top", "target_top")


def example_table(spec: Spec, side: str, sides: list[str], columns: list[str]) -> pd.DataFrame:
    """`side` is the column that says which prompt of the pair a row is about.

    Where no pair flipped, each side has one row, with no layer.
    """
    wanted = ["hops", side, "pair_id", "link", "replaced", "layer", "position", "token", *columns]

    def summarise(grid: pd.DataFrame) -> pd.DataFrame:
        grid = grid.reindex(columns=wanted)
        grid = grid[grid.hops == spec.hops] if spec.hops else grid
        parts = [grid[(grid[side] == name) | grid[side].isna()].assign(**{side: name}) for name in sides]
        return pd.concat(parts).sort_values(["hops", "link"], kind="stable")

    data = with_printable_tokens(per_variant(spec, summarise))
    return data.astype(dict.fromkeys(("link", "replaced", "layer", "position"), "Int64"))


def with_printable_tokens(data: pd.DataFrame) -> pd.DataFrame:
    texts = data.columns.intersection(_TEXT_COLUMNS)
    return data.assign(**{name: data[name].map(printable, na_action="ignore") for name in texts})


def extent(data: pd.DataFrame) -> tuple[int, int]:
    """How many tokens and layers the largest panel has."""
    return int(data.position.fillna(30).max()) + 1, int(data.layer.fillna(8).max()) + 1


def example_facets(
    spec: Spec,
    caption: str,
    data: pd.DataFrame,
    side: str,
    note: Callable[[pd.DataFrame], str],
    *,
    each_link: bool = False,
    **layout: Any,
) -> tuple[Page, list[Panel]]:
    """The panels that have an example; the others are marked as missing."""
    if spec.levels and data.layer.notna().any():
        data = data[data.layer.notna()]
    # The paper puts the full finetune first, except in its figure of attention.
    if not each_link:
        is_full = data.regime.str.startswith("full")
        data = data.iloc[np.lexsort((~is_full, pd.factorize(data.model)[0]))]
    chosen = (
        "the first that flips at its link" if each_link else "one that flips at the first link, or else at the last"
    )
    link = " link " + data.link.astype(str).fillna("") if each_link else ""
    letters = _panel_letters(spec, data, data.hops.astype(str) + ("" if each_link else data[side]))

    def heading(cell: pd.DataFrame) -> str:
        first = cell.iloc[0]
        return first.letter + spec.level(first.hops) + ("" if cell.layer.isna().all() else f", {note(cell)}")

    figure, panels = facets(
        spec,
        f"{caption} n = 1 pair a panel: {chosen}. The replaced token is in bold.",
        data.assign(letter=letters),
        column=variant_labels(data),
        row=data.hops.astype(str) + link + data[side],
        group=variant_groups(data),
        note=heading,
        **layout,
    )
    for panel in panels:
        if panel.data.layer.isna().all():
            panel.axes.text(0.5, 0.5, "missing: no pair flipped", ha="center", color="0.4")
            panel.axes.set(xticks=[], yticks=[], xlabel="Token", ylabel="Layer")
    figure.empty = "" if data.layer.notna().any() else NO_PAIR
    return figure, [panel for panel in panels if panel.data.layer.notna().any()]


def _panel_letters(spec: Spec, data: pd.DataFrame, row: pd.Series) -> pd.Series:
    """As the paper letters them: row by row, and for finetunes anew for each model."""
    if not spec.first_panel or spec.levels:
        return pd.Series("", data.index)
    columns = variant_labels(data)
    within = data.model if spec.variants != "pretrained" else data.family
    column_number = columns.groupby(within).transform(lambda own: pd.factorize(own)[0]).astype(int)
    number = pd.factorize(row)[0] * columns.groupby(within).transform("nunique") + column_number
    return number.map(lambda place: f"({ascii_lowercase[(ascii_lowercase.index(spec.first_panel) + place) % 26]}) ")


def wide_layout(data: pd.DataFrame) -> dict[str, Any]:
    """For panels with the tokens along the bottom."""
    tokens, layers = extent(data)
    size = (max(4.0, 0.1 * tokens + 0.6), 1.1 + min(2.0, max(1.1, 0.05 * layers)))
    return {"size": size, "margin": 0.9, "most_columns": 3 if (data.regime == "pretrained").all() else 2}


def recovery_scale(data: pd.DataFrame, top: float = 1) -> dict[str, Any]:
    """Blue for the source's answer, and red where a patch works against it."""
    signed = data.recovery.min() < -0.01 * top
    return {"colours": "RdBu" if signed else "Blues", "top": top, "bottom": -top * signed}


def layers_by_tokens(axes: Axes, data: pd.DataFrame, value: str, colours: str, top: float, bottom: float = 0) -> None:
    grid = data.pivot(index="layer", columns="position", values=value)
    step = max(1, round(len(grid) / 7))
    sns.heatmap(grid, ax=axes, cmap=colours, vmin=bottom, vmax=top, cbar=False, xticklabels=False, yticklabels=step)
    axes.invert_yaxis()
    axes.tick_params(axis="y", rotation=0)
    label_tokens(axes.xaxis, data, rotation=90)
    axes.set_ylabel("Layer")


def label_tokens(axis: Any, data: pd.DataFrame, rotation: int) -> None:
    tokens = data.drop_duplicates("position").sort_values("position")
    axis.set_ticks(np.arange(len(tokens)) + 0.5, tokens.token, rotation=rotation, fontsize=6.5)
    axis.set_tick_params(length=0, pad=2.5)
    for index in np.flatnonzero((tokens.position == tokens.replaced).fillna(False)):
        axis.get_ticklabels()[index].set(fontweight="bold", color="#b2182b")
    axis.set_label_text("Token")


def replaced_word(data: pd.DataFrame) -> str:
    return data.token[data.position == data.replaced].iloc[0]


def colour_bar(
    figure: Figure,
    label: str,
    colours: str,
    top: float,
    extend: str = "neither",
    beside: list[Axes] | None = None,
    bottom: float = 0,
) -> None:
    scale = ScalarMappable(Normalize(bottom, top), mpl.colormaps[colours])
    extend = "both" if bottom and extend == "max" else extend
    shrink = 0.8 if beside else min(1.0, 2.5 / figure.get_figheight())
    fraction = 0.3 / figure.get_figwidth()
    figure.colorbar(
        scale, ax=beside or figure.axes, label=label, extend=extend, shrink=shrink, fraction=fraction, pad=0.01
    )
