"""Guesses that need no understanding of a story, only of which candidates its prompt mentions."""

import re
from collections.abc import Sequence
from statistics import fmean

import pandas as pd

from hopdepth.tasks.records import Story


def mentions(stories: Sequence[Story]) -> list[list[str]]:
    """For each story, the answers that its prompt holds as words, in order."""
    answers = sorted({story.answer for story in stories} | set(stories[0].candidates), key=len)
    pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, reversed(answers)))})(?![\w-])")
    return [pattern.findall(story.prompt) for story in stories]


def mention_guesses(stories: Sequence[Story]) -> pd.DataFrame:
    """Whether the first, the last and the commonest answer that a prompt mentions is the right one."""
    return pd.DataFrame(
        {
            "guess_first_mentioned": found[:1] == [story.answer],
            "guess_last_mentioned": found[-1:] == [story.answer],
            "guess_most_mentioned": max(found, key=found.count, default=None) == story.answer,
        }
        for story, found in zip(stories, mentions(stories), strict=True)
    )


def chance(stories: Sequence[Story]) -> float:
    """The better of always giving the commonest answer, and of a blind choice among those that a prompt mentions."""
    offered = map(set, mentions(stories))
    blind = fmean(
        (s.answer in some) / len(some) if len(some) > 1 else 0 for s, some in zip(stories, offered, strict=True)
    )
    return max(blind, float(pd.Series([story.answer for story in stories]).value_counts(normalize=True).max()))
