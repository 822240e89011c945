"""The tokens on which a story is scored. Each is predicted from the prompt and the answer's tokens before it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hopdepth.errors import HopdepthError, listed
from hopdepth.prompts.tokens import Reader, Tokens, common_start, continuations, encode_prompts, is_spaced, require_fit
from hopdepth.runtime.text import require_text
from hopdepth.tasks.candidates import candidates_for
from hopdepth.tasks.records import Story

STOP = -1  # where an answer ends and another goes on, as "Mexico" and "Mexico City" do


@dataclass(frozen=True)
class Step:
    before: tuple[int, ...]  # the answer's tokens so far
    token: int
    choices: tuple[int, ...]  # the tokens by which candidates go on from here
    may_stop: bool  # whether a candidate ends here


class Candidates:
    """One set of candidate answers, as a tree of tokens."""

    def __init__(self, model: Reader, answers: Sequence[str], spaced: bool = True) -> None:
        self.model, self.spaced, pieces = model, spaced, continuations(model, answers, spaced)
        self.start = common_start(pieces)  # such as the space before digits, which moves into the prompt
        self.tokens = {answer: tuple(tokens[len(self.start) :]) for answer, tokens in pieces.items()}
        self._ending: dict[tuple[int, ...], str] = {}
        onward: dict[tuple[int, ...], dict[int, None]] = defaultdict(dict)
        for answer, tokens in self.tokens.items():
            if (other := self._ending.setdefault(tokens, answer)) != answer:
                raise HopdepthError(f"For {model.name} the answers {other!r} and {answer!r} are the same tokens.")
            if tokens[0] == model.tokenizer.unk_token_id:
                raise HopdepthError(f"The tokenizer of {model.name} does not know the answer {answer!r}.")
            for place, token in enumerate(tokens):
                onward[tokens[:place]][token] = None
        self._choices = {before: tuple(tokens) for before, tokens in onward.items()}
        self.steps = cache(self._steps)

    def _steps(self, answer: str) -> list[Step]:
        """As far as the answer parts from every other and has a whole character, or with `whole_answers`, all."""
        tokens = self.tokens[answer]
        steps = [
            Step(tokens[:place], token, self._choices[tokens[:place]], tokens[:place] in self._ending)
            for place, token in enumerate([*tokens, STOP])
            if tokens[:place] in self._choices
        ]
        if self.model.prompting.whole_answers:
            return steps
        count = max([1, *(place for place, step in enumerate(steps, 1) if len(step.choices) + step.may_stop > 1)])
        while count < len(tokens) and not self._says_something(tokens[:count]):
            count += 1
        return steps[:count]

    def _says_something(self, tokens: tuple[int, ...]) -> bool:
        text = self.model.tokenizer.decode([*self.start, *tokens])
        return bool(text.strip()) and not text.endswith("\N{REPLACEMENT CHARACTER}")


@dataclass(frozen=True)
class Scoring:
    """Stories as tokens. Most have one step; the rows of an analysis are the steps of all of them, in order."""

    prompts: list[Tokens]
    steps: list[list[Step]]

    @property
    def rows(self) -> list[Tokens]:
        return [
            [*prompt, *step.before] for prompt, steps in zip(self.prompts, self.steps, strict=True) for step in steps
        ]

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.fromiter(map(len, self.steps), np.int64)

    @property
    def first_rows(self) -> NDArray[np.int64]:
        return np.cumsum(self.counts) - self.counts

    def __getitem__(self, stories: Sequence[int] | NDArray[np.int64]) -> "Scoring":
        return Scoring([self.prompts[index] for index in stories], [self.steps[index] for index in stories])


def candidate_trees(model: Reader, stories: Sequence[Story]) -> list[Candidates]:
    """One for each story. Stories with the same candidates share it."""
    tree = cache(lambda answers, spaced: Candidates(model, answers, spaced))
    # By identity first, since hashing thousands of candidates for each story would be slow.
    known: dict[tuple[int, bool], Candidates] = {}
    trees, spaced = [], cache(lambda ending: is_spaced(model, ending))
    for story, answers in zip(stories, candidates_for(stories), strict=True):
        key = id(answers), spaced(require_text(story.prompt)[-2:])
        trees.append(known.get(key) or known.setdefault(key, tree(answers, key[1])))
    return trees


def encode_stories(model: Reader, stories: Sequence[Story]) -> Scoring:
    stories = listed("stories", stories)
    trees = candidate_trees(model, stories)
    # A space at a prompt's end is the one before its answer.
    texts = [s.prompt.removesuffix(" ") if tree.spaced else s.prompt for s, tree in zip(stories, trees, strict=True)]
    prompts = [tokens + tree.start for tokens, tree in zip(encode_prompts(model, texts), trees, strict=True)]
    steps = [tree.steps(story.answer) for story, tree in zip(stories, trees, strict=True)]
    for text, tokens, own in zip(texts, prompts, steps, strict=True):
        require_fit(model, text, len(tokens) + len(own[-1].before))
    return Scoring(prompts, steps)
