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

VALUES = ("red", "green", "blue")  # words and not digits, since many tokenizers split " 5"
_FIRST_LINE = re.compile(rf"(\w) = ({'|'.join(VALUES)})\.")  # of a chain


class Binding(Task):
    def stream(self, hops: int, draw: Draw) -> Iterator[Story]:
        rng = random.Random(f"{draw.seed}:binding:{draw.split}:{hops}")
        for number in count():
            story_id = f"binding-{draw.split}-{hops}-{number}"
            answer = VALUES[number % len(VALUES)]
            chains = _draw_chains(draw.longest, rng)
            lines = []
            for step in range(draw.longest):
                for value in rng.sample(VALUES, len(VALUES)):
                    chain = chains[value]
                    lines.append(f"{chain[step + 1]} = {chain[step]}.")
            if draw.shuffle:
                random.Random(f"{draw.seed}:{story_id}:order").shuffle(lines)
            question = f"So {chains[answer][hops]} ="
            yield Story(story_id, " ".join([*lines, question]), answer, hops, VALUES)

    def minimal_change(self, story: Story) -> Counterfactual | None:
        """Point the chain's second line to the first variable of another chain, so each value is still there once."""
        first_variable = {value: variable for variable, value in _FIRST_LINE.findall(story.prompt)}
        if len(first_variable) < len(VALUES):
            return None
        new_answer = _previous_value(story.answer)
        prompt = _reassign(story.prompt, first_variable[story.answer], first_variable[new_answer])
        return Counterfactual(prompt, new_answer, link=2)

    def patching_pairs(self, story: Story) -> list[Pair]:
        """One pair, in which the asked chain starts from another value."""
        new_answer = _previous_value(story.answer)
        counterfactual = _reassign(story.prompt, story.answer, new_answer)
        details = {"answers": [story.answer, new_answer]}
        return [Pair(story.id, story.id, story.hops, 1, story.prompt, counterfactual, VALUES, details)]

    def pairs(self, kind: str, hops: Sequence[int], per_link: int, *, seed: int) -> list[Pair]:
        rng = random.Random(f"{seed}:binding:pairs")
        pairs = []
        for story in self.generate([(level, per_link) for level in hops], seed=seed, split="pairs"):
            new_answer = rng.choice([value for value in VALUES if value != story.answer])
            counterfactual = _reassign(story.prompt, story.answer, new_answer)
            pairs.append(Pair(story.id, story.id, story.hops, 1, story.prompt, counterfactual, VALUES))
        return pairs


def _draw_chains(length: int, rng: random.Random) -> dict[str, list[str]]:
    """For each value, a list of the value itself and then the variables that are 1 to `length` hops from it."""
    needed = length * len(VALUES)
    alphabet = string.ascii_letters[: max(26, needed)]  # capitals only if the small letters run out
    variables = iter(rng.sample(alphabet, needed))
    return {value: [value, *islice(variables, length)] for value in VALUES}


def _previous_value(value: str) -> str:
    return VALUES[VALUES.index(value) - 1]


def _reassign(prompt: str, old: str, new: str) -> str:
    """The prompt with `new` on the right of the line that has `old` there."""
    return prompt.replace(f"= {old}.", f"= {new}.")


_PAIRS = PairKind("binding", "binding pairs", "The value at the head of the chain that is asked for is replaced.")
TASKS = [Binding("binding", "binding-chains-letters", pair_kinds=(_PAIRS,), can_shuffle=True)]
