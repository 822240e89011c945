"""What a story states and asks, read from its templated text or from a released file's edges."""

import re
from dataclasses import dataclass

from hopdepth.tasks.family.relations import RELATION, spelling
from hopdepth.tasks.records import Story

Fact = tuple[str, str, str]  # (A, B, word): B is A's word

_NAME = r"[^\s,.;:!?]+?(?: (?-i:[A-ZÀ-Þ])[^\s,.;:!?]*?)??"
_FORMS = [
    re.compile(form.format(a=f"(?P<a>{_NAME})", b=f"(?P<b>{_NAME})", r=r"(?P<r>[a-z-]+)"), re.IGNORECASE)
    for form in (
        "{b} is {a}'s {r}",
        "{b} is (?:an?|the) {r} of {a}",
        "{a} has an? {r} (?:called|named|who is) {b}",
        "The {r} of {a} is {b}",
    )
]
_QUESTION = re.compile(rf"Therefore, (?P<b>{_NAME}) is (?P<a>{_NAME})'s", re.IGNORECASE)
_NOT_NAMES = {"he", "she", "it", "they", "him", "her", "his", "i", "you", "this", "that", "who", "nobody", "someone"}


@dataclass(frozen=True)
class Puzzle:
    facts: tuple[Fact, ...]
    first: str
    last: str

    @property
    def people(self) -> set[str]:
        return {person for a, b, _ in self.facts for person in (a, b)}


def puzzle_of(story: Story) -> Puzzle | None:
    for puzzle in (_from_text(story.prompt), _from_edges(story)):
        if puzzle and _is_understood(puzzle):
            return puzzle
    return None


def _from_text(prompt: str) -> Puzzle | None:
    *sentences, ending = " ".join(prompt.split()).split(". ")
    found = [next(filter(None, (form.fullmatch(sentence) for form in _FORMS)), None) for sentence in sentences]
    if not (question := _QUESTION.fullmatch(ending)) or not all(found):
        return None
    facts = tuple((m["a"].casefold(), m["b"].casefold(), spelling(m["r"])) for m in found if m)
    return Puzzle(facts, question["a"].casefold(), question["b"].casefold())


def _from_edges(story: Story) -> Puzzle | None:
    try:
        first, last = story.details["query"]
        return Puzzle(tuple((a, b, word) for a, b, word in story.details["facts"]), first, last)
    except (KeyError, TypeError, ValueError):
        return None


def _is_understood(puzzle: Puzzle) -> bool:
    return (
        all(word in RELATION for _, _, word in puzzle.facts)
        and {puzzle.first, puzzle.last} <= puzzle.people
        and not any(_NOT_NAMES.intersection(str(name).split()) or "'s" in str(name) for name in puzzle.people)
    )
