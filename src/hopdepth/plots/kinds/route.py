"""The route of a typical pair at each difficulty, over layers and tokens."""

import json
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from hopdepth.plots.data import Spec, labelled
from hopdepth.plots.lines import legend
from hopdepth.plots.page import NO_PAIR, facets, page
from hopdepth.plots.style import distinct_colours, printable

_INPUTS = {"q": "a query", "k": "a key", "v": "a value", "mlp": "an MLP", "logits": "the logits"}
_CHAIN = "#ffe9a8"
_CAPTION = (
    "Each line is an edge that carries the effect of changing the red token. It runs from the token and layer where it "
    "is written to where the head or MLP that reads it writes. Wider lines carry more, dotted ones work against the "
    "change, and yellow marks the longest chain. A panel shows one typical pair, and its heading gives the means over "
    "all. A head is named by its layer, from 1, and its number, from 0."
)


def table(spec: Spec) -> pd.DataFrame:
    parts = []
    for part in spec.parts:
        routes, steps = part.read("routes"), None
        if part.conclusion:
            depths = part.read("story_depths")
            steps = counted_steps(depths.merge(pd.DataFrame([part.conclusion]).astype({"seed": "Int64"})), spec)
        parts.append(labelled(shown(routes, part.read("route_edges"), summarised(routes, steps)), part))
    return pd.concat(parts, ignore_index=True)


def counted_steps(depths: pd.DataFrame, spec: Spec) -> pd.DataFrame:
    """Of the stories that the conclusion rests on, so that both give one mean."""
    return spec.binned(depths[depths.counted & (depths.measure == "steps")])


def summarised(routes: pd.DataFrame, steps: pd.DataFrame | None = None) -> pd.DataFrame:
    """Means by difficulty. A pair without a route has no chain."""
    groups = routes.assign(chain=routes.chain.where(routes.edges > 0)).groupby("hops")
    means = groups[["edges", "together", "chain"]].mean().assign(pairs=groups.size())
    return means.assign(steps=float("nan") if steps is None else steps.groupby("hops").depth.mean()).reset_index()


def shown(routes: pd.DataFrame, edges: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """The edges of the pair whose chain is nearest to the mean, and of those, whose recovery is."""
    routes = routes.merge(summary.set_index("hops").add_prefix("mean_").reset_index())
    routes = routes.assign(
        apart=(routes.chain - routes.mean_chain).abs(), off=(routes.together - routes.mean_together).abs()
    )
    typical = routes.sort_values(["hops", "apart", "off"]).drop_duplicates("hops")
    return typical.drop(columns=["apart", "off"]).merge(edges, how="left", on="pair_id")


def draw(data: pd.DataFrame, spec: Spec) -> Figure:
    if data.empty:
        figure = page(spec, _CAPTION, 4, 0.5)
        figure.empty = NO_PAIR
        return figure
    names, width = (data.model + "\n" + data.regime).str.strip(), max(len(json.loads(one)) for one in data.tokens)
    figure, panels = facets(
        spec,
        _CAPTION,
        data,
        column=names,
        row=data.hops.astype(str),
        group=names,
        size=(min(12.0, max(5.5, 0.13 * width)), 1.3 + 0.15 * min(20, data.layers.max())),
        most_columns=1,
        note=lambda cell: _heading(cell.iloc[0], spec),
    )
    colours = dict(zip(_INPUTS, distinct_colours(len(_INPUTS)), strict=True))
    for panel in panels:
        _route(panel.axes, panel.data, colours)
    legend(figure, "Edge into", {_INPUTS[name]: colour for name, colour in colours.items()})
    return figure


def _heading(row: pd.Series, spec: Spec) -> str:
    chain = f", in a chain of {row.mean_chain:.1f} blocks" * pd.notna(row.mean_chain)
    steps = f" Its stories take {row.mean_steps:.1f} steps." * pd.notna(row.mean_steps)
    mean = f"{row.mean_edges:.0f} edges give {row.mean_together:.0%} of the change{chain}."
    own = f"This pair: {row.edges} edges give {row.together:.0%}, in a chain of {row.chain}."
    return f"{spec.level(row.hops)}, mean of {row.mean_pairs} pairs: {mean}{steps}\n{own}"


def _route(axes: Axes, data: pd.DataFrame, colours: dict[str, object]) -> None:
    tokens, layers, edges = json.loads(data.tokens.iloc[0]), data.layers.iloc[0], data.dropna(subset="sender")

    def height(name: str, layer: float) -> float:
        return layer + 0.4 * name.endswith("mlp")

    for edge in edges.itertuples():
        start, end = (
            (edge.sender_position, height(edge.sender, edge.sender_layer)),
            (edge.position, height(edge.unit, edge.layer)),
        )
        # Edges at one token bow out, or they would hide each other.
        bow = f"arc3,rad={0.25 * (start[0] == end[0])}"
        line = partial(FancyArrowPatch, start, end, arrowstyle="-", connectionstyle=bow, shrinkA=0, shrinkB=0)
        if edge.in_chain:
            axes.add_patch(line(color=_CHAIN, linewidth=7, zorder=1))
        style = {"linewidth": 0.5 + 2.5 * min(1, abs(edge.recovery)), "linestyle": "-" if edge.recovery > 0 else ":"}
        axes.add_patch(line(color=colours[edge.receiver.rpartition(".")[2]], zorder=2, **style))
        axes.plot(*zip(start, end, strict=True), "o", color="0.2", markersize=2.5, zorder=3)
    nodes = edges[edges.layer <= layers].drop_duplicates(["unit", "position"])
    for (position, y), own in nodes.groupby(["position", list(map(height, nodes.unit, nodes.layer))]):
        axes.annotate(" ".join(own.unit), (position, y), (-4, 2), textcoords="offset points", fontsize=6, ha="right")
    axes.set_xticks(range(len(tokens)), map(printable, tokens), rotation=90, fontsize=6.5)
    for position in edges.sender_position[edges.sender_layer == 0].unique():
        axes.get_xticklabels()[int(position)].set(fontweight="bold", color="#b2182b")
    axes.yaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.yaxis.set_major_formatter(lambda y, _: "logits" if y == layers + 1 else f"{y:.0f}")
    axes.set(xlim=(-2, len(tokens) + 1), ylim=(-0.3, layers + 1.3), ylabel="Layer (0 is the embedding)")
