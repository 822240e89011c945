"""Everything about one pair: its whole patching grid, lens grid and attention."""

from collections.abc import Sequence

import pandas as pd

from hopdepth.analyses.passes.attention import attention_to
from hopdepth.analyses.passes.lens import lens_grid
from hopdepth.engine.model import Model
from hopdepth.patching.flips import find_flips
from hopdepth.patching.recovery import NoFlip, patch
from hopdepth.tasks.records import Pair


def example_tables(model: Model, pairs: Sequence[Pair], *, engine: str = "fast") -> list[pd.DataFrame]:
    """Patching grid, lens grid and attention for one of `pairs`, which share a hop count.

    The example is the first pair that flips at the middle link, or failing that at the nearest link. With no
    such pair, each table has one row that holds just the hop count.
    """
    hops = pairs[0].hops
    for link in sorted({pair.link for pair in pairs}, key=lambda link: abs(2 * link - hops - 1)):
        for pair, encoded in find_flips(model, [pair for pair in pairs if pair.link == link], 1)[hops, link].flipped:
            try:
                return _tables(model, pair, encoded.alignment.replaced, engine)
            except NoFlip:  # two tokens so nearly tied that rounding chose between them
                continue
    return [pd.DataFrame({"hops": [hops]})] * 3


def _tables(model: Model, pair: Pair, replaced: tuple[int, int], engine: str) -> list[pd.DataFrame]:
    prompts, answers = (pair.original, pair.counterfactual), pair.details.get("answers")
    candidates, grids, lenses, attention = answers or pair.candidates, [], [], []
    for own, side in enumerate(("original", "counterfactual")):
        about = {"hops": pair.hops, "pair_id": pair.id, "link": pair.link, "replaced": replaced[own]}
        named = answers and (answers[own], answers[1 - own])
        grid = patch(model, prompts[own], prompts[1 - own], engine=engine, candidates=candidates, answers=named)
        grids.append(grid.assign(source=side, **about | {"replaced": replaced[1 - own]}))
        lenses.append(lens_grid(model, prompts[own], candidates).assign(prompt=side, **about))
        attention.append(attention_to(model, prompts[own], replaced[own], candidates).assign(prompt=side, **about))
    return [pd.concat(tables, ignore_index=True) for tables in (grids, lenses, attention)]
