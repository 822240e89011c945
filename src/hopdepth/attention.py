"""Attention paid to one token."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from hopdepth.architecture import Model
from hopdepth.engine.plain import attention_implementation
from hopdepth.errors import HopdepthError
from hopdepth.tokens import encode_prompts, token_texts


@torch.no_grad()
def attention_to(model: Model, prompt: str, key_position: int, candidates: Sequence[str] = ()) -> pd.DataFrame:
    """Mean weight over heads from each query token to one key. Layer l is the block that gives state l."""
    (tokens,) = encode_prompts(model, [prompt], candidates)
    with attention_implementation(model, "eager"):  # the others return no weights, and no error
        output = model.network.base_model(
            torch.tensor([tokens], device=model.device), output_attentions=True, use_cache=False
        )
    if len(output.attentions or ()) != model.layers:
        raise HopdepthError(f"{model.name} does not return attention weights for every block.")
    weights = torch.stack([block[0, :, :, key_position].float().mean(0) for block in output.attentions])
    return pd.DataFrame(
        {
            "layer": np.repeat(np.arange(1, model.layers + 1), len(tokens)),
            "position": np.tile(np.arange(len(tokens)), model.layers),
            "token": token_texts(model, tokens) * model.layers,
            "attention": model.require_finite(weights).flatten().tolist(),
        }
    )
