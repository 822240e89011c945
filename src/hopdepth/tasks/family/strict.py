"""Chains of different people, whose label follows from the text by blood.

A relation is split in two until there are enough links, as in the `clutrr` style. But only sound rules are used,
the person in the middle is always new, and the family grows to supply them.
"""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterator

from hopdepth.tasks.family.chains import Chain, belongs_to
from hopdepth.tasks.family.relations import FEMALE, INVERSE, MALE, WORDS

ANSWER_TYPES = ("parent", "child", "sibling", "grandparent", "grandchild", "uncle", "nephew")
# Each holds in every family, so long as the three people are different.
SOUND_SPLITS = {
    "parent": [("sibling", "parent"), ("parent", "spouse")],
    "child": [("child", "sibling"), ("spouse", "child")],
    "spouse": [("child", "parent")],
    "sibling": [("sibling", "sibling"), ("parent", "child")],
    "grandparent": [("parent", "parent"), ("sibling", "grandparent"), ("grandparent", "spouse"), ("uncle", "parent")],
    "grandchild": [("child", "child"), ("grandchild", "sibling"), ("spouse", "grandchild"), ("child", "nephew")],
    "uncle": [("parent", "sibling"), ("sibling", "uncle")],
    "nephew": [("sibling", "child"), ("nephew", "sibling")],
}
_STEPS = {
    "grandparent": ("parent", "parent"),
    "grandchild": ("child", "child"),
    "uncle": ("parent", "sibling"),
    "nephew": ("sibling", "child"),
}
_MOST_TRIES = 300


def strict_chains(hops: int, rng: random.Random, *, seed: int, split: str) -> Iterator[Chain]:
    """An endless supply. Each 7 in a row have the 7 types of answer, and each 14 the 14 words."""
    while True:
        genders = {relation: rng.randrange(2) for relation in ANSWER_TYPES}
        for flipped in (0, 1):
            for relation in rng.sample(ANSWER_TYPES, len(ANSWER_TYPES)):
                # A short chain's few patterns may all belong to the other split. Balance then comes first.
                for _ in range(_MOST_TRIES):
                    chain = strict_chain(hops, relation, genders[relation] ^ flipped, rng)
                    if belongs_to(chain.words, split, seed):
                        break
                yield chain


def strict_chain(hops: int, relation: str, gender: int, rng: random.Random) -> Chain:
    while True:
        family = _GrowingFamily(rng)
        last = rng.choice(family.relatives(family.chain[0], relation))
        if family.gender[last] == gender:
            break
    people, links = family.chain, [relation]
    people.append(last)
    while len(links) < hops:
        index = rng.randrange(len(links))
        first, second = rng.choice(SOUND_SPLITS[links[index]])
        between = set(family.relatives(people[index], first)) & set(
            family.relatives(people[index + 1], INVERSE[second])
        )
        if unused := sorted(between - set(people)):
            people.insert(index + 1, rng.choice(unused))
            links[index : index + 1] = [first, second]
    genders = tuple(family.gender[person] for person in people)
    words = tuple(WORDS[link][gender] for link, gender in zip(links, genders[1:], strict=True))
    return Chain(tuple(people), genders, words, WORDS[relation][gender])


class _GrowingFamily:
    """Parents and spouses appear when asked for, and every couple has a child who is not yet in the chain."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.numbers = rng, itertools.count()
        self.gender: dict[int, int] = {}
        self.born: dict[int, int] = {}
        self.wed: dict[int, int] = {}
        self.members: dict[tuple[int, int], int] = {}
        self.children: dict[int, list[int]] = defaultdict(list)
        self.chain = [self._person(rng.randrange(2), born=next(self.numbers), wed=next(self.numbers))]

    def relatives(self, person: int, relation: str) -> list[int]:
        if relation in _STEPS:
            first, second = _STEPS[relation]
            return [far for near in self.relatives(person, first) for far in self.relatives(near, second)]
        couple = self.born[person] if relation in ("parent", "sibling") else self.wed[person]
        found = self._children(couple) if relation in ("child", "sibling") else self._members(couple)
        return [other for other in found if other != person]

    def _children(self, couple: int) -> list[int]:
        # Two, since one may be the very person whose sibling is wanted.
        while len(set(self.children[couple]) - set(self.chain)) < 2:
            self._person(self.rng.randrange(2), born=couple, wed=next(self.numbers))
        return self.children[couple]

    def _members(self, couple: int) -> list[int]:
        for gender in (MALE, FEMALE):
            if (couple, gender) not in self.members:
                self._person(gender, born=next(self.numbers), wed=couple)
        return [self.members[couple, MALE], self.members[couple, FEMALE]]

    def _person(self, gender: int, *, born: int, wed: int) -> int:
        person = next(self.numbers)
        self.gender[person], self.born[person], self.wed[person] = gender, born, wed
        self.members[wed, gender] = person
        self.children[born].append(person)
        return person
