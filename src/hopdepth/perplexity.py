"""Perplexity on running text."""

import math
from collections.abc import Iterator

import torch
from torch.nn.functional import cross_entropy

from hopdepth.architecture import Model
from hopdepth.engine.kernels import fast_kernels
from hopdepth.errors import HopdepthError
from hopdepth.progress import Progress
from hopdepth.tokens import Tokens, encode_texts

__all__ = ["text_perplexity"]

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


@torch.no_grad()
def window_loss(model: Model, tokens: Tokens, span: Window) -> float:
    """The summed loss of a window's scored tokens, in nats."""
    start, scored, end = span
    ids = torch.tensor([tokens[start:end]], device=model.device)
    count = end - scored
    with fast_kernels(model.network):
        logits = model.network(ids, use_cache=False, logits_to_keep=count + 1).logits[0, -count - 1 : -1]
    losses = cross_entropy(logits.float(), ids[0, -count:], reduction="none")
    return float(model.require_finite(losses).double().sum())
