"""Finding the pairs whose top token changes, which are the only ones that can be patched."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from hopdepth.engine.chunks import in_chunks
from hopdepth.engine.kernels import fast_kernels
from hopdepth.engine.model import Model
from hopdepth.engine.pack import pack_prompts
from hopdepth.engine.states import final_states
from hopdepth.engine.tokens import Tokens, encode_prompts, replaced_position
from hopdepth.tasks.records import Pair

_FEWEST_IN_A_ROUND = 4


@dataclass(frozen=True)
class EncodedPair:
    pair: Pair
    original: Tokens
    counterfactual: Tokens
    replaced: int | None  # None if the replacement is not one token for one token


@dataclass
class Search:
    """The candidates for one hop count and link, and what became of them."""

    candidates: list[EncodedPair] = field(default_factory=list)
    flipped: list[EncodedPair] = field(default_factory=list)
    examined: int = 0
    skipped: int = 0

    def next_round(self, wanted: int) -> list[EncodedPair]:
        """As many candidates as the flip rate so far says are still needed, but at most double those seen."""
        missing = wanted - len(self.flipped)
        if not missing:
            return []
        expected = missing * (self.examined + 1) // (len(self.flipped) + 1)
        start = self.examined + self.skipped
        return self.candidates[start : start + max(_FEWEST_IN_A_ROUND, min(expected, max(missing, start)))]


def find_flips(model: Model, pairs: Sequence[Pair], wanted: int) -> dict[tuple[int, int], Search]:
    """For each (hops, link), the first `wanted` pairs that flip. The counts stop at the last one kept."""
    texts = [text for pair in pairs for text in (pair.original, pair.counterfactual)]
    tokens = encode_prompts(model, texts, pairs[0].candidates)
    searches: dict[tuple[int, int], Search] = defaultdict(Search)
    for pair, first, second in zip(pairs, tokens[::2], tokens[1::2], strict=True):
        encoded = EncodedPair(pair, first, second, replaced_position(first, second))
        searches[pair.hops, pair.link].candidates.append(encoded)

    top: dict[tuple[int, ...], int] = {}
    while batch := [(search, one) for search in searches.values() for one in search.next_round(wanted)]:
        usable = [one for _, one in batch if one.replaced is not None]
        prompts = {tuple(side) for one in usable for side in (one.original, one.counterfactual)}
        top |= _top_tokens(model, sorted(prompts - top.keys()))
        for search, one in batch:
            if len(search.flipped) == wanted:
                continue
            if one.replaced is None:
                search.skipped += 1
                continue
            search.examined += 1
            if top[tuple(one.original)] != top[tuple(one.counterfactual)]:
                search.flipped.append(one)
    return dict(sorted(searches.items()))


@torch.no_grad()
def _top_tokens(model: Model, prompts: list[tuple[int, ...]]) -> dict[tuple[int, ...], int]:
    """The prompts come sorted, so that those with a common prefix land in one chunk and share it."""

    def work(chunk: slice) -> list[int]:
        logits = model.logits(final_states(model, pack_prompts(prompts[chunk])))
        return model.require_finite(logits).argmax(-1).tolist()

    with fast_kernels(model.network):
        chunks = in_chunks(model, np.fromiter(map(len, prompts), int), work)
    return dict(zip(prompts, (token for chunk in chunks for token in chunk), strict=True))
