"""Recovery at every layer and token of one pair."""

import pandas as pd
from matplotlib.figure import Figure

from hopdepth.plots import heat
from hopdepth.plots.data import Spec


def table(spec: Spec) -> pd.DataFrame:
    sources = ["original"] if spec.variants == "pretrained" else ["original", "counterfactual"]
    data = heat.example_table(spec, "source", sources, ["recovery", "source_top", "target_top"])
    return data.assign(recovery=data.recovery.clip(lower=0 if spec.as_the_paper else None))


def draw(data: pd.DataFrame, spec: Spec) -> Figure:
    caption = "The tokens are those of the run that is patched. At recovery 1 it predicts as the source run does."
    caption += " As in the paper, recovery below 0 counts as 0." * spec.as_the_paper
    caption += f" {spec.meaning}".rstrip()
    figure, panels = heat.example_facets(spec, caption, data, "source", _note, **heat.wide_layout(data))
    for panel in panels:
        heat.layers_by_tokens(panel.axes, panel.data, "recovery", **heat.recovery_scale(data))
    heat.colour_bar(figure, "Recovery", extend="max", **heat.recovery_scale(data))
    return figure


def _note(cell: pd.DataFrame) -> str:
    first = cell.iloc[0]
    direction = "original → altered" if first.source == "original" else "altered → original"
    return f'{direction}; top tokens: source "{first.source_top}", target "{first.target_top}"'
