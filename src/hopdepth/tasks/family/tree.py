"""The three-generation family graph of the `clutrr` style. Its shape does not depend on genders."""

import itertools
import random
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from hopdepth.tasks.family.relations import INVERSE

Edge = tuple[int, int]

RULES = {
    ("child", "child"): "grandchild",
    ("child", "spouse"): "child-in-law",
    ("child", "sibling"): "child",
    ("parent", "child"): "sibling",
    ("parent", "parent"): "grandparent",
    ("parent", "sibling"): "uncle",
    ("spouse", "parent"): "parent-in-law",
    ("spouse", "grandchild"): "grandchild",
    ("spouse", "child"): "child",
    ("sibling", "sibling"): "sibling",
    ("sibling", "grandparent"): "grandparent",
    ("sibling", "child"): "nephew",
    ("sibling", "parent"): "parent",
    ("grandchild", "sibling"): "grandchild",
    # Unsound, as the person may be an in-law. They stay because the paper's numbers depend on them.
    ("child", "uncle"): "sibling",
    ("child", "grandparent"): "parent",
}


@dataclass(frozen=True)
class Family:
    """People are numbered so that 2n and 2n+1 are married."""

    size: int
    relation: dict[Edge, str]
    splits: dict[Edge, list[int]]  # for (A, B): each X such that (A, X) and (X, B) give its relation

    def draw_genders(self, rng: random.Random) -> list[int]:
        firsts = [rng.randrange(2) for _ in range(self.size // 2)]
        return [gender for first in firsts for gender in (first, 1 - first)]


@cache
def family(children: int) -> Family:
    couples = 1 + children + children**2
    relation: dict[Edge, str] = {}
    for couple in range(couples):
        _add(relation, 2 * couple, 2 * couple + 1, "spouse")
        if couple:
            parents = (couple - 1) // children
            _add(relation, 2 * parents, 2 * couple, "child")
            _add(relation, 2 * parents + 1, 2 * couple, "child")

    # In the published generator's output the unsound rules claim an edge before the in-law rules do.
    for with_in_laws in (False, True):
        known = 0
        while known < len(relation):
            known = len(relation)
            for first, _, last, implied in _paths(relation):
                if with_in_laws or not implied.endswith("in-law"):
                    _add(relation, first, last, implied)

    splits: dict[Edge, list[int]] = {edge: [] for edge in relation}
    for first, middle, last, implied in _paths(relation):
        if relation[first, last] == implied:
            splits[first, last].append(middle)
    return Family(2 * couples, relation, splits)


def _add(relation: dict[Edge, str], first: int, second: int, name: str) -> None:
    relation.setdefault((first, second), name)
    relation.setdefault((second, first), INVERSE[name])


def _paths(relation: dict[Edge, str]) -> list[tuple[int, int, int, str]]:
    """Every two-edge path that a rule covers, with the relation that the rule gives."""
    neighbours = defaultdict(list)
    for first, second in sorted(relation):
        neighbours[first].append(second)
    return [
        (first, middle, last, implied)
        for middle, around in neighbours.items()
        for first, last in itertools.permutations(around, 2)
        if (implied := RULES.get((relation[first, middle], relation[middle, last])))
    ]
