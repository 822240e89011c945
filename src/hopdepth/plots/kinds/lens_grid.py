"""The lens's top token and its probability at every layer and token of one prompt."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hopdepth.plots import heat
from hopdepth.plots.data import Spec

COLOURS = "Oranges"
_LONGEST_LABEL = 13  # "granddaughter"


def table(spec: Spec) -> pd.DataFrame:
    return heat.example_table(spec, "prompt", ["counterfactual"], ["top_token", "top_probability"])


def draw(data: pd.DataFrame, spec: Spec) -> Figure:
    tokens, layers = heat.extent(data)
    figure, panels = heat.example_facets(
        spec,
        "Each cell holds the most likely next token, for the altered story.",
        data,
        "prompt",
        lambda cell: f"link {cell.link.iloc[0]} replaced",
        size=(0.56 * layers + 0.9, 0.125 * tokens + 0.5),
        margin=0.9,
        most_columns=2 if layers <= 13 else 1,
    )
    for panel in panels:
        draw_panel(panel.axes, panel.data)
    heat.colour_bar(figure, "Probability of the top token", COLOURS, top=1)
    return figure


def draw_panel(axes: Axes, data: pd.DataFrame) -> None:
    grid = data.pivot(index="position", columns="layer", values="top_probability")
    sns.heatmap(grid, ax=axes, cmap=COLOURS, vmin=0, vmax=1, cbar=False, xticklabels=1, yticklabels=False)
    for cell in data.itertuples():
        text = cell.top_token if len(cell.top_token) <= _LONGEST_LABEL else cell.top_token[: _LONGEST_LABEL - 2] + "…"
        axes.text(
            cell.layer + 0.5,
            cell.position + 0.5,
            text,
            fontsize=min(6.0, 58 / max(1, len(text))),
            color="white" if cell.top_probability > 0.6 else "black",
            ha="center",
            va="center",
            in_layout=False,
        )
    heat.label_tokens(axes.yaxis, data, rotation=0)
    axes.set_xlabel("Layer")
