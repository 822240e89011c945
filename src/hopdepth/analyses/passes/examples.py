"""Everything about one pair: its whole patching grid, lens grid and attention."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from hopdepth.engine.model import Model, analysing
from hopdepth.engine.run import run
from hopdepth.engine.sites import EVERY, WEIGHTS, Read
from hopdepth.patching.contrasts import NoFlip
from hopdepth.patching.flips import find_flips
from hopdepth.patching.recovery import patch
from hopdepth.prompts.joining import encode_prompts
from hopdepth.prompts.tokens import Tokens, token_texts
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
        grids.append(grid.assign(source=side, **grid.attrs, **about | {"replaced": replaced[1 - own]}))
        lenses.append(lens_grid(model, prompts[own], candidates).assign(prompt=side, **about))
        attention.append(attention_to(model, prompts[own], replaced[own], candidates).assign(prompt=side, **about))
    return [pd.concat(tables, ignore_index=True) for tables in (grids, lenses, attention)]


@analysing
def lens_grid(model: Model, prompt: str, candidates: Sequence[str] = ()) -> pd.DataFrame:
    """The top token and its probability at every layer and position of one prompt."""
    (tokens,), layers = encode_prompts(model, [prompt], candidates), range(model.layers + 1)
    states = torch.cat(run(model, [tokens], [Read(layer, positions=EVERY) for layer in layers]))
    tops = [model.require_finite(model.logits(some)).softmax(-1).max(-1) for some in states.split(model.most_read_out)]
    probability, top = (torch.cat(parts).tolist() for parts in zip(*tops, strict=True))
    return _by_token(model, tokens, layers).assign(top_token=token_texts(model, top), top_probability=probability)


@analysing
def attention_to(model: Model, prompt: str, key_position: int, candidates: Sequence[str] = ()) -> pd.DataFrame:
    """Mean weight over heads from each query token to one key. It is missing for a block without attention."""
    (tokens,), layers = encode_prompts(model, [prompt], candidates), range(1, model.layers + 1)
    reads = [Read(layer, WEIGHTS, EVERY, then=lambda weights: weights[:, [key_position]]) for layer in layers]
    return _by_token(model, tokens, layers).assign(attention=torch.cat(run(model, [tokens], reads))[:, 0].tolist())


def _by_token(model: Model, tokens: Tokens, layers: range) -> pd.DataFrame:
    layer, position = np.indices((len(layers), len(tokens))).reshape(2, -1)
    return pd.DataFrame(
        {"layer": layer + layers.start, "position": position, "token": token_texts(model, tokens) * len(layers)}
    )
