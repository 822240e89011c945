"""Finding the pairs whose top token changes, which are the only ones that can be patched."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from hopdepth.engine.model import Model, analysing
from hopdepth.engine.run import run
from hopdepth.engine.sites import Read
from hopdepth.patching.pairs import EncodedPair, encode_records
from hopdepth.tasks.records import Pair

_FEWEST_IN_A_ROUND = 4
_Query = tuple[tuple[int, ...], tuple[int, int]]  # a prompt, and the two tokens to choose from if they are named


@dataclass
class Search:
    """The candidates for one hop count and link, and what became of them."""

    candidates: list[tuple[Pair, EncodedPair | str]] = field(default_factory=list)
    flipped: list[tuple[Pair, EncodedPair]] = field(default_factory=list)
    examined: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason

    def next_round(self, wanted: int) -> list[tuple[Pair, EncodedPair | str]]:
        """As many candidates as the flip rate so far says are still needed, but at most double those seen."""
        missing = wanted - len(self.flipped)
        if not missing:
            return []
        expected = missing * (self.examined + 1) // (len(self.flipped) + 1)
        start = self.examined + self.skipped.total()
        return self.candidates[start : start + max(_FEWEST_IN_A_ROUND, min(expected, max(missing, start)))]


def find_flips(model: Model, pairs: Sequence[Pair], wanted: int) -> dict[tuple[float, int], Search]:
    """For each (hops, link), the first `wanted` pairs that flip. The counts stop at the last one kept.

    A pair whose answers are named flips if each prompt has its own ahead of the other.
    """
    searches: dict[tuple[float, int], Search] = defaultdict(Search)
    for pair, encoded in zip(pairs, encode_records(model, pairs), strict=True):
        searches[pair.hops, pair.link].candidates.append((pair, encoded))

    top: dict[_Query, int] = {}
    while batch := [(search, *one) for search in searches.values() for one in search.next_round(wanted)]:
        usable = [one for *_, one in batch if isinstance(one, EncodedPair)]
        queries = {(tuple(side), one.answers) for one in usable for side in one.prompts}
        top |= _top_tokens(model, sorted(queries - top.keys()))
        for search, pair, one in batch:
            if len(search.flipped) == wanted:
                continue
            if isinstance(one, str):
                search.skipped[one] += 1
                continue
            search.examined += 1
            first, second = (top[tuple(side), one.answers] for side in one.prompts)
            if first != second and one.answers[0] in (-1, first):
                search.flipped.append((pair, one))
    return dict(sorted(searches.items()))


@analysing
def _top_tokens(model: Model, queries: list[_Query]) -> dict[_Query, int]:
    if not queries:
        return {}
    (states,) = run(model, [list(prompt) for prompt, _ in queries], [Read(model.layers)])
    answers, found = torch.tensor([named for _, named in queries], device=model.device), []
    for some, named in zip(states.split(model.most_read_out), answers.split(model.most_read_out), strict=True):
        logits = model.require_finite(model.logits(some))
        ahead = named.gather(1, logits.gather(1, named.clamp(min=0)).argmax(-1, keepdim=True))[:, 0]
        found += ahead.where(ahead >= 0, logits.argmax(-1)).tolist()
    return dict(zip(queries, found, strict=True))
