"""Turning a chain into text."""

import random
from collections.abc import Sequence

from hopdepth.tasks.family.chains import Chain
from hopdepth.tasks.family.names import NAMES

POSSESSIVE = "{b} is {a}'s {r}."
_A, _THE = "{b} is a {r} of {a}.", "{b} is the {r} of {a}."
OTHER_FORMS = {
    **dict.fromkeys(("son", "daughter"), (_A, "{a} has a {r} called {b}.")),
    **dict.fromkeys(("brother", "sister"), (_A, "{a} has a {r} named {b}.")),
    **dict.fromkeys(("wife", "grandson", "granddaughter"), (_THE, "{a} has a {r} who is {b}.")),
    "husband": (_THE, "The {r} of {a} is {b}."),
}


def draw_names(chains: Sequence[Chain], rng: random.Random) -> list[list[str]]:
    """A name for each place in each chain. Someone who recurs keeps theirs, and chains share none."""
    unused = [rng.sample(names, sum(len(chain.people) for chain in chains)) for names in NAMES]
    named = []
    for chain in chains:
        genders = dict(zip(chain.people, chain.genders, strict=True))
        name_of = {person: unused[gender].pop() for person, gender in genders.items()}
        named.append([name_of[person] for person in chain.people])
    return named


def forms_of(word: str) -> tuple[str, ...]:
    return POSSESSIVE, *OTHER_FORMS.get(word, (_THE,))


def draw_forms(words: Sequence[str], rng: random.Random) -> list[str]:
    return [rng.choice(forms_of(word)) for word in words]


def prompt(names: Sequence[str], words: Sequence[str], forms: Sequence[str]) -> str:
    return " ".join([*sentences(names, words, forms), question(names)])


def sentences(names: Sequence[str], words: Sequence[str], forms: Sequence[str]) -> list[str]:
    return [form.format(a=names[i], b=names[i + 1], r=words[i]) for i, form in enumerate(forms)]


def question(names: Sequence[str]) -> str:
    return f"Therefore, {names[-1]} is {names[0]}'s"
