"""How the slope of answer depth develops during finetuning."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hopdepth.plots.data import Spec, span
from hopdepth.plots.lines import legend
from hopdepth.plots.page import facets
from hopdepth.plots.style import distinct_colours

_ROWS = {"Slope, all stories": "", "Slope, solved stories": "crossed_"}
_ABOUT = ["model", "regime", "control", "seed", "epoch", "n"]


def table(spec: Spec) -> pd.DataFrame:
    slopes = spec.parts[0].read("slopes").query("measure == 'answer' and term == 'hops'")
    slopes = slopes.merge(slopes.loc[~slopes.finished, _ABOUT[:3]].drop_duplicates())
    parts = [
        slopes[_ABOUT].assign(shows=name, value=slopes[f"{p}slope"], low=slopes[f"{p}low"], high=slopes[f"{p}high"])
        for name, p in _ROWS.items()
    ]
    return pd.concat([*parts, slopes[_ABOUT].assign(shows="Accuracy", value=slopes.accuracy)], ignore_index=True)


def draw(data: pd.DataFrame, spec: Spec) -> Figure:
    caption = (
        f"Slopes are in layers per {spec.wording.step}, with uncorrected 95% bands, "
        f"on n = {span(data.n)} test stories of the kind trained on. Epoch 0 is the base model."
    )
    column = data.model + "\n" + data.regime
    figure, panels = facets(spec, caption, data, column=column, row=data.shows, group=data.model, size=(2.3, 1.6))
    palette = dict(zip(data.seed.unique(), distinct_colours(data.seed.nunique()), strict=True))
    for panel in panels:
        for seed, line in panel.data.sort_values("epoch").replace([-np.inf, np.inf], np.nan).groupby("seed"):
            epochs = line.epoch.astype(int)
            panel.axes.plot(epochs, line.value, marker="o", markersize=2.5, color=palette[seed])
            panel.axes.fill_between(epochs, line.low, line.high, color=palette[seed], alpha=0.12, linewidth=0)
        if panel.row in _ROWS:
            panel.axes.axhline(0, color="0.3", linewidth=0.6)
        else:
            panel.axes.set_ylim(-0.02, 1.02)
        panel.axes.set(xlim=(-0.2, data.epoch.max() + 0.2), xlabel="Epoch", ylabel=panel.row if panel.leftmost else "")
        panel.axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend(figure, "Seed", palette)
    return figure
