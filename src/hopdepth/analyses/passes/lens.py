"""The logit lens, and the residual-stream measures that come from the same pass."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hopdepth.analyses.passes import residual
from hopdepth.engine.chunks import in_chunks
from hopdepth.engine.kernels import fast_kernels
from hopdepth.engine.model import Model
from hopdepth.engine.pack import pack_prompts
from hopdepth.engine.plain import states_and_logits
from hopdepth.engine.states import final_token_states, layer_states
from hopdepth.engine.tokens import Tokens, encode_prompts, encode_stories, token_texts
from hopdepth.errors import listed
from hopdepth.tasks.records import Story

_COLUMNS = ("p_family", "p_answer", "answer_loss", "correct", "constrained_correct", "entropy", "top_token")


def logit_lens(model: Model, stories: Sequence[Story]) -> pd.DataFrame:
    """What the final token predicts at each layer from 0 to L: a row for each story and layer."""
    return _sweep(model, listed("stories", stories), with_residual=False)


def lens_and_residual(model: Model, stories: Sequence[Story]) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = _sweep(model, stories, with_residual=True)
    measures = table.loc[table.layer > 0, ["story_id", "hops", "layer", *residual.COLUMNS]]
    return table.drop(columns=list(residual.COLUMNS)), measures.reset_index(drop=True)


@torch.no_grad()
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


@torch.no_grad()
def _sweep(model: Model, stories: Sequence[Story], with_residual: bool) -> pd.DataFrame:
    prompts, token_of = encode_stories(model, stories)
    candidates = torch.tensor(list(token_of.values()), device=model.device)
    lengths = np.fromiter(map(len, prompts), int)
    order = np.argsort(lengths, kind="stable")
    answers = torch.tensor([token_of[stories[index].answer] for index in order], device=model.device)

    def work(chunk: slice) -> Tensor:
        chosen = [prompts[index] for index in order[chunk]]
        return _measure(model, chosen, answers[chunk], candidates, with_residual).cpu()

    # Reading a prompt out takes three tensors as wide as the vocabulary, worth this many rows of a block.
    readout_rows = model.head.weight.shape[0] / model.head.weight.shape[1] / 8
    with fast_kernels(model.network):
        values = torch.cat(in_chunks(model, lengths[order] + readout_rows, work))[np.argsort(order)]
    model.require_finite(values[..., : len(_COLUMNS)])

    depth = model.layers + 1
    columns = [*_COLUMNS, *residual.COLUMNS] if with_residual else _COLUMNS
    table = pd.DataFrame(values.flatten(0, 1).double().numpy(), columns=columns)
    table["top_token"] = token_texts(model, table.top_token.astype(int).tolist())
    table.insert(0, "story_id", np.repeat([story.id for story in stories], depth))
    table.insert(1, "hops", np.repeat([story.hops for story in stories], depth))
    table.insert(2, "layer", np.tile(np.arange(depth), len(stories)))
    return table.astype({"correct": bool, "constrained_correct": bool})


def _measure(model: Model, prompts: list[Tokens], answers: Tensor, candidates: Tensor, with_residual: bool) -> Tensor:
    """[prompt, layer, column]"""
    pack = pack_prompts(prompts)
    if not with_residual:
        layers = [_read_out(model.logits(states), answers, candidates) for states in final_token_states(model, pack)]
        return torch.stack(layers, dim=1)
    final = torch.as_tensor(pack.final_rows, device=model.device)
    block_measures = residual.ResidualMeasures(pack, model.device)
    layers, before = [], None
    for states in layer_states(model, pack):
        values = _read_out(model.logits(states[final]), answers, candidates)
        layers.append(torch.cat([values, block_measures(states if before is None else before, states)], dim=1))
        before = states
    return torch.stack(layers, dim=1)


def _read_out(logits: Tensor, answers: Tensor, candidates: Tensor) -> Tensor:
    log_p = logits.log_softmax(-1)
    top, log_p_answer = logits.argmax(-1), log_p.gather(1, answers[:, None])[:, 0]
    columns = (
        log_p[:, candidates].exp().sum(-1),
        log_p_answer.exp(),
        -log_p_answer,
        top == answers,
        candidates[logits[:, candidates].argmax(-1)] == answers,
        -log_p.exp().mul_(log_p).sum(-1),
        top,  # exact in fp32 for any vocabulary under 16 million
    )
    return torch.stack([column.float() for column in columns], dim=1)
