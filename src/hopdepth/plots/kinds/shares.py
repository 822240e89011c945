"""Each block's share of a pair's effect: a line for each difficulty, and a panel for each conclusion."""

from dataclasses import replace

import pandas as pd
from matplotlib.figure import Figure

from hopdepth.plots.data import Spec, span
from hopdepth.plots.lines import banded_lines, hop_legend, hop_palette
from hopdepth.plots.page import facets, first_cases, page, seed_labels

_MOST_CASES = 24
_CAPTION = (
    "A block's share is how much of a counterfactual's effect goes through it: 1 if exchanging its update between the "
    "two runs makes the answers change places, and 0 if that does nothing. A line's shares sum to the path. Look for "
    "blocks whose share grows with difficulty."
)


def table(spec: Spec) -> pd.DataFrame:
    return spec.parts[0].read("shares")


def draw(data: pd.DataFrame, spec: Spec) -> Figure:
    if data.empty:
        figure = page(spec, _CAPTION, 4, 0.5)
        figure.empty = "no pair of equal length counts"
        return figure
    names = (data.model + "\n" + data.regime + seed_labels(data) + "\n" + data.task).str.strip()
    is_drawn, left_out = first_cases(names, _MOST_CASES)
    data, names = data[is_drawn], names[is_drawn]
    figure, panels = facets(
        spec,
        f"{_CAPTION} Mean and 95% band, of {span(data.pairs)} pairs a line.{left_out}",
        data,
        column=names,
        row=names.str[:0],
        group=names,
        size=(2.9, 2.1),
        most_columns=3,
    )
    palette = hop_palette(data.difficulty, replace(spec, levels=tuple(sorted(set(data.difficulty)))))
    for panel in panels:
        banded_lines(panel.axes, panel.data.rename(columns={"share": "mean"}), "difficulty", palette)
        panel.axes.axhline(0, color="0.6", linewidth=0.6, zorder=0)
        panel.axes.set(xlabel="Block", ylabel="Share" if panel.leftmost else "")
    hop_legend(figure, spec, palette)
    return figure
