"""The evidence for each conclusion (mean depths, the blocks' shares, spans run in parallel), and a survey of many.

In each table, `model`, `regime`, `seed` and `task` say which conclusion a row belongs to.
"""

import textwrap
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from hopdepth.measures.registry import conclusion_measures
from hopdepth.plots.heatmaps import ColourScale, colour_bar
from hopdepth.plots.layout import CaptionedFigure, Panel, empty_figure, facet_grid, titled_figure
from hopdepth.plots.spec import Spec
from hopdepth.plots.style import (
    banded_lines,
    count_range,
    distinct_colours,
    hop_legend,
    hop_palette,
    legend,
    legible,
    set_difficulty_ticks,
)
from hopdepth.tasks.registry import OWN

# What fits a page.
_MAX_PANELS = 24
_MAX_SPAN_ROWS = 8
_MAX_SPAN_COLUMNS = 5

_MARKERS = "os^Dv"
_HARM_SCALE = ColourScale("OrRd")
_CONCLUSION_COLOURS = {
    "computes deeper": "#f4a582",
    "needs more steps": "#e7d4e8",
    "computes later": "#fddbc7",
    "reads out later": "#fff3cd",
    "no effect": "#c7e9c0",
    "less depth": "#92c5de",
    "confounded": "0.85",
    "inconclusive": "0.93",
}


def _seed_suffixes(data: pd.DataFrame) -> pd.Series:
    """For each row, text such as ", seed 1", which is empty for seed 0 and for a model without a seed."""
    return data.seed.map(lambda seed: f", seed {seed:.0f}" if pd.notna(seed) and seed else "").astype(str)


def _conclusion_labels(data: pd.DataFrame) -> pd.Series:
    """Each row's model, regime and task, on a line each."""
    return (data.model + "\n" + data.regime + _seed_suffixes(data) + "\n" + data.task.replace(OWN, "")).str.strip()


def _first_few(labels: pd.Series, limit: int) -> tuple[pd.Series, str]:
    """A mask of the rows that have one of the first `limit` labels, and a caption's sentence if any are left out."""
    is_drawn = labels.isin(labels.unique()[:limit])
    count = labels.nunique()
    if count <= limit:
        return is_drawn, ""
    return is_drawn, f" The first {limit} of {count} models and tasks are drawn, and the data has all."


# Mean depths


def mean_depths_table(spec: Spec) -> pd.DataFrame:
    return spec.parts[0].read("means")


def draw_mean_depths(data: pd.DataFrame, spec: Spec) -> CaptionedFigure:
    """Each measure's depth against difficulty, with a panel for each conclusion.

    A row has a `measure`, a `difficulty` and its `mean`, `low` and `high`. It repeats the measure's `slope`,
    `slope_low` and `slope_high`, and the panel's `conclusion`, `layers` and the name of its x `axis`.
    """
    caption = (
        "Mean depth and 95% band, over the stories that each slope rests on. The steps are the blocks that must run "
        "one after another, and decide whether a model computes deeper. The path is how many blocks a change goes "
        "through, the cutoff how long the prompt is needed, and the lens when the answer can be read out. The slopes "
        "above a panel compare only stories with the same answer, so they can differ from the lines."
    )
    labels = data.model + ", " + data.regime + _seed_suffixes(data) + "\n" + data.task + ": " + data.conclusion
    # A lone assessment has no regime or task, and the user's own task is the only one.
    labels = labels.str.replace(", \n: ", "\n").str.replace(f"\n{OWN}: ", "\n")
    is_informative = _worth_drawing(data, labels)
    data = data[is_informative]
    labels = labels[is_informative]
    is_drawn, left_out = _first_few(labels, _MAX_PANELS)
    data = data[is_drawn]
    labels = labels[is_drawn]
    figure, panels = facet_grid(
        spec,
        caption + left_out,
        data,
        column=labels,
        group=labels,
        size=(2.9, 2.1),
        narrowest=2.1,
        lowest=1.5,
        panel_title=_describe_slopes,
    )

    palette = dict(zip(conclusion_measures(), distinct_colours(10), strict=False))
    markers = dict(zip(conclusion_measures(), cycle(_MARKERS), strict=False))
    for panel in panels:
        for measure, line in panel.data.dropna(subset="mean").groupby("measure"):
            colour = palette[measure]
            panel.axes.plot(line.difficulty, line["mean"], marker=markers[measure], markersize=3.5, color=colour)
            panel.axes.fill_between(line.difficulty, line.low, line.high, color=colour, alpha=0.15, linewidth=0)
        _set_depth_axes(panel, spec)

    in_legend = set(data.dropna(subset="mean").measure)
    if not in_legend:
        figure.empty = "no story counts towards a slope"
        in_legend = set(palette)
    by_label = {
        conclusion_measures()[measure].label: colour for measure, colour in palette.items() if measure in in_legend
    }
    legend(figure, "Measure", by_label)
    return figure


def _worth_drawing(data: pd.DataFrame, labels: pd.Series) -> pd.Series:
    """A mask of the conclusions that have a slope, or if none has, a mean, or else of all. The table has the rest."""
    for column in ("slope", "mean"):
        is_known = data[column].notna()
        if is_known.any():
            return is_known.groupby(labels).transform("any")
    return pd.Series(True, data.index)


def _describe_slopes(means: pd.DataFrame) -> str:
    slopes = means.drop_duplicates("measure").dropna(subset="slope")
    labels = {name: measure.label for name, measure in conclusion_measures().items()}
    return "\n".join(
        f"{labels[row.measure]} {row.slope:+z.2f} ({row.slope_low:+z.2f} to {row.slope_high:+z.2f})"
        for row in slopes.itertuples()
    )


def _set_depth_axes(panel: Panel, spec: Spec) -> None:
    first = panel.data.iloc[0]
    # The path is no layer, and may lie outside their range.
    bottom = min(0, panel.data["mean"].min())
    top = max(first.layers, panel.data["mean"].max())
    panel.axes.set(xlabel=first.axis, ylabel="Depth (layers)" if panel.leftmost else "", ylim=(bottom, 1.04 * top))
    whole_numbers = bool((panel.data.difficulty.dropna() % 1 == 0).all())
    set_difficulty_ticks(panel.axes.xaxis, spec, MaxNLocator(6, integer=whole_numbers))


# Each block's share of the effect


def shares_table(spec: Spec) -> pd.DataFrame:
    return spec.parts[0].read("shares")


def draw_shares(data: pd.DataFrame, spec: Spec) -> CaptionedFigure:
    """Each block's share of a pair's effect, with a line for each difficulty and a panel for each conclusion.

    A row has a `difficulty`, a block's `layer`, its mean `share`, `low` and `high`, and the number of `pairs`.
    """
    caption = (
        "A block's share is how much of a counterfactual's effect goes through it: 1 if exchanging its update between "
        "the two runs makes the answers change places, and 0 if that does nothing. A line's shares sum to the path. "
        "Look for blocks whose share grows with difficulty."
    )
    if data.empty:
        return empty_figure(spec, caption, "no pair of equal length counts")
    labels = _conclusion_labels(data)
    is_drawn, left_out = _first_few(labels, _MAX_PANELS)
    data = data[is_drawn]
    labels = labels[is_drawn]
    caption += f" Mean and 95% band, of {count_range(data.pairs)} pairs a line.{left_out}"
    figure, panels = facet_grid(
        spec, caption, data, column=labels, group=labels, size=(2.9, 2.1), narrowest=2.1, lowest=1.3
    )
    # The panels may be of different tasks, so the colours go by rank among all of their difficulties.
    levels = tuple(sorted(set(data.difficulty)))
    palette = hop_palette(levels, replace(spec, levels=levels))
    for panel in panels:
        banded_lines(panel.axes, panel.data.rename(columns={"share": "mean"}), "difficulty", palette)
        panel.axes.axhline(0, color="0.6", linewidth=0.6, zorder=0)
        panel.axes.set(xlabel="Block", ylabel="Share" if panel.leftmost else "")
    hop_legend(figure, spec, palette)
    return figure


# Spans of blocks that were run in parallel


def parallel_spans_table(spec: Spec) -> pd.DataFrame:
    return spec.parts[0].read("windows")


def draw_parallel_spans(data: pd.DataFrame, spec: Spec) -> CaptionedFigure:
    """Which spans cannot run in parallel: first block against last, with a panel for each conclusion and difficulty.

    A row has a `difficulty`, a span's `first` and `last` block, the `pairs` that tried it and the share of them that it
    `harmed`. It repeats the model's `layers`, and in `level` the task's template for naming a difficulty.
    """
    caption = (
        "Each cell stands for the blocks from its first to its last, run in parallel. Its colour is the share "
        "of the pairs that tried it which lost over half of their effect. A red cell ends a stage, so the nearer red "
        "comes to the diagonal, the more steps a story takes. No pair tried a white cell."
    )
    if data.empty:
        return empty_figure(spec, caption, "no pair counts")
    data = data.assign(label=_conclusion_labels(data))
    is_drawn, left_out = _first_few(data.label, _MAX_SPAN_ROWS)
    data = data[is_drawn]
    column = data.groupby("label").difficulty.transform(_column_numbers)
    data = data[column.notna()]
    figure, panels = facet_grid(
        spec,
        f"{caption} n = {count_range(data.pairs)} pairs a cell.{left_out}",
        data,
        column=column.dropna().astype(str),
        row=data.label,
        size=(1.5, 1.6),
        lowest=1.2,
        column_headers=False,
        panel_title=lambda spans: spans.level.iloc[0].format(spec.level_name(spans.difficulty.iloc[0])),
    )
    for panel in panels:
        _draw_span_panel(panel)
    colour_bar(figure, "Share harmed", _HARM_SCALE)
    return figure


def _column_numbers(difficulty: pd.Series) -> pd.Series:
    """Each row's column in the grid. Of many difficulties a few are shown, evenly spread, and the rest get NaN."""
    levels = np.unique(difficulty)
    evenly_spread = np.linspace(0, len(levels) - 1, _MAX_SPAN_COLUMNS).round().astype(int)
    shown_levels = np.unique(levels[evenly_spread])
    return difficulty.map({level: number for number, level in enumerate(shown_levels)})


def _draw_span_panel(panel: Panel) -> None:
    spans = panel.data
    layers = int(spans.layers.iloc[0])
    harmed = np.full((layers, layers), np.nan)  # [last block, first block]
    np.fill_diagonal(harmed, 0)  # a span of one block runs as usual
    harmed[spans["last"] - 1, spans["first"] - 1] = spans.harmed
    cell_edges = np.arange(layers + 1) + 0.5
    panel.axes.pcolormesh(
        cell_edges,
        cell_edges,
        harmed,
        cmap=_HARM_SCALE.colour_map,
        vmin=_HARM_SCALE.low,
        vmax=_HARM_SCALE.high,
        edgecolor="white",
        linewidth=3 / layers,
    )
    panel.axes.set(xlabel="First block", ylabel=f"{panel.row}\n\nLast block" if panel.leftmost else "")
    for axis in (panel.axes.xaxis, panel.axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 4, 5, 10]))


# A survey


def survey_table(spec: Spec) -> pd.DataFrame:
    columns = ["model", "task", "conclusion", "candidate_accuracy", "layers", "steps_slope", "steps_low", "steps_high"]
    return spec.parts[0].read("conclusions")[columns]


def draw_survey(data: pd.DataFrame, spec: Spec) -> CaptionedFigure:
    """Models by tasks: each cell's conclusion, and the slope of its steps as a share of the layers.

    Besides the columns of `survey_table`, the data may have `repeat`: the conclusion when the cell was run again.
    """
    caption = (
        "Each cell gives the conclusion, and how many more steps one more level of difficulty takes, as a share of the "
        "model's layers. Its 95% interval is corrected for the number of cells that are solved."
    )
    models = list(data.model.unique())
    tasks = list(data.task.unique())
    figure = titled_figure(spec, caption, 1.1 * len(tasks) + 1.3, 0.72 * len(models) + 0.4)
    axes = figure.add_subplot()
    for cell in data.itertuples():
        x = tasks.index(cell.task)
        y = models.index(cell.model)
        colour = _CONCLUSION_COLOURS.get(cell.conclusion, "white")
        axes.add_patch(Rectangle((x - 0.48, y - 0.46), 0.96, 0.92, color=colour))
        axes.text(x, y - 0.16, cell.conclusion, ha="center", va="bottom", fontsize=7, fontweight="bold")
        axes.text(x, y - 0.08, _describe_survey_cell(cell), ha="center", va="top", fontsize=6.5)
    axes.set_xticks(range(len(tasks)), [textwrap.fill(legible(task), 18) for task in tasks])
    axes.set_yticks(range(len(models)), [_wrapped_model_name(model) for model in models])
    axes.set(xlim=(-0.5, len(tasks) - 0.5), ylim=(len(models) - 0.5, -0.5))
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    return figure


def _wrapped_model_name(model: str) -> str:
    """The name on short lines, which break after its owner before they break anywhere else."""
    owner, slash, name = legible(model).rpartition("/")
    return "\n".join([*textwrap.wrap(owner + slash, 18), *textwrap.wrap(name, 18)])


def _describe_survey_cell(cell: Any) -> str:
    """The slope of the steps with its interval, or the accuracy if there is none, and how any repeat came out."""
    slope = cell.steps_slope / cell.layers
    if pd.isna(slope):
        text = f"{cell.candidate_accuracy:.0%} right"
    else:
        text = f"{slope:+z.1%}\n({cell.steps_low / cell.layers:+z.1%} to {cell.steps_high / cell.layers:+z.1%})"
    repeat = getattr(cell, "repeat", "")
    if pd.notna(repeat) and repeat:
        text += "\nrepeated" if repeat == cell.conclusion else "\nits repeat differs"
    return text
