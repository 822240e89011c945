"""Lines over layers, with their 95% bands."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hopdepth.plots.data import Spec
from hopdepth.plots.style import hop_colour


def banded_lines(axes: Axes, data: pd.DataFrame, hue: str, palette: dict[Any, Any], style: str = "-") -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 4, 5, 10]))
    if data.empty:
        return
    sns.lineplot(data, x="layer", y="mean", hue=hue, palette=palette, estimator=None, legend=False, ls=style, ax=axes)
    alpha = min(0.15, 0.5 / data[hue].nunique())  # many bands together must not hide the lines
    for level, line in data.groupby(hue):
        axes.fill_between(line.layer, line.low, line.high, color=palette[level], alpha=alpha, linewidth=0)
    axes.set(xlabel="Layer", ylabel="")
    axes.margins(x=0.01)


def hop_palette(hops: Iterable[float], spec: Spec) -> dict[Any, Any]:
    return {count: hop_colour(count, spec) for count in sorted(set(hops))}


def hop_legend(figure: Figure, spec: Spec, palette: dict[Any, Any], styles: Sequence[tuple[str, Any]] = ()) -> None:
    legend(figure, spec.wording.axis, {spec.name_of(hops): colour for hops, colour in palette.items()}, styles)


def legend(figure: Figure, title: str, palette: dict[Any, Any], styles: Sequence[tuple[str, Any]] = ()) -> None:
    handles = [Line2D([], [], color=colour, linewidth=2, label=str(level)) for level, colour in palette.items()]
    handles += [Line2D([], [], color="0.2", linestyle=style, label=label) for label, style in styles]
    fitting = max(4, int((figure.get_figheight() - 1.2) / 0.16))
    figure.legend(handles=handles, title=title, loc="outside right center", ncols=math.ceil(len(handles) / fitting))
