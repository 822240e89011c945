"""Seeded sets of family stories."""

import random
from collections.abc import Iterable
from itertools import islice
from numbers import Integral

from hopdepth.errors import HopdepthError
from hopdepth.family import wording
from hopdepth.family.chains import FIRST_HELD_OUT_HOPS, chains
from hopdepth.tasks import FAMILY_ANSWERS, Story

HOPS = range(2, 16)


def generate_stories(
    hops: int | Iterable[int], per_hop: int, *, seed: int, style: str = "clutrr", split: str = "test"
) -> list[Story]:
    """`per_hop` stories for each hop count.

    Under one seed, "test" and "train" share no pattern of three hops or more. A hop count's stories do not
    depend on the other hop counts, and a larger `per_hop` only adds to them.
    """
    if style != "clutrr":
        raise HopdepthError(f"Unknown story style {style!r}. The style available is 'clutrr'.")
    if split not in ("test", "train"):
        raise HopdepthError(f"split must be 'test' or 'train', not {split!r}.")
    if not isinstance(per_hop, Integral) or per_hop < 1:
        raise HopdepthError(f"per_hop must be a whole number of 1 or more, not {per_hop!r}.")
    return [story for count in hop_counts(hops) for story in _stories(count, per_hop, seed, split)]


def training_stories(max_hops: int, examples: int, *, seed: int) -> list[Story]:
    """Exactly `examples` stories of 2 to `max_hops` hops, spread as evenly as that number allows."""
    counts = range(HOPS.start, max_hops + 1)
    each, spare = divmod(examples, len(counts))
    return [s for i, hops in enumerate(counts) for s in _stories(hops, each + (i < spare), seed, "train")]


def hop_counts(hops: int | Iterable[int]) -> list[int]:
    counts = list(hops) if isinstance(hops, Iterable) else [hops]
    if not counts or len(set(counts)) < len(counts) or any(count not in HOPS for count in counts):
        raise HopdepthError(f"hops must be different whole numbers from 2 to 15, not {counts}.")
    return [int(count) for count in counts]


def _stories(hops: int, count: int, seed: int, split: str) -> Iterable[Story]:
    rng = random.Random(f"{seed}:{split}:{hops}")
    for number, chain in enumerate(islice(chains(hops, rng, seed=seed, split=split), count)):
        names = wording.draw_names(chain, rng)
        yield Story(
            id=f"{split}-{hops}-{number}",
            prompt=wording.prompt(names, chain.words, wording.draw_forms(chain.words, rng)),
            answer=chain.answer,
            hops=hops,
            candidates=FAMILY_ANSWERS,
            details={
                "people": names,
                "relations": list(chain.words),
                "held_out": split == "test" and hops >= FIRST_HELD_OUT_HOPS,
            },
        )
