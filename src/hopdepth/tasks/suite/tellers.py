"""The stories of each graded task. docs/tasks.md says why each might take more steps, and what its control is."""

import random
import string

from hopdepth.tasks.suite.graded import Told, in_two_wordings
from hopdepth.tasks.suite.landmarks import LANDMARKS

_WORDS: tuple[str, ...] = ("table", "window", "garden", "letter", "coffee", "bridge", "island", "winter")
_WORDS += ("silver", "market", "forest", "button", "pencil", "castle", "engine", "ticket")
_ANIMALS = ("dog", "cat", "horse", "bird", "fish", "bear", "wolf", "lion")
_NOUNS = ["key", "door", "room", "book", "car", "tree", "road", "wall", "house", "picture", "box", "farm"]
_LINKS = (("near", "behind", "beside", "by"), ("under", "opposite", "beyond", "at"))
_NAMES = ("Anna", "Tom", "Eve", "Sam", "Joe", "Liz", "Max", "Amy", "Ben", "Kate")
_SURNAMES = ("Baker", "Clark", "Wood", "Hill", "Green", "Scott", "Young", "Ward")
_FOODS = ["bread", "rice", "soup", "cheese", "fruit", "cake"]
_BRACKETS = ("()", "[]", "{}")
_MOST = 3


def lists(rng: random.Random, hops: int, reworded: int) -> Told:
    """Two lists differ in one word, and in the animal that follows. It takes `hops` words to tell them apart."""
    *words, spare = rng.sample(_WORDS, 5)
    ends = rng.sample(_ANIMALS, 2)
    order = rng.choice([1, -1])
    both = [" ".join(words), " ".join(spare if word == words[-hops] else word for word in words)]
    first, second = [f"{own} {end}" for own, end in zip(both, ends, strict=True)][::order]
    text = ("List: {}. {}. {}", "Passwords:\n1) {}\n2) {}\n3) {}")[reworded]
    prompt, changed = (text.format(first, second, own) for own in both)
    latest = ends[0] if hops == 1 else ends[::order][1]
    return Told(prompt, ends[0], changed, ends[1], tuple(sorted(ends)), {"what_last_followed_the_last_word": latest})


def brackets(rng: random.Random, hops: int, reworded: int) -> Told:
    """The outer bracket is to be closed, after `hops` closed pairs of another kind."""
    (outer, other, inner), (*names, last) = rng.sample(_BRACKETS, 3), rng.sample(string.ascii_lowercase, 5)
    closed = rng.sample(range(2), 2)[:hops]
    items = [f"{inner[0]} {names[n]} {inner[1]}" if n in closed else f"{names[n]} * {names[n + 2]}" for n in range(2)]
    text, sign = (("x = {} {}", " + "), ("The formula is {} {}", " - "))[reworded]
    prompt, changed = (text.format(own[0], sign.join([*items, last])) for own in (outer, other))
    rules = {"last_bracket_opened": (inner if hops else outer)[1], "first_bracket_opened": outer[1]}
    return Told(prompt, outer[1], changed, other[1], tuple(own[1] for own in _BRACKETS), rules)


def agreement(rng: random.Random, hops: int, reworded: int) -> Told:
    """`hops` of the three nouns after the subject have the other number."""
    (subject, *nouns), plural = rng.sample(_NOUNS, _MOST + 1), rng.random() < 0.5
    against, links = rng.sample(range(_MOST), _MOST)[:hops], rng.sample(_LINKS[reworded], _MOST)

    def numbered(noun: str, many: bool) -> str:
        return noun + ("es" if noun.endswith("x") else "s") * many

    rest = " ".join(f"{links[n]} the {numbered(noun, plural != (n in against))}" for n, noun in enumerate(nouns))
    text, verbs = (("The {} {}", ("is", "are")), ("Our {} {}", ("was", "were")))[reworded]
    prompt, changed = (text.format(numbered(subject, many), rest) for many in (plural, not plural))
    rules = {"last_noun": verbs[plural != (_MOST - 1 in against)], "most_nouns": verbs[plural != (hops > 1)]}
    return Told(prompt, verbs[plural], changed, verbs[not plural], verbs, rules)


def left(rng: random.Random, hops: int, reworded: int) -> Told:
    """Some people are listed, and then all but one of them again. Foods make up the length."""
    (missing, *others), order, foods = (
        rng.sample(_NAMES, _MOST + 1),
        rng.sample(_NAMES, len(_NAMES)),
        rng.sample(_FOODS, 5),
    )
    listed, menu = sorted([missing, *others[:hops]], key=order.index), foods[: 1 + 2 * (_MOST - hops)]
    text = (
        "We had {}. I invited {}. They all came: {},",
        "Food: {}. Guests: {}. The same guests in another order: {},",
    )[reworded]
    prompt, changed = (
        text.format(", ".join(menu), ", ".join(listed), ", ".join([first, *others[1:hops]]))
        for first in (others[0], missing)
    )
    return Told(prompt, missing, changed, others[0], tuple(sorted(listed)), {"last_listed": listed[-1]})


def facts(rng: random.Random, hops: int, reworded: int) -> Told:
    """The language of a country, of a city's country, or of a landmark's city's country."""
    row, who = rng.choice(LANDMARKS), rng.choice(_NAMES)
    other = rng.choice([one for one in LANDMARKS if one[3] != row[3]])
    # Names take any number of tokens, so the lengths are made to overlap, and the number of words to agree.
    spare = rng.randint(4, 6) - (len(row[0].split()) + 1 if hops == _MOST else len(row[_MOST - hops].split()))
    opening = " ".join([who, "went", *["far"] * spare])
    text = ("{} to {} and learnt to speak", "{} to {}, where the local language is")[reworded]
    prompt, changed = (text.format(opening, "the " * (hops == _MOST) + one[_MOST - hops]) for one in (row, other))
    languages = tuple(sorted({one[3] for one in LANDMARKS}))
    # Putting a name of several words together takes blocks too, and landmarks have the longest names.
    covariates = {"name_words": len(row[_MOST - hops].split())}
    return Told(prompt, row[3], changed, other[3], languages, {}, cluster=row[2], covariates=covariates)


def assignments(rng: random.Random, hops: int, reworded: int) -> Told:
    """Two chains of three assignments, in which the asked name is `hops` from its value."""
    names, values = rng.sample(string.ascii_lowercase, 2 * _MOST), rng.sample("123456789", 2)
    chains, turns = (names[:_MOST], names[_MOST:]), [rng.sample([0, 1], 2) for _ in range(_MOST)]
    text, end = (("{}\nassert {} ==", ""), ("{}\n// So now {} ==", ";"))[reworded]

    lines = "\n".join(
        f"{chains[n][step]} = {chains[n][step - 1] if step else values[n]}{end}"
        for step in range(_MOST)
        for n in turns[step]
    )
    prompt, changed = (text.format(lines, chain[hops - 1]) for chain in chains)
    rules = {"value_in_the_same_turn": values[turns[0][turns[hops - 1].index(0)]]}
    return Told(prompt, values[0], changed, values[1], tuple(sorted(values)), rules)


def recall(rng: random.Random, hops: int, reworded: int) -> Told:
    """The negative control: one lookup, of the surname that `hops` others follow.

    It is never the first or the last, which a probe finds by its place alone.
    """
    people, (*surnames, spare) = rng.sample(_NAMES, _MOST + 2), rng.sample(_SURNAMES, _MOST + 3)
    text = ("We met {}. I liked {}", "Guests: {}. Welcome, {}")[reworded]

    def told(first: str) -> str:
        asked, *others = map(" ".join, zip(people, [first, *surnames[1:]], strict=True))
        others.insert(_MOST + 1 - hops, asked)
        return text.format(", ".join(others), people[0])

    return Told(told(surnames[0]), surnames[0], told(spare), spare, _SURNAMES, {})


TASKS = [
    *in_two_wordings("lists", lists, range(1, 4), "word", "Words to match", control="recall"),
    *in_two_wordings("brackets", brackets, range(3), "pair", "Closed pairs inside"),
    *in_two_wordings("agreement", agreement, range(4), "noun", "Nouns of the other number"),
    *in_two_wordings("left", left, range(1, 4), "name", "Names repeated", control="recall"),
    *in_two_wordings("facts", facts, range(1, 4), "lookup", "Lookups"),
    *in_two_wordings("assignments", assignments, range(1, 4), "hop", "Hops", control="recall"),
    *in_two_wordings("recall", recall, range(1, 4), "name", "Names in between"),
]
