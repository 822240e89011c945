"""The stories of each graded task. docs/tasks.md says why each might take more steps, or not."""

import random
import string

from hopdepth.tasks.suite.graded import Told, in_two_wordings
from hopdepth.tasks.suite.landmarks import LANDMARKS

_WORDS: tuple[str, ...] = ("table", "window", "garden", "letter", "coffee", "bridge", "island", "winter")
_WORDS += ("silver", "market", "forest", "button", "pencil", "castle", "engine", "ticket")
_ANIMALS = ("dog", "cat", "horse", "bird", "fish", "bear", "wolf", "lion")
_NOUNS = ["key", "door", "room", "book", "car", "tree", "road", "wall", "house", "picture", "box", "farm"]
_NAMES = ("Anna", "Tom", "Eve", "Sam", "Joe", "Liz", "Max", "Amy", "Ben", "Kate")
_COUNTRIES = ("France", "Spain", "India", "Japan", "Egypt", "Brazil", "Canada", "Poland")
_FOODS = ["bread", "rice", "soup", "cheese", "fruit", "cake"]
_BRACKETS = ("()", "[]", "{}")
_MOST = 3


def lists(rng: random.Random, hops: int, reworded: int) -> Told:
    """Two lists end alike but for their last word. It takes `hops` words to tell which is being repeated."""
    words, ends, order = rng.sample(_WORDS, 8), rng.sample(_ANIMALS, 2), rng.choice([1, -1])
    both = [" ".join(own) for own in (words[:4], [*words[4 : 9 - hops], *words[5 - hops : 4]])]
    first, second = [f"{own} {end}" for own, end in zip(both, ends, strict=True)][::order]
    text = ("List: {}. {}. {}", "Passwords:\n1) {}\n2) {}\n3) {}")[reworded]
    return Told(
        text.format(first, second, both[0]), ends[0], text.format(first, second, both[1]), ends[1], tuple(sorted(ends))
    )


def brackets(rng: random.Random, hops: int, reworded: int) -> Told:
    """The outer bracket is to be closed, after `hops` closed pairs of another kind."""
    (outer, other, inner), names = rng.sample(_BRACKETS, 3), rng.sample(string.ascii_lowercase, 2 * _MOST + 1)
    closed = rng.sample(range(_MOST), _MOST)[:hops]
    items = [
        f"{inner[0]} {names[n]} {inner[1]}" if n in closed else f"{names[n]} + {names[n + _MOST]}" for n in range(_MOST)
    ]
    text = ("result = {} {}", "The formula is {} {}")[reworded]
    prompt, changed = (text.format(own[0], " , ".join([*items, names[-1]])) for own in (outer, other))
    return Told(prompt, outer[1], changed, other[1], tuple(own[1] for own in _BRACKETS))


def agreement(rng: random.Random, hops: int, reworded: int) -> Told:
    """`hops` of the three nouns after the subject have the other number."""
    (subject, *nouns), plural = rng.sample(_NOUNS, _MOST + 1), rng.random() < 0.5
    against, links = rng.sample(range(_MOST), _MOST)[:hops], rng.sample(["near", "behind", "beside", "by"], _MOST)

    def numbered(noun: str, many: bool) -> str:
        return noun + ("es" if noun.endswith("x") else "s") * many

    rest = " ".join(f"{links[n]} the {numbered(noun, plural != (n in against))}" for n, noun in enumerate(nouns))
    text, verbs = (("The {} {}", ("is", "are")), ("Last year, the {} {}", ("was", "were")))[reworded]
    prompt, changed = (text.format(numbered(subject, many), rest) for many in (plural, not plural))
    return Told(prompt, verbs[plural], changed, verbs[not plural], verbs)


def left(rng: random.Random, hops: int, reworded: int) -> Told:
    """Some people are listed, and then all but one of them again. Foods make up the length."""
    (missing, *others), order, foods = (
        rng.sample(_NAMES, _MOST + 1),
        rng.sample(_NAMES, len(_NAMES)),
        rng.sample(_FOODS, 5),
    )
    listed, menu = sorted([missing, *others[:hops]], key=order.index), foods[: 1 + 2 * (_MOST - hops)]
    text = (
        "Food: {}. Guests: {}. The same guests in another order: {},",
        "We had {}. I invited {}. They all came: {},",
    )[reworded]
    prompt, changed = (
        text.format(", ".join(menu), ", ".join(listed), ", ".join([first, *others[1:hops]]))
        for first in (others[0], missing)
    )
    return Told(prompt, missing, changed, others[0], tuple(sorted(listed)))


def facts(rng: random.Random, hops: int, reworded: int) -> Told:
    """The language of a country, of a city's country, or of a landmark's city's country."""
    row, who = rng.choice(LANDMARKS), rng.choice(_NAMES)
    other = rng.choice([one for one in LANDMARKS if one[3] != row[3]])
    # Names take any number of tokens, so the lengths are made to overlap, and the number of words to agree.
    spare = rng.randint(4, 8) - (len(row[0].split()) + 1 if hops == _MOST else len(row[_MOST - hops].split()))
    opening = " ".join([who, "took a", *["very"] * spare, "long trip."])
    text = ("{} It was to {}. The people there speak", "{} The goal was {}, where the local language is")[reworded]
    prompt, changed = (text.format(opening, "the " * (hops == _MOST) + one[_MOST - hops]) for one in (row, other))
    return Told(prompt, row[3], changed, other[3], tuple(sorted({one[3] for one in LANDMARKS})), cluster=row[2])


def assignments(rng: random.Random, hops: int, reworded: int) -> Told:
    """Two chains of three assignments, in which the asked name is `hops` from its value."""
    names, values = rng.sample(string.ascii_lowercase, 2 * _MOST), rng.sample("123456789", 2)
    chains, turns = (names[:_MOST], names[_MOST:]), [rng.sample([0, 1], 2) for _ in range(_MOST)]
    text, end = (("{}\nassert {} ==", ""), ("{}\n// So now {} ==", ";"))[reworded]

    def told(first: list[str]) -> str:
        lines = (
            f"{chains[n][step]} = {chains[n][step - 1] if step else first[n]}{end}"
            for step in range(_MOST)
            for n in turns[step]
        )
        return text.format("\n".join(lines), chains[0][hops - 1])

    return Told(told(values), values[0], told(values[::-1]), values[1], tuple(sorted(values)))


def recall(rng: random.Random, hops: int, reworded: int) -> Told:
    """The negative control: one lookup, of the fact that is `hops` from the end."""
    people, (*places, spare) = rng.sample(_NAMES, 4), rng.sample(_COUNTRIES, 5)
    fact, text = (("{} lives in", "{} Again, {}"), ("{} flew to", "{} As I said, {}"))[reworded]

    def told(first: str) -> str:
        asked, *others = (
            f"{fact.format(who)} {place}." for who, place in zip(people, [first, *places[1:]], strict=True)
        )
        others.insert(4 - hops, asked)
        return text.format(" ".join(others), fact.format(people[0]))

    return Told(told(places[0]), places[0], told(spare), spare, _COUNTRIES)


TASKS = [
    *in_two_wordings("lists", lists, range(1, 5), "word", "Words to match"),
    *in_two_wordings("brackets", brackets, range(4), "pair", "Closed pairs inside"),
    *in_two_wordings("agreement", agreement, range(4), "noun", "Nouns of the other number"),
    *in_two_wordings("left", left, range(1, 4), "name", "Names repeated"),
    *in_two_wordings("facts", facts, range(1, 4), "lookup", "Lookups"),
    *in_two_wordings("assignments", assignments, range(1, 4), "hop", "Hops"),
    *in_two_wordings("recall", recall, range(1, 5), "sentence", "Sentences back"),
]
