"""The states of unpatched prompts, from the fast engine where it applies and from plain passes elsewhere."""

from collections.abc import Iterator

import torch
from torch import Tensor

from hopdepth.engine.model import Model
from hopdepth.engine.pack import Pack
from hopdepth.engine.packed import PackedPass
from hopdepth.engine.plain import states_and_logits


def layer_states(model: Model, pack: Pack) -> Iterator[Tensor]:
    """Every row's state at layer 0, 1, … L."""
    if model.packs(pack.length.max()):
        return PackedPass(model, pack).layer_states()
    states = None
    for rows, length in zip(pack.rows, pack.length, strict=True):
        own = rows[:length]
        found = states_and_logits(model, pack.tokens[own].tolist())[0]
        if states is None:
            states = found.new_empty(len(found), len(pack.tokens), found.shape[2])
        states[:, torch.as_tensor(own)] = found
    assert states is not None
    return iter(states)


def final_token_states(model: Model, pack: Pack) -> Iterator[Tensor]:
    """Each prompt's state at its final token and layer 0, 1, … L."""
    if model.packs(pack.length.max()):
        return PackedPass(model, pack).final_token_states()
    return (states[torch.as_tensor(pack.final_rows)] for states in layer_states(model, pack))


def final_states(model: Model, pack: Pack) -> Tensor:
    """Each prompt's state at its final token and the last layer."""
    if model.packs(pack.length.max()):
        return PackedPass(model, pack).final_states()
    *_, last = final_token_states(model, pack)
    return last
