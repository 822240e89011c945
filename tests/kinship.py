"""An oracle for the generator: does a chain's answer hold in every family that the chain allows?

It shares no rule with the generator. A person is born to one couple and belongs to one couple, which has a
place for a man and one for a woman. Siblings do not marry, and different names are different people.
"""

from hopdepth.stories.relations import GENDER, RELATION

UPWARD = {
    "child": "parent",
    "grandchild": "grandparent",
    "nephew": "uncle",
    "child-in-law": "parent-in-law",
}


class Contradiction(Exception):
    pass


class World:
    """Unification over terms: a name, ("born", person), ("wed", person) or (gender, couple)."""

    def __init__(self, names):
        self.names = names
        self.alias, self.links, self.gender, self.different = {}, {}, {}, []

    def copy(self):
        twin = World(self.names)
        twin.alias, twin.gender, twin.different = dict(self.alias), dict(self.gender), list(self.different)
        twin.links = {node: dict(links) for node, links in self.links.items()}
        return twin

    def find(self, node):
        while node in self.alias:
            node = self.alias[node]
        return node

    def follow(self, node, link):
        node = self.find(node)
        return self.find(self.links.setdefault(node, {}).setdefault(link, (link, node)))

    def member(self, couple, gender):
        person = self.follow(couple, gender)
        self.set_gender(person, gender)
        self.merge(self.follow(person, "wed"), couple)
        return self.find(person)

    def set_gender(self, person, gender):
        if self.gender.setdefault(self.find(person), gender) != gender:
            raise Contradiction

    def merge(self, kept, gone):
        kept, gone = self.find(kept), self.find(gone)
        if kept == gone:
            return
        self.alias[gone] = kept
        if gone in self.gender:
            self.set_gender(kept, self.gender[gone])
        for link, target in self.links.pop(gone, {}).items():
            self.merge(self.links.setdefault(self.find(kept), {}).setdefault(link, target), target)

    def check(self):
        if len({self.find(name) for name in self.names}) < len(self.names):
            raise Contradiction
        if any(self.find(a) == self.find(b) for a, b in self.different):
            raise Contradiction
        for links in [dict(links) for links in self.links.values()]:
            if 0 in links and 1 in links and self.follow(links[0], "born") == self.follow(links[1], "born"):
                raise Contradiction

    def parents(self, person):
        return [self.member(self.follow(person, "born"), gender) for gender in (0, 1)]

    def spouse(self, person):
        return self.member(self.follow(person, "wed"), 1 - self.gender[self.find(person)])

    def state(self, a, b, relation, side):
        """b is a's parent, spouse, ...; `side` says through which of a's parents."""
        parent = self.parents(a)[side] if relation in ("grandparent", "uncle") else None
        left, right = {
            "parent": ((a, "born"), (b, "wed")),
            "spouse": ((a, "wed"), (b, "wed")),
            "sibling": ((a, "born"), (b, "born")),
            "grandparent": ((parent, "born"), (b, "wed")),
            "uncle": ((parent, "born"), (b, "born")),
            "parent-in-law": ((self.spouse(a), "born"), (b, "wed")),
        }[relation]
        self.merge(self.follow(*left), self.follow(*right))
        if relation == "uncle":
            self.different.append((parent, b))

    def holds(self, a, b, relation):
        if relation == "parent":
            return self.find(b) in self.parents(a)
        if relation == "sibling":
            return self.follow(a, "born") == self.follow(b, "born")
        if relation == "grandparent":
            return any(self.holds(parent, b, "parent") for parent in self.parents(a))
        by_blood_or_marriage = any(
            self.holds(parent, kin, "sibling") for parent in self.parents(a) for kin in (b, self.spouse(b))
        )
        return by_blood_or_marriage and not self.holds(a, b, "parent") and not self.could_be_parent(a, b)

    def could_be_parent(self, a, b):
        return attempt(self, lambda world: world.state(a, b, "parent", 0)) is not None


def attempt(world, change):
    twin = world.copy()
    try:
        change(twin)
        twin.check()
    except Contradiction:
        return None
    return twin


def upward(a, b, word):
    relation = RELATION[word]
    return (b, a, UPWARD[relation]) if relation in UPWARD else (a, b, relation)


def entailed(people, words, answer):
    """Whether "the last person is the first one's `answer`" follows from the chain."""
    stated = dict(zip(people[1:], (GENDER[word] for word in words), strict=True))
    worlds = []
    for first_gender in [stated[people[0]]] if people[0] in stated else (0, 1):
        world = World(set(people))
        for name, gender in {people[0]: first_gender, **stated}.items():
            world.merge(name, world.member(world.follow(name, "wed"), gender))
        worlds.append(world)
    for a, b, word in zip(people, people[1:], words, strict=False):
        fact = upward(a, b, word)
        sides = (0, 1) if fact[2] in ("grandparent", "uncle") else (0,)
        tried = (attempt(w, lambda t, f=fact, s=side: t.state(*f, s)) for w in worlds for side in sides)
        worlds = [world for world in tried if world]
    question = upward(people[0], people[-1], answer)
    return bool(worlds) and stated[people[-1]] == GENDER[answer] and all(w.holds(*question) for w in worlds)
