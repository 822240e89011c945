"""Telling chains as family stories."""

import math
import random
from collections.abc import Iterator

from hopdepth.tasks.family import wording
from hopdepth.tasks.family.chains import FIRST_HELD_OUT_HOPS, Chain, chains, is_test_pattern
from hopdepth.tasks.family.relations import FAMILY_ANSWERS
from hopdepth.tasks.family.strict import ANSWER_TYPES, strict_chain, strict_chains
from hopdepth.tasks.records import Story
from hopdepth.tasks.task import Draw


def clutrr_stream(hops: int, draw: Draw) -> Iterator[Story]:
    rng = random.Random(f"{draw.seed}:{draw.split}:{hops}")
    for number, chain in enumerate(chains(hops, rng, seed=draw.seed, split=draw.split)):
        yield told(f"{draw.split}-{hops}-{number}", chain, rng, draw)


def told(name: str, chain: Chain, rng: random.Random, draw: Draw, among: Chain | None = None) -> Story:
    """A chain as a story. The sentences of `among`, about other people, are dealt in between its own."""
    both = [chain, among] if among else [chain]
    names = wording.draw_names(both, rng)
    texts = [
        wording.sentences(people, one.words, wording.draw_forms(one.words, rng))
        for one, people in zip(both, names, strict=True)
    ]
    order = random.Random(f"{draw.seed}:{name}:order")  # its own, so that shuffling changes nothing else
    turns = [index for index, text in enumerate(texts) for _ in text]
    order.shuffle(turns)
    sentences = [texts[index].pop(0) for index in turns]
    if draw.shuffle:
        order.shuffle(sentences)
    hops = len(chain.words)
    return Story(
        id=name,
        prompt=" ".join([*sentences, wording.question(names[0])]),
        answer=chain.answer,
        hops=hops,
        candidates=FAMILY_ANSWERS,
        details={
            "people": [person for people in names for person in people],
            "relations": list(chain.words),
            "sentences": len(sentences),
            "held_out": draw.split == "test"
            and hops >= FIRST_HELD_OUT_HOPS
            and is_test_pattern(chain.words, draw.seed),
        },
    )


def matched_lengths(longest: int) -> list[int]:
    """In sentences. Each holds the longest chain, so that a story's length says nothing of its hops."""
    step = math.ceil(longest / 4)
    return [longest + 2 * step, longest, longest + step]


def strict_stream(style: str, hops: int, lengths: list[int], draw: Draw) -> Iterator[Story]:
    rng = random.Random(f"{draw.seed}:{style}:{draw.split}:{hops}")
    for number, chain in enumerate(strict_chains(hops, rng, seed=draw.seed, split=draw.split)):
        spare = lengths[number % len(lengths)] - hops
        # One chain, so that the number of people follows from the length alone.
        among = strict_chain(spare, rng.choice(ANSWER_TYPES), rng.randrange(2), rng) if spare else None
        yield told(f"{style}-{draw.split}-{hops}-{number}", chain, rng, draw, among=among)
