"""Taking gradients at heads' queries, keys and values back to the residual stream, each head's by itself."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from hopdepth.engine.intercepting import intercepted
from hopdepth.engine.model import Model
from hopdepth.engine.pack import pack_prompts
from hopdepth.engine.packed import embed, for_rows
from hopdepth.prompts.tokens import Tokens


class _Stop(Exception):
    pass


class Puller:
    """For the tokens of one prompt from `start` on."""

    def __init__(self, model: Model, tokens: Tokens, start: int) -> None:
        places = np.arange(start, len(tokens))
        self.model = model
        self.calls = [for_rows(call, places, len(tokens)) for call in embed(model, pack_prompts([tokens]))[1]]

    def __call__(self, layer: int, states: Tensor, gradients: Sequence[Tensor]) -> Tensor:
        """From [token, head, width] for each of the three to [receiver, token, width], the queries first."""
        asked: list[Tensor] = []

        def stop(*arguments: Tensor) -> Sequence[Tensor]:
            asked.extend(arguments[:3])
            raise _Stop

        (args, kwargs), leaf = self.calls[layer - 1], states.detach()[None].requires_grad_()
        with torch.enable_grad(), intercepted(self.model.config, stop), suppress(_Stop):
            self.model.blocks[layer - 1](leaf, *args, **kwargs)
        counts = [one.shape[1] for one in gradients]
        own = torch.eye(sum(counts), device=states.device).split(counts, dim=1)
        each = [
            mine.to(part)[:, None, :, None, None] * one.to(part).transpose(0, 1)
            for mine, one, part in zip(own, gradients, asked, strict=True)
        ]
        # Keys that an earlier layer made do not depend on this one's input.
        live = [(part, one) for part, one in zip(asked, each, strict=True) if part.requires_grad]
        return torch.autograd.grad([part for part, _ in live], leaf, [one for _, one in live], is_grads_batched=True)[
            0
        ][:, 0]
