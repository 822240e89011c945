"""Does a story's answer hold in every family that the story allows, in some, or in none?"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product, takewhile

from scipy.cluster.hierarchy import DisjointSet

from hopdepth.tasks.family.logic.facts import Fact, Puzzle
from hopdepth.tasks.family.logic.world import BORN, WED, Contradiction, Node, World
from hopdepth.tasks.family.relations import FEMALE, GENDER, INVERSE, MALE, RELATION

_MOST_STEPS = 50_000
_DOWNWARD = ("child", "grandchild", "nephew", "child-in-law")
Claim = tuple[Node, Node, str]  # (A, B, relation), with B never of a younger generation


def judge(puzzle: Puzzle, answer: str) -> str:
    if answer not in RELATION:
        return "unchecked"
    # People whom no sentence links to the question can only make the story impossible.
    main, *apart = _parts(puzzle)
    label = _judge(main, answer)
    for part in apart:
        found = list(islice(takewhile(lambda world: not world, _worlds(part)), _MOST_STEPS))
        if len(found) == _MOST_STEPS:
            label = label if label == "contradictory" else "unchecked"
        elif not any(_worlds(part)):
            return "contradictory"
    return label


def _parts(puzzle: Puzzle) -> list[Puzzle]:
    """Groups of sentences that share no person. The first has the two people who are asked about."""
    linked = DisjointSet(puzzle.people | {puzzle.first, puzzle.last})
    for first, second, *_ in [(puzzle.first, puzzle.last), *puzzle.facts]:
        linked.merge(first, second)
    parts: dict[str, list[Fact]] = {linked[puzzle.first]: []}
    for fact in puzzle.facts:
        parts.setdefault(linked[fact[0]], []).append(fact)
    return [replace(puzzle, facts=tuple(facts)) for facts in parts.values()]


def _judge(puzzle: Puzzle, answer: str) -> str:
    question = _claim(puzzle.first, puzzle.last, answer)
    any_world, always, sometimes = False, True, False
    for steps, world in enumerate(_worlds(puzzle)):
        if steps > _MOST_STEPS:
            return "unchecked"
        if world:
            any_world = True
            possible = world.gender[world.find(puzzle.last)] == GENDER[answer] and _possible(world, question)
            sometimes, always = sometimes or possible, always and possible and _certain(world, question)
            if sometimes and not always:
                return "ambiguous"
    return "contradictory" if not any_world else "entailed" if always else "wrong"


def _claim(first: str, second: str, word: str) -> Claim:
    relation = RELATION[word]
    return (second, first, INVERSE[relation]) if relation in _DOWNWARD else (first, second, relation)


def _worlds(puzzle: Puzzle) -> Iterator[World | None]:
    """The least that must be true for each choice of unstated genders and sides; None for each step between."""
    stated = {(name, GENDER[word]) for _, name, word in puzzle.facts}
    if len(dict(stated)) < len(stated):
        return
    unstated = sorted(puzzle.people - dict(stated).keys())
    # Claims that leave no choice come first, and so are made once.
    claims = sorted((_claim(*fact) for fact in puzzle.facts), key=lambda claim: claim[2] in ("grandparent", "uncle"))
    for genders in product((MALE, FEMALE), repeat=len(unstated)):
        waiting = [(World(dict(sorted(stated)) | dict(zip(unstated, genders, strict=True))), 0)]
        while waiting:
            world, made = waiting.pop()
            yield world if made == len(claims) else None
            if made < len(claims):
                waiting += [(extended, made + 1) for extended in _ways(world, claims[made])]


def _ways(world: World, claim: Claim) -> Iterator[World]:
    """Each way in which the claim can be true by blood: through the father, or through the mother."""
    first, second, relation = claim
    for side in (MALE, FEMALE) if relation in ("grandparent", "uncle", "uncle by marriage") else (MALE,):
        extended = world.copy()
        (one, one_link), (other, other_link) = _shared_couple(extended, (first, second, relation), side)
        extended.different += [(first, second), (one, other)]
        extended.merge(extended.follow(one, one_link), extended.follow(other, other_link))
        with suppress(Contradiction):
            extended.check()
            yield extended


def _shared_couple(world: World, claim: Claim, side: int) -> tuple[tuple[Node, str], tuple[Node, str]]:
    """The two people whose links, if the claim is true, lead to one couple."""
    first, second, relation = claim
    if relation in ("grandparent", "uncle", "uncle by marriage"):
        first = world.parent(first, side)
    if relation == "parent-in-law":
        first = world.spouse(first)
    if relation == "uncle by marriage":
        second = world.spouse(second)
    as_siblings = relation in ("sibling", "uncle", "uncle by marriage")
    return (first, WED if relation == "spouse" else BORN), (second, BORN if as_siblings else WED)


def _readings(question: Claim) -> list[Claim]:
    first, second, relation = question
    return [question, (first, second, "uncle by marriage")] if relation == "uncle" else [question]


def _possible(world: World, question: Claim) -> bool:
    return any(next(_ways(world, reading), None) for reading in _readings(question))


def _certain(world: World, question: Claim) -> bool:
    first, second, relation = question
    # A child of the same couple as my parent is my uncle only if he cannot be that parent.
    if relation == "uncle" and _possible(world, (first, second, "parent")):
        return False
    couples = (_shared_couple(world, reading, side) for reading in _readings(question) for side in (MALE, FEMALE))
    return any(world.follow(*one) == world.follow(*other) for one, other in couples)
