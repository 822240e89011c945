"""A family as far as it is known.

Everyone is born to one couple and belongs to one couple, which has a place for a man and one for a woman. So
every fact says that two couples are the same, and what follows from it is found by unification.
"""

from collections.abc import Hashable, Mapping
from graphlib import CycleError, TopologicalSorter

from hopdepth.tasks.family.relations import FEMALE, MALE

Node = Hashable  # a person or a couple
BORN, WED = "born", "wed"  # a person's two links; a couple's are MALE and FEMALE


class Contradiction(Exception):
    pass


class World:
    def __init__(self, genders: Mapping[str, int]) -> None:
        self.names = list(genders)
        self.same_as: dict[Node, Node] = {}
        self.links: dict[Node, dict[str | int, Node]] = {}
        self.gender: dict[Node, int] = {}
        self.different: list[tuple[Node, Node]] = []
        for name, gender in genders.items():
            self.merge(name, self.member(self.follow(name, WED), gender))

    def copy(self) -> "World":
        twin = World({})
        twin.names, twin.same_as, twin.gender = self.names, dict(self.same_as), dict(self.gender)
        twin.links = {node: dict(links) for node, links in self.links.items()}
        twin.different = list(self.different)
        return twin

    def find(self, node: Node) -> Node:
        while node in self.same_as:
            node = self.same_as[node]
        return node

    def follow(self, node: Node, link: str | int) -> Node:
        """The node at the end of a link, which is a new one if nothing is known of it yet."""
        node = self.find(node)
        return self.find(self.links.setdefault(node, {}).setdefault(link, (link, node)))

    def member(self, couple: Node, gender: int) -> Node:
        person = self.follow(couple, gender)
        self.gender[person] = gender
        self.merge(couple, self.follow(person, WED))
        return self.find(person)

    def parent(self, person: Node, gender: int) -> Node:
        return self.member(self.follow(person, BORN), gender)

    def spouse(self, person: Node) -> Node:
        return self.member(self.follow(person, WED), 1 - self.gender[self.find(person)])

    def merge(self, kept: Node, gone: Node) -> None:
        kept, gone = self.find(kept), self.find(gone)
        if kept == gone:
            return
        self.same_as[gone] = kept
        if gone in self.gender:
            self.gender[kept] = self.gender[gone]
        for link, target in self.links.pop(gone, {}).items():
            self.merge(self.links.setdefault(self.find(kept), {}).setdefault(link, target), target)

    def check(self) -> None:
        if len({self.find(name) for name in self.names}) < len(self.names):
            raise Contradiction("two names for one person")
        if any(self.find(first) == self.find(second) for first, second in self.different):
            raise Contradiction("a person's own sibling or spouse")
        parents_of = {}
        for couple, links in self.links.items():
            members = [self.links.get(self.find(links[gender]), {}) for gender in (MALE, FEMALE) if gender in links]
            parents_of[couple] = origins = [self.find(member[BORN]) for member in members if BORN in member]
            if len(set(origins)) < len(origins):
                raise Contradiction("married siblings")
        try:
            TopologicalSorter(parents_of).prepare()
        except CycleError as error:
            raise Contradiction("a person's own ancestor") from error
