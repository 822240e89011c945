"""Perplexity on running text."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hopdepth.architecture import Model
from hopdepth.engine.kernels import fast_kernels
from hopdepth.engine.plain import block_state
from hopdepth.errors import HopdepthError
from hopdepth.progress import Progress
from hopdepth.tokens import Tokens, encode_texts

__all__ = ["text_perplexity"]

_LOGIT_ROWS = 512
Window = tuple[int, int, int]  # start, first scored token, end


def text_perplexity(model: Model, text: str, *, window: int, stride: int) -> float:
    """exp of the mean loss over every token but the first, each scored once, by a sliding window."""
    (tokens,) = encode_texts(model, [text])
    spans = list(windows(model, len(tokens), window, stride))
    progress, total = Progress(len(spans), "windows"), 0.0
    for span in spans:
        total += window_loss(model, tokens, span)
        progress.advance()
    return math.exp(total / (len(tokens) - 1))


def windows(model: Model, length: int, window: int, stride: int) -> Iterator[Window]:
    if not 2 <= window <= model.context:
        raise HopdepthError(f"window must be from 2 to {model.context} for {model.name}, not {window}.")
    if not 1 <= stride <= window:
        raise HopdepthError(f"stride must be from 1 to the window, {window}, not {stride}.")
    if length < 2:
        raise HopdepthError(f"Perplexity needs a text of at least 2 tokens; this one has {length}.")
    start, scored = 0, 1
    while scored < length:
        end = min(start + window, length)
        yield start, scored, end
        # Windows overlap by a token at least, or the first of each would have nothing to be predicted from.
        start, scored = min(start + stride, end - 1), end


def split_windows(spans: Sequence[Window], cut: int) -> tuple[list[Window], list[Window]]:
    """Those that score the first `cut` tokens, and those that score the rest. Each token keeps its context."""
    return (
        [(start, scored, min(end, cut)) for start, scored, end in spans if scored < cut],
        [(start, max(scored, cut), end) for start, scored, end in spans if end > cut],
    )


@torch.no_grad()
def window_loss(model: Model, tokens: Tokens, span: Window) -> float:
    """The summed loss of a window's scored tokens, in nats."""
    start, scored, end = span
    ids = torch.tensor([tokens[start:end]], device=model.device)
    last: list[Tensor] = []
    with (
        fast_kernels(model.network),
        model.blocks[-1].register_forward_hook(lambda _, __, output: last.append(block_state(output))),
    ):
        model.network.base_model(ids, use_cache=False)
        states, targets = last[0][0, scored - start - 1 : -1], ids[0, scored - start :]
        # A long window's logits would take more memory than the model.
        pieces = zip(states.split(_LOGIT_ROWS), targets.split(_LOGIT_ROWS), strict=True)
        losses = torch.cat([cross_entropy(model.logits(piece), ids, reduction="none") for piece, ids in pieces])
    return float(model.require_finite(losses).double().sum())
