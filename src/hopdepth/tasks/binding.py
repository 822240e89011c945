"""Variable binding: `a = red. b = a. … So b =`, among other chains.

A story has one full-length chain for each value, and its hops are set only by which variable it asks for. So
stories of every hop count read alike up to the question, and counting or copying does no better than chance.
"""

import random
import re
import string
from collections.abc import Iterator, Sequence
from itertools import count, islice

from hopdepth.tasks.records import Counterfactual, Pair, Story
from hopdepth.tasks.task import Draw, PairKind, Task

VALUES = ("red", "green", "blue")  # words, since many tokenizers split " 5"


class Binding(Task):
    def stream(self, hops: int, draw: Draw) -> Iterator[Story]:
        rng, names = random.Random(f"{draw.seed}:binding:{draw.split}:{hops}"), draw.longest * len(VALUES)
        for number in count():
            name, answer = f"binding-{draw.split}-{hops}-{number}", VALUES[number % len(VALUES)]
            letters = iter(rng.sample(string.ascii_letters[: max(26, names)], names))
            chains = {value: [value, *islice(letters, draw.longest)] for value in VALUES}
            lines = [
                f"{chains[value][step + 1]} = {chains[value][step]}."
                for step in range(draw.longest)
                for value in rng.sample(VALUES, len(VALUES))
            ]
            if draw.shuffle:
                random.Random(f"{draw.seed}:{name}:order").shuffle(lines)
            yield Story(name, " ".join([*lines, f"So {chains[answer][hops]} ="]), answer, hops, VALUES)

    def minimal_change(self, story: Story) -> Counterfactual | None:
        """The chain's second line points to the head of another chain, so each value is still there once."""
        heads = {value: name for name, value in re.findall(rf"(\w) = ({'|'.join(VALUES)})\.", story.prompt)}
        if len(heads) < len(VALUES):
            return None
        other = VALUES[VALUES.index(story.answer) - 1]
        return Counterfactual(story.prompt.replace(f"= {heads[story.answer]}.", f"= {heads[other]}."), other, link=2)

    def patching_pairs(self, story: Story) -> list[Pair]:
        other = VALUES[VALUES.index(story.answer) - 1]
        changed, details = story.prompt.replace(f"= {story.answer}.", f"= {other}."), {"answers": [story.answer, other]}
        return [Pair(story.id, story.id, story.hops, 1, story.prompt, changed, VALUES, details)]

    def pairs(self, kind: str, hops: Sequence[int], per_link: int, *, seed: int) -> list[Pair]:
        rng, pairs = random.Random(f"{seed}:binding:pairs"), []
        for story in self.generate([(each, per_link) for each in hops], seed=seed, split="pairs"):
            other = rng.choice([value for value in VALUES if value != story.answer])
            changed = story.prompt.replace(f"= {story.answer}.", f"= {other}.")
            pairs.append(Pair(story.id, story.id, story.hops, 1, story.prompt, changed, VALUES))
        return pairs


_PAIRS = PairKind("binding", "binding pairs", "The value at the head of the chain that is asked for is replaced.")
TASKS = [Binding("binding", "binding-chains-letters", pair_kinds=(_PAIRS,))]
