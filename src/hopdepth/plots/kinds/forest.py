"""Slopes with their intervals and verdicts, a line for each model, regime and control."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hopdepth.plots.data import Spec, span
from hopdepth.plots.page import page
from hopdepth.plots.style import distinct_colours, legible

_LINE_INCHES = 0.24
_TERMS = {"hops": "hop", "sentences": "sentence", "other_links": "other link", "sibling_links": "sibling link"}
_CROSSED = {"answer": "solved stories", "plausibility": "those that cross"}


def table(spec: Spec) -> pd.DataFrame:
    rows = spec.parts[0].read("verdicts")
    return rows[rows.measure.isin(spec.measures) & rows.term.isin(spec.terms)].reset_index(drop=True)


def draw(data: pd.DataFrame, spec: Spec) -> Figure:
    crossed = _CROSSED.get(spec.measures[0])
    caption = (
        f"{spec.meaning} Bars are 95% intervals from a bootstrap over clusters, corrected for "
        f"{span(data.comparisons)} comparison(s); an arrow goes off the scale. The grey band is the margin. "
        "Accuracy is among the candidates, with the majority guess in brackets."
        + (" Ticks are single seeds." if data.seeds.max() > 1 else "")
    )
    labels = list(map(legible, _labels(data, spec)))
    left = 0.062 * max(map(len, labels))
    figure = page(spec, caption, left + 6.4, len(data) * _LINE_INCHES + 1.15)
    axes, text = figure.subplots(1, 2, sharey=True, width_ratios=[3.2, 3])
    limits = _limits(data)
    for y, row in enumerate(data.itertuples()):
        if pd.notna(row.margin):
            axes.fill_betweenx([y - 0.5, y + 0.5], -row.margin, row.margin, color="0.92", linewidth=0)
        if y and (row.model, row.regime) != (data.model[y - 1], data.regime[y - 1]):
            for each in (axes, text):
                each.axhline(y - 0.5, color="0.85" if row.model == data.model[y - 1] else "0.4", linewidth=0.5)
        colour, shift = _colour(row.verdict, row.slope), 0.17 if crossed else 0
        _bar(axes, y - shift, (row.slope, row.low, row.high), limits, colour, colour)
        if crossed:
            _bar(axes, y + shift, (row.crossed_slope, row.crossed_low, row.crossed_high), limits, colour, "white")
        seeds = [float(part.split(":")[1]) for part in row.seed_slopes.split(";") if part]
        axes.plot(seeds, [y - shift] * len(seeds), "|", color="black", markersize=5)
        _write(
            text, y, (f"{row.accuracy:.0%} ({row.majority_guess:.0%})", f"{row.never_crossed} of {row.n}", row.verdict)
        )
    _write(text, -1, ("Accuracy", "Never cross", "Verdict"), fontweight="bold")

    step = spec.wording.step if spec.terms == ("hops",) else "link or sentence"
    axes.axvline(0, color="0.3", linewidth=0.6)
    axes.set(xlim=limits, ylim=(len(data) - 0.5, -1.5), xlabel=f"Slope (layers per {step})")
    axes.set_yticks(range(len(data)), labels)
    axes.tick_params(axis="y", length=0)
    axes.spines.left.set_visible(False)
    text.set_axis_off()
    if crossed:
        kinds = {"all stories": "0.2", crossed: "white"}
        handles = [Line2D([], [], color="0.2", marker="o", ms=4, mfc=fill, label=name) for name, fill in kinds.items()]
        axes.legend(handles=handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, borderaxespad=0)
    return figure


def _labels(data: pd.DataFrame, spec: Spec) -> pd.Series:
    labels = data.model + ", " + data.regime + ", " + data.control
    if len(spec.terms) > 1:
        labels += ": per " + data.term.map(_TERMS)
    if data.direction.str.len().any():
        labels += ", from " + data.direction
    return labels + ": " + data.measure if len(spec.measures) > 1 else labels


def _limits(data: pd.DataFrame) -> tuple[float, float]:
    """Wide enough for every slope and most bars. One huge interval must not flatten the rest."""
    ends = data[["low", "high", "crossed_low", "crossed_high"]].stack()
    ends = ends[ends.abs() < float("inf")]
    slopes = data[["slope", "crossed_slope"]].stack()
    shown = pd.concat([slopes, ends.quantile([0.1, 0.9]), data.margin, -data.margin, pd.Series([-0.1, 0.1])]).dropna()
    room = 0.15 * (shown.max() - shown.min())
    return shown.min() - room, shown.max() + room


def _bar(axes: Axes, y: float, values: tuple[float, ...], limits: tuple[float, float], colour: Any, fill: Any) -> None:
    slope, low, high = values
    if pd.isna(slope):
        axes.annotate(" no slope can be fitted", (0, y), fontsize=5, color="0.4", va="center")
        return
    axes.plot([max(low, limits[0]), min(high, limits[1])], [y, y], color=colour, linewidth=1)
    axes.plot(slope, y, "o", color=colour, markersize=4, markerfacecolor=fill)
    for beyond, edge, marker in ((low < limits[0], limits[0], "<"), (high > limits[1], limits[1], ">")):
        if beyond:
            axes.plot(edge, y, marker, color=colour, markersize=2.5, clip_on=False)


def _write(axes: Axes, y: float, cells: tuple[str, ...], **style: Any) -> None:
    for x, cell in zip((0.02, 0.31, 0.61), cells, strict=True):
        axes.text(x, y, cell, transform=axes.get_yaxis_transform(), va="center", fontsize=7, **style)


def _colour(verdict: str, slope: float) -> Any:
    blue, _, green, red = distinct_colours(4)
    if verdict in (neutral := {"unsolved": "0.65", "unclear": "0.2", "flat": green}):
        return neutral[verdict]
    return red if slope > 0 else blue
