"""Which blocks cannot run in parallel: first block against last, a panel for each difficulty."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hopdepth.plots import heat
from hopdepth.plots.data import Spec, span
from hopdepth.plots.page import facets, first_cases, page, seed_labels

_MOST_LEVELS, _MOST_CASES = 5, 8


def table(spec: Spec) -> pd.DataFrame:
    return spec.parts[0].read("windows")


def draw(data: pd.DataFrame, spec: Spec) -> Figure:
    caption = (
        "Each cell is a span of blocks, from its first to its last, that was run in parallel. Its colour is the share "
        "of the pairs that tried it which lost over half of their effect. A red cell ends a stage, so the nearer red "
        "comes to the diagonal, the more steps a story takes. No pair tried a white cell."
    )
    if data.empty:
        figure = page(spec, caption, 4, 0.5)
        figure.empty = "no pair counts"
        return figure
    seeds = seed_labels(data)
    data = data.assign(who=(data.model + "\n" + data.regime + seeds + "\n" + data.task).str.strip())
    is_drawn, left_out = first_cases(data.who, _MOST_CASES)
    data = data[is_drawn]
    place = data.groupby("who").difficulty.transform(_places)
    data, place = data[place.notna()], place.dropna().astype(str)
    figure, panels = facets(
        spec,
        f"{caption} n = {span(data.pairs)} pairs a cell.{left_out}",
        data,
        column=place,
        row=data.who,
        group=place.str[:0],
        size=(1.5, 1.6),
        margin=1.8,
        headed=False,
        note=lambda cell: cell.level.iloc[0].format(spec.name_of(cell.difficulty.iloc[0])),
    )
    for panel in panels:
        layers, cells = int(panel.data.layers.iloc[0]), panel.data
        grid, edges = np.full((layers, layers), np.nan), np.arange(layers + 1) + 0.5
        np.fill_diagonal(grid, 0)
        grid[cells["last"] - 1, cells["first"] - 1] = cells.harmed
        panel.axes.pcolormesh(edges, edges, grid, cmap="OrRd", vmin=0, vmax=1, edgecolor="white", linewidth=3 / layers)
        panel.axes.set(xlabel="First block", ylabel=f"{panel.row}\n\nLast block" * panel.leftmost)
        for axis in (panel.axes.xaxis, panel.axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, integer=True))
    heat.colour_bar(figure, "Share harmed", "OrRd", 1)
    return figure


def _places(difficulty: pd.Series) -> pd.Series:
    """Each row's panel. Of many difficulties, some are shown, evenly spread."""
    levels = np.unique(difficulty)
    shown = np.unique(levels[np.linspace(0, len(levels) - 1, _MOST_LEVELS).round().astype(int)])
    return difficulty.map({level: place for place, level in enumerate(shown)})
