"""Attention paid to one token."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hopdepth.engine.model import Model, analysing
from hopdepth.engine.plain import attention_implementation
from hopdepth.engine.structure import attention_parts
from hopdepth.prompts.tokens import encode_prompts, token_texts


@analysing
def attention_to(model: Model, prompt: str, key_position: int, candidates: Sequence[str] = ()) -> pd.DataFrame:
    """Mean weight over heads from each query token to one key. Layer l is the block that gives state l.

    The weight is missing for a block that has none, such as a convolutional or recurrent one.
    """
    (tokens,) = encode_prompts(model, [prompt], candidates)
    weights = torch.full((model.layers, len(tokens)), torch.nan)

    def keep(block: int, _: object, __: object, output: Any) -> None:
        for found in output[1:] if isinstance(output, tuple) else ():
            if isinstance(found, Tensor) and found.ndim == 4 and found.shape[2:] == (len(tokens), len(tokens)):
                weights[block] = model.require_finite(found[0, :, :, key_position].float().mean(0))

    with ExitStack() as stack:
        stack.enter_context(attention_implementation(model, "eager"))  # the others give no weights, and no error
        # The model's own list of weights leaves out the blocks without any, and so loses their places.
        for number, block in enumerate(model.blocks):
            for part in attention_parts(block):
                stack.enter_context(part.register_forward_hook(partial(keep, number)))
        model.network.base_model(torch.tensor([tokens], device=model.device), output_attentions=True, use_cache=False)
    return pd.DataFrame(
        {
            "layer": np.repeat(np.arange(1, model.layers + 1), len(tokens)),
            "position": np.tile(np.arange(len(tokens)), model.layers),
            "token": token_texts(model, tokens) * model.layers,
            "attention": weights.flatten().tolist(),
        }
    )
