"""The logit lens, and the residual-stream measures that come from the same pass."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hopdepth.analyses.passes import residual
from hopdepth.engine.chunks import by_stories
from hopdepth.engine.kernels import fast_kernels
from hopdepth.engine.model import Model, analysing
from hopdepth.engine.pack import pack_prompts
from hopdepth.engine.plain import states_and_logits
from hopdepth.engine.scores import Scores
from hopdepth.engine.states import final_token_states, layer_states
from hopdepth.errors import HopdepthError, listed
from hopdepth.prompts.answers import Scoring, encode_stories
from hopdepth.prompts.tokens import encode_prompts, token_texts
from hopdepth.tasks.records import Story

Reading = Callable[[Model, Tensor, int], Tensor]  # from the model, states [row, width] and their layer to logits
_COLUMNS = ("p_family", "p_answer", "answer_loss", "correct", "constrained_correct", "entropy", "top_token")


def logit_lens(model: Model, stories: Sequence[Story], *, readout: Reading | None = None) -> pd.DataFrame:
    """What the final token predicts at each layer from 0 to L: a row for each story and layer.

    `readout`, such as a tuned lens, takes the place of the model's own norm and head below layer L.
    """
    return _sweep(model, listed("stories", stories), readout, with_residual=False)


def lens_and_residual(model: Model, stories: Sequence[Story]) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = _sweep(model, stories, None, with_residual=True)
    measures = table.loc[table.layer > 0, ["story_id", "hops", "layer", *residual.COLUMNS]]
    return table.drop(columns=list(residual.COLUMNS)), measures.reset_index(drop=True)


@analysing
def lens_grid(model: Model, prompt: str, candidates: Sequence[str] = ()) -> pd.DataFrame:
    """The top token and its probability at every layer and position of one prompt."""
    (tokens,) = encode_prompts(model, [prompt], candidates)
    tables = []
    with fast_kernels(model.network):
        for layer, states in enumerate(states_and_logits(model, tokens)[0]):
            top = model.require_finite(model.logits(states)).softmax(-1).max(-1)
            columns = {
                "layer": layer,
                "position": range(len(tokens)),
                "token": token_texts(model, tokens),
                "top_token": token_texts(model, top.indices.tolist()),
                "top_probability": top.values.tolist(),
            }
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


@analysing
def _sweep(model: Model, stories: Sequence[Story], readout: Reading | None, with_residual: bool) -> pd.DataFrame:
    def work(scoring: Scoring, _: object) -> Tensor:
        pack, scores = pack_prompts(scoring.rows), Scores(scoring, model.device)
        if not with_residual:
            found = enumerate(final_token_states(model, pack))
            return torch.stack([read_out(model, states, layer, scores, readout) for layer, states in found], dim=1)
        final = torch.as_tensor(pack.final_rows, device=model.device)
        block_measures = residual.ResidualMeasures(pack, model.device)
        layers, before = [], None
        for layer, states in enumerate(layer_states(model, pack)):
            measures = block_measures(states if before is None else before, states)[scores.first]
            layers.append(torch.cat([read_out(model, states[final], layer, scores, readout), measures], dim=1))
            before = states
        return torch.stack(layers, dim=1)

    with fast_kernels(model.network):
        values = by_stories(model, encode_stories(model, stories), work)
    return lens_table(model, stories, values, *(residual.COLUMNS if with_residual else ()))


def read_out(model: Model, states: Tensor, layer: int, scores: Scores, readout: Reading | None = None) -> Tensor:
    """[story, column]"""
    logits = readout(model, states, layer) if readout and layer < model.layers else model.logits(states)
    if logits.shape != (len(states), model.readout.vocabulary):
        raise HopdepthError(f"A readout must give a row of logits for each state, not the shape {list(logits.shape)}.")
    log_p = logits.log_softmax(-1)
    log_p_answer, at_first = (
        scores.log_probability(log_p),
        log_p if len(log_p) == len(scores.first) else log_p[scores.first],
    )
    columns = (
        scores.among_choices(log_p).exp().sum(-1)[scores.first],
        log_p_answer.exp(),
        -log_p_answer,
        scores.on_top(logits),
        scores.top_candidate(logits),
        -at_first.exp().mul_(at_first).sum(-1),
        logits.argmax(-1)[scores.first],  # exact in fp32 for any vocabulary under 16 million
    )
    return torch.stack([column.float() for column in columns], dim=1)


def lens_table(model: Model, stories: Sequence[Story], values: Tensor, *further: str) -> pd.DataFrame:
    """`values` are [story, layer, column]."""
    model.require_finite(values[..., : len(_COLUMNS)])
    table = pd.DataFrame(values.flatten(0, 1).double().numpy(), columns=[*_COLUMNS, *further])
    table["top_token"] = token_texts(model, table.top_token.astype(int).tolist())
    return by_layer(model, stories).join(table.astype({"correct": bool, "constrained_correct": bool}))


def by_layer(model: Model, stories: Sequence[Story]) -> pd.DataFrame:
    depth = model.layers + 1
    about: dict[str, list[Any]] = {
        "story_id": [story.id for story in stories],
        "hops": [story.hops for story in stories],
    }
    table = pd.DataFrame({name: np.repeat(values, depth) for name, values in about.items()})
    return table.assign(layer=np.tile(np.arange(depth), len(stories)))
