"""The picture that `hopdepth explain` draws."""

import pandas as pd
from matplotlib.figure import Figure

from hopdepth.plots import heat
from hopdepth.plots.data import Spec
from hopdepth.plots.kinds import lens_grid
from hopdepth.plots.page import page


def draw(model: str, lens: pd.DataFrame, grid: pd.DataFrame | None, replaced: tuple[int, int] | None) -> Figure:
    lens = heat.with_printable_tokens(lens).assign(replaced=replaced and replaced[0])
    tokens, layers = heat.extent(lens)
    heights = [0.125 * tokens + 0.8, *([3.0] if grid is not None else [])]
    caption = "Each cell of the lens holds the most likely next token."
    if grid is not None:
        caption += " In the grid, the first prompt's state is patched into the second's run; at 1 that predicts alike."
    spec = Spec("explanation", model)
    figure = page(spec, caption, max(0.56 * layers, 0.1 * tokens) + 1.8, sum(heights))
    top, *bottom = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    lens_grid.draw_panel(top, lens)
    top.set_title("Logit lens")
    heat.colour_bar(figure, "Probability of the top token", lens_grid.COLOURS, top=1, beside=[top])
    if grid is not None:
        grid = heat.with_printable_tokens(grid).assign(replaced=replaced and replaced[1])
        heat.layers_by_tokens(bottom[0], grid, "recovery", **heat.recovery_scale(grid))
        bottom[0].set_title(f'Patching: from "{grid.target_top.iloc[0]}" back to "{grid.source_top.iloc[0]}"')
        heat.colour_bar(figure, "Recovery", extend="max", beside=bottom, **heat.recovery_scale(grid))
    return figure
