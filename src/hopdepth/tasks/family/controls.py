"""Story sets that each take away something that grows with hops in the paper's stories."""

import math
import random
from collections.abc import Iterator
from itertools import islice

from hopdepth.tasks.binding import binding_stream
from hopdepth.tasks.family.generate import Counts, clutrr_stream, told
from hopdepth.tasks.family.logic.facts import puzzle_of
from hopdepth.tasks.family.logic.solver import judge
from hopdepth.tasks.family.strict import ANSWER_TYPES, strict_chain, strict_chains
from hopdepth.tasks.records import Story

CONTROLS = ("strict", "matched", "entailed", "binding")


def control_stories(style: str, counts: Counts, *, seed: int, split: str, shuffle: bool = False) -> list[Story]:
    longest = max(hops for hops, _ in counts)

    def stream(hops: int) -> Iterator[Story]:
        if style == "binding":
            return binding_stream(hops, longest, seed, split, shuffle)
        if style == "entailed":
            return filter(_is_entailed, clutrr_stream(hops, seed, split, shuffle))
        return _strict_stream(
            style, hops, matched_lengths(longest) if style == "matched" else [hops], seed, split, shuffle
        )

    return [story for hops, many in counts for story in islice(stream(hops), many)]


def matched_lengths(longest: int) -> list[int]:
    """In sentences. Each holds the longest chain, so that a story's length says nothing of its hops."""
    step = math.ceil(longest / 4)
    return [longest + 2 * step, longest, longest + step]


def _strict_stream(style: str, hops: int, lengths: list[int], seed: int, split: str, shuffle: bool) -> Iterator[Story]:
    rng = random.Random(f"{seed}:{style}:{split}:{hops}")
    for number, chain in enumerate(strict_chains(hops, rng, seed=seed, split=split)):
        spare = lengths[number % len(lengths)] - hops
        # One chain, so that the number of people follows from the length alone.
        among = strict_chain(spare, rng.choice(ANSWER_TYPES), rng.randrange(2), rng) if spare else None
        yield told(f"{style}-{split}-{hops}-{number}", chain, rng, seed=seed, split=split, shuffle=shuffle, among=among)


def _is_entailed(story: Story) -> bool:
    puzzle = puzzle_of(story)
    return puzzle is not None and judge(puzzle, story.answer) == "entailed"
