"""Turning a chain into text."""

import random
from collections.abc import Sequence

from hopdepth.family.chains import Chain
from hopdepth.family.names import NAMES

POSSESSIVE = "{b} is {a}'s {r}."
_A, _THE = "{b} is a {r} of {a}.", "{b} is the {r} of {a}."
OTHER_FORMS = {
    **dict.fromkeys(("son", "daughter"), (_A, "{a} has a {r} called {b}.")),
    **dict.fromkeys(("brother", "sister"), (_A, "{a} has a {r} named {b}.")),
    **dict.fromkeys(("wife", "grandson", "granddaughter"), (_THE, "{a} has a {r} who is {b}.")),
    "husband": (_THE, "The {r} of {a} is {b}."),
}


def draw_names(chain: Chain, rng: random.Random) -> list[str]:
    """A name for each place in the chain. Someone who recurs keeps theirs."""
    unused = [rng.sample(names, len(chain.people)) for names in NAMES]
    genders = dict(zip(chain.people, chain.genders, strict=True))
    name_of = {person: unused[gender].pop() for person, gender in genders.items()}
    return [name_of[person] for person in chain.people]


def draw_forms(words: Sequence[str], rng: random.Random) -> list[str]:
    return [rng.choice((POSSESSIVE, *OTHER_FORMS.get(word, (_THE,)))) for word in words]


def prompt(names: Sequence[str], words: Sequence[str], forms: Sequence[str]) -> str:
    sentences = [form.format(a=names[i], b=names[i + 1], r=words[i]) for i, form in enumerate(forms)]
    return " ".join([*sentences, f"Therefore, {names[-1]} is {names[0]}'s"])
