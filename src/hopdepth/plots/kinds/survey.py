"""Models by tasks: each cell's conclusion, and the slope of its steps as a share of the layers."""

import textwrap

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hopdepth.plots.data import Spec
from hopdepth.plots.page import page
from hopdepth.plots.style import legible

_COLOURS = {
    "computes deeper": "#f4a582",
    "needs more steps": "#e7d4e8",
    "computes later": "#fddbc7",
    "reads out later": "#fff3cd",
    "no effect": "#c7e9c0",
    "less depth": "#92c5de",
    "confounded": "0.85",
    "inconclusive": "0.93",
}


def table(spec: Spec) -> pd.DataFrame:
    return spec.parts[0].read("conclusions")[
        ["model", "task", "conclusion", "candidate_accuracy", "layers", "steps_slope", "steps_low", "steps_high"]
    ]


def draw(data: pd.DataFrame, spec: Spec) -> Figure:
    caption = (
        "Each cell gives the conclusion, and how many more steps one more level of difficulty takes, as a share of the "
        "model's layers. Its 95% interval is corrected for the number of cells that are solved."
    )
    models, tasks = list(data.model.unique()), list(data.task.unique())
    figure = page(spec, caption, 1.25 * len(tasks) + 1.6, 0.72 * len(models) + 0.4)
    axes, repeats = figure.add_subplot(), data["repeat"].dropna() if "repeat" in data else {}
    for row in data.itertuples():
        x, y = tasks.index(row.task), models.index(row.model)
        axes.add_patch(Rectangle((x - 0.48, y - 0.46), 0.96, 0.92, color=_COLOURS.get(row.conclusion, "white")))
        slope, low, high = (value / row.layers for value in (row.steps_slope, row.steps_low, row.steps_high))
        detail = (
            f"{row.candidate_accuracy:.0%} right" if pd.isna(slope) else f"{slope:+.1%}\n({low:+.1%} to {high:+.1%})"
        )
        if repeat := repeats.get(row.Index):
            detail += "\nrepeated" if repeat == row.conclusion else f"\nrepeat: {repeat}"
        axes.text(x, y - 0.16, row.conclusion, ha="center", va="bottom", fontsize=7.5, fontweight="bold")
        axes.text(x, y - 0.08, detail, ha="center", va="top", fontsize=7)
    axes.set_xticks(range(len(tasks)), [textwrap.fill(legible(task), 18) for task in tasks])
    axes.set_yticks(range(len(models)), [textwrap.fill(legible(model), 24) for model in models])
    axes.set(xlim=(-0.5, len(tasks) - 0.5), ylim=(len(models) - 0.5, -0.5))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    return figure
