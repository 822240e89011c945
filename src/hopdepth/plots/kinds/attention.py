"""Attention to the replaced token in both prompts of one pair."""

import pandas as pd
from matplotlib.figure import Figure

from hopdepth.plots import heat
from hopdepth.plots.data import Spec

_COLOURS = "Purples"


def table(spec: Spec) -> pd.DataFrame:
    return heat.example_table(spec, "prompt", ["original", "counterfactual"], ["attention"])


def draw(data: pd.DataFrame, spec: Spec) -> Figure:
    caption = "Weight from each query token to the replaced token, as the mean over heads."
    if (data.layer.notna() & data.attention.isna()).any():
        caption += " A hatched layer has no attention weights."
    figure, panels = heat.example_facets(
        spec,
        caption,
        data,
        "prompt",
        lambda cell: f'link {cell.link.iloc[0]}, attention to "{heat.replaced_word(cell)}"',
        each_link=True,
        **heat.wide_layout(data),
    )
    top = data.attention.max() if data.attention.notna().any() else 1
    for panel in panels:
        heat.layers_by_tokens(panel.axes, panel.data, "attention", _COLOURS, top)
        if panel.data.attention.isna().any():
            panel.axes.patch.set(hatch="///", edgecolor="0.7")
        panel.axes.set_xlabel("Query token")
    heat.colour_bar(figure, "Attention", _COLOURS, top)
    return figure
