"""Guesses that need no understanding of a story, only of which candidates its prompt mentions."""

import re
from collections.abc import Sequence
from statistics import fmean

import pandas as pd

from hopdepth.tasks.candidates import candidates_for, candidates_of
from hopdepth.tasks.records import Story


def mentions(stories: Sequence[Story]) -> list[list[str]]:
    """For each story, those of its candidates that its prompt holds as words, in order."""
    longest_first = sorted(candidates_of(stories), key=len, reverse=True)
    pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, longest_first))})(?![\w-])")
    offered = zip(stories, candidates_for(stories), strict=True)
    return [[word for word in pattern.findall(story.prompt) if word in own] for story, own in offered]


def majority_guess(stories: Sequence[Story]) -> float:
    """The commonest answer's share. If stories have candidates of their own, a blind choice may do better."""
    commonest = float(pd.Series([story.answer for story in stories]).value_counts(normalize=True).max())
    return max(commonest, fmean(1 / len(own) for own in candidates_for(stories)))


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
    """The better of the majority guess, and a blind choice among the candidates that a prompt mentions."""
    offered = map(set, mentions(stories))
    blind = fmean(
        (s.answer in some) / len(some) if len(some) > 1 else 0 for s, some in zip(stories, offered, strict=True)
    )
    return max(blind, majority_guess(stories))
