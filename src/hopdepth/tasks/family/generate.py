"""Family stories in the `clutrr` style, and what the other styles share with it."""

import random
from collections.abc import Iterable, Iterator
from itertools import islice

from hopdepth.errors import HopdepthError, whole_number
from hopdepth.tasks.family import wording
from hopdepth.tasks.family.chains import FIRST_HELD_OUT_HOPS, Chain, chains, is_test_pattern
from hopdepth.tasks.records import FAMILY_ANSWERS, Story

HOPS = range(2, 16)
Counts = list[tuple[int, int]]  # (hops, how many stories)


def clutrr_stories(counts: Counts, *, seed: int, split: str, shuffle: bool = False) -> list[Story]:
    return [story for hops, many in counts for story in islice(clutrr_stream(hops, seed, split, shuffle), many)]


def clutrr_stream(hops: int, seed: int, split: str, shuffle: bool) -> Iterator[Story]:
    rng = random.Random(f"{seed}:{split}:{hops}")
    for number, chain in enumerate(chains(hops, rng, seed=seed, split=split)):
        yield told(f"{split}-{hops}-{number}", chain, rng, seed=seed, split=split, shuffle=shuffle)


def told(
    name: str, chain: Chain, rng: random.Random, *, seed: int, split: str, shuffle: bool, among: Chain | None = None
) -> Story:
    """A chain as a story. The sentences of `among`, about other people, are dealt in between its own."""
    both = [chain, among] if among else [chain]
    names = wording.draw_names(both, rng)
    texts = [
        wording.sentences(people, one.words, wording.draw_forms(one.words, rng))
        for one, people in zip(both, names, strict=True)
    ]
    order = random.Random(f"{seed}:{name}:order")  # its own, so that shuffling changes nothing else
    turns = [index for index, text in enumerate(texts) for _ in text]
    order.shuffle(turns)
    sentences = [texts[index].pop(0) for index in turns]
    if shuffle:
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
            "held_out": split == "test" and hops >= FIRST_HELD_OUT_HOPS and is_test_pattern(chain.words, seed),
        },
    )


def even_counts(hops: int | Iterable[int], per_hop: int) -> Counts:
    return [(each, whole_number("per_hop", per_hop, 1)) for each in hop_counts(hops)]


def training_counts(max_hops: int, examples: int) -> Counts:
    """Exactly `examples` stories of 2 to `max_hops` hops, spread as evenly as that number allows."""
    counts = range(HOPS.start, max_hops + 1)
    each, spare = divmod(examples, len(counts))
    return [(hops, each + (index < spare)) for index, hops in enumerate(counts)]


def training_stories(max_hops: int, examples: int, *, seed: int) -> list[Story]:
    return clutrr_stories(training_counts(max_hops, examples), seed=seed, split="train")


def hop_counts(hops: int | Iterable[int]) -> list[int]:
    counts = list(hops) if isinstance(hops, Iterable) else [hops]
    if not counts or any(each not in HOPS for each in counts) or len(set(counts)) < len(counts):
        raise HopdepthError(f"hops must be different whole numbers from 2 to 15, not {counts}.")
    return [int(each) for each in counts]
