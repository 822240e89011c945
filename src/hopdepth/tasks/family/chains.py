"""Chains of relations in the `clutrr` style, and which of them are held out for testing."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from hopdepth.tasks.family.relations import FAMILY_ANSWERS, WORDS
from hopdepth.tasks.family.tree import Edge, Family, family

TEST_SHARE = 0.2
FIRST_HELD_OUT_HOPS = 3  # two hops have too few patterns to spare any
LONGEST_WITH_FOUR_CHILDREN = 10


@dataclass(frozen=True)
class Chain:
    """`people[i + 1]` is `people[i]`'s `words[i]`, and the last person is the first one's `answer`."""

    people: tuple[int, ...]
    genders: tuple[int, ...]
    words: tuple[str, ...]
    answer: str


def chains(hops: int, rng: random.Random, *, seed: int, split: str) -> Iterator[Chain]:
    """An endless supply, one family after another, of chains whose patterns belong to `split`."""
    tree = family(4 if hops <= LONGEST_WITH_FOUR_CHILDREN else 6)
    while True:
        yield from (chain for chain in _one_family(tree, hops, rng) if belongs_to(chain.words, split, seed))


def belongs_to(words: tuple[str, ...], split: str, seed: int) -> bool:
    return len(words) < FIRST_HELD_OUT_HOPS or is_test_pattern(words, seed) == (split == "test")


def is_test_pattern(words: tuple[str, ...], seed: int) -> bool:
    hashed = hashlib.sha256(f"{seed}:{'-'.join(words)}".encode()).digest()
    return int.from_bytes(hashed[:8]) < TEST_SHARE * 2**64


def _one_family(tree: Family, hops: int, rng: random.Random) -> list[Chain]:
    """One chain for each gendered pattern that turns up in a family, in random order."""
    genders = tree.draw_genders(rng)
    by_pattern = defaultdict(list)
    for target, relation in tree.relation.items():
        answer = WORDS[relation][genders[target[1]]]
        if answer in FAMILY_ANSWERS and (edges := _expand(tree, target, hops, rng)):
            people = (target[0], *(second for _, second in edges))
            words = tuple(WORDS[tree.relation[edge]][genders[edge[1]]] for edge in edges)
            by_pattern[words].append(Chain(people, tuple(genders[p] for p in people), words, answer))
    batch = [rng.choice(alike) for alike in by_pattern.values()]
    rng.shuffle(batch)
    return batch


def _expand(tree: Family, target: Edge, hops: int, rng: random.Random) -> list[Edge] | None:
    edges = [target]
    tried: set[Edge] = set()
    while len(edges) < hops:
        untried = [index for index, edge in enumerate(edges) if edge not in tried]
        if not untried:
            return None
        index = rng.choice(untried)
        first, last = edge = edges[index]
        tried.add(edge)
        if tree.splits[edge]:
            middle = rng.choice(tree.splits[edge])
            if tried.isdisjoint([(first, middle), (middle, first), (middle, last), (last, middle)]):
                edges[index : index + 1] = [(first, middle), (middle, last)]
    return edges
