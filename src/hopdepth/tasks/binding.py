"""Variable binding: `a = red. b = a. … So b =`, among other chains.

A story has one full-length chain for each value, and its hops are set only by which variable it asks for. So
stories of every hop count read alike up to the question, and counting or copying does no better than chance.
"""

import random
import string
from collections.abc import Iterable, Iterator
from itertools import count, islice

from hopdepth.tasks.records import Pair, Story

VALUES = ("red", "green", "blue")  # words, since many tokenizers split " 5"


def binding_stream(hops: int, longest: int, seed: int, split: str, shuffle: bool) -> Iterator[Story]:
    rng = random.Random(f"{seed}:binding:{split}:{hops}")
    for number in count():
        name, answer = f"binding-{split}-{hops}-{number}", VALUES[number % len(VALUES)]
        letters = iter(rng.sample(string.ascii_letters[: max(26, longest * len(VALUES))], longest * len(VALUES)))
        chains = {value: [value, *islice(letters, longest)] for value in VALUES}
        lines = [
            f"{chains[value][step + 1]} = {chains[value][step]}."
            for step in range(longest)
            for value in rng.sample(VALUES, len(VALUES))
        ]
        if shuffle:
            random.Random(f"{seed}:{name}:order").shuffle(lines)
        yield Story(name, " ".join([*lines, f"So {chains[answer][hops]} ="]), answer, hops, VALUES)


def binding_pairs(hops: Iterable[int], per_link: int, *, seed: int) -> list[Pair]:
    """The counterfactual gives the asked-for chain another value."""
    counts, rng, pairs = list(hops), random.Random(f"{seed}:binding:pairs"), []
    for each in counts:
        for story in islice(binding_stream(each, max(counts), seed, "pairs", shuffle=False), per_link):
            other = rng.choice([value for value in VALUES if value != story.answer])
            changed = story.prompt.replace(f"= {story.answer}.", f"= {other}.")
            pairs.append(Pair(story.id, story.id, each, 1, story.prompt, changed, VALUES))
    return pairs
