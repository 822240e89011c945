"""Counterfactual pairs: two stories that differ in one relation word, of the same gender."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator

from hopdepth.tasks.family import wording
from hopdepth.tasks.family.chains import Chain, chains
from hopdepth.tasks.family.relations import GENDER, RELATION, WORDS
from hopdepth.tasks.records import Pair


def generate_pairs(kind: str, hops: Iterable[int], per_link: int, *, seed: int) -> list[Pair]:
    """`per_link` pairs for each link of each hop count. One story serves several links."""
    return [pair for count in hops for pair in _pairs(kind, count, per_link, seed)]


def _pairs(kind: str, hops: int, per_link: int, seed: int) -> Iterator[Pair]:
    rng = random.Random(f"{seed}:{kind}:{hops}")
    source = _sibling_chains(hops, rng) if kind == "siblings" else chains(hops, rng, seed=seed, split="test")
    made: Counter[int] = Counter()
    for number, chain in enumerate(source):
        (names,), forms = wording.draw_names([chain], rng), wording.draw_forms(chain.words, rng)
        for index, word in enumerate(chain.words):
            relation = _replacement(kind, word, at_an_end=index in (0, hops - 1))
            if relation is None or made[index] == per_link:
                continue
            made[index] += 1
            new_word = WORDS[relation][GENDER[word]]
            new_words = [*chain.words[:index], new_word, *chain.words[index + 1 :]]
            # The one form that is grammatical with every relation word.
            pair_forms = [*forms[:index], wording.POSSESSIVE, *forms[index + 1 :]]
            yield Pair(
                id=f"{kind}-{hops}-{number}-link{index + 1}",
                story_id=f"{kind}-{hops}-{number}",
                hops=hops,
                link=index + 1,
                original=wording.prompt(names, chain.words, pair_forms),
                counterfactual=wording.prompt(names, new_words, pair_forms),
                details={"people": names, "relations": list(chain.words), "replacement": new_word},
            )
        if made.total() == hops * per_link:
            return


def _replacement(kind: str, word: str, at_an_end: bool) -> str | None:
    if kind == "siblings":
        return "uncle" if at_an_end else "parent"
    return None if RELATION[word] == "sibling" else "sibling"


def _sibling_chains(hops: int, rng: random.Random) -> Iterator[Chain]:
    while True:
        genders = tuple(rng.randrange(2) for _ in range(hops + 1))
        words = tuple(WORDS["sibling"][gender] for gender in genders[1:])
        yield Chain(tuple(range(hops + 1)), genders, words, answer=words[-1])
