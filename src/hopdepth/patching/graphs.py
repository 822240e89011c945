"""Paths through a route. Its edges are in an order in which a node's inputs come before its outputs."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

import numpy as np

Edges = Sequence[tuple[Hashable, Hashable]]


def strengths(edges: Edges, weights: np.ndarray, starts: Collection[Hashable], end: Hashable) -> np.ndarray:
    """For each edge, the weakest link of the strongest path through it from a start to the end."""
    reached = defaultdict(lambda: -np.inf, dict.fromkeys(starts, np.inf))
    leading = defaultdict(lambda: -np.inf, {end: np.inf})
    weighted = list(zip(edges, weights, strict=True))
    for (sender, node), weight in weighted:
        reached[node] = max(reached[node], min(reached[sender], weight))
    for (sender, node), weight in reversed(weighted):
        leading[sender] = max(leading[sender], min(leading[node], weight))
    return np.array([min(reached[sender], weight, leading[node]) for (sender, node), weight in weighted])


def longest_chain(edges: Edges, lengths: Sequence[int], weights: np.ndarray) -> list[int]:
    """The numbers of its edges, up to the last edge's node. Of equally long ones, that with the strongest weak link."""
    best: dict[Hashable, tuple[int, float, list[int]]] = {}
    for number, (sender, node) in enumerate(edges):
        length, weakest, chain = best.get(sender, (0, np.inf, []))
        longer = (length + lengths[number], min(weakest, weights[number]), [*chain, number])
        best[node] = max(best.get(node, longer), longer)
    return best[edges[-1][1]][2]
