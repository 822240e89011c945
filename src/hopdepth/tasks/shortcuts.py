"""Guesses that need no understanding of a story, only of which candidates its prompt mentions."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import fmean

import pandas as pd

from hopdepth.tasks.candidates import Candidates
from hopdepth.tasks.records import Story

_PIECE = re.compile(r"[\w-]+|\S")
_SENTENCE_END = re.compile(r"[.?!]\s")


def mentions(stories: Sequence[Story], candidates: Candidates) -> list[list[str]]:
    """For each story, those of its candidates that its prompt holds as words, in order."""
    spelt = [{tuple(_PIECE.findall(word)): word for word in own} for own in candidates.sets]
    sizes = [sorted(set(map(len, own)) - {0}, reverse=True) for own in spelt]

    def found(pieces: list[str], code: int) -> Iterator[str]:
        start = 0
        while start < len(pieces):
            known = (key for size in sizes[code] if (key := tuple(pieces[start : start + size])) in spelt[code])
            if key := next(known, ()):
                yield spelt[code][key]
            start += len(key) or 1

    return [list(found(_PIECE.findall(s.prompt), code)) for s, code in zip(stories, candidates.codes, strict=True)]


def mention_guesses(stories: Sequence[Story], mentioned: Sequence[list[str]]) -> pd.DataFrame:
    """Whether the first, the last and the commonest answer that a prompt mentions is the right one."""
    return pd.DataFrame(
        {
            "guess_first_mentioned": found[:1] == [story.answer],
            "guess_last_mentioned": found[-1:] == [story.answer],
            "guess_most_mentioned": [word for word, _ in Counter(found).most_common(1)] == [story.answer],
        }
        for story, found in zip(stories, mentioned, strict=True)
    )


def majority_guess(stories: Sequence[Story], candidates: Candidates) -> float:
    """The commonest answer's share. If stories have candidates of their own, a blind choice may do better."""
    commonest = Counter(story.answer for story in stories).most_common(1)[0][1] / len(stories)
    return max(commonest, fmean(1 / len(candidates.sets[code]) for code in candidates.codes))


def chance(stories: Sequence[Story], candidates: Candidates, mentioned: Sequence[list[str]]) -> float:
    """The better of the majority guess, and a blind choice among the candidates that each prompt offers."""
    blind, by_words = [], cache(lambda code: _by_rarest_word(candidates.sets[code]))
    # Where answers are pooled from the stories, the other answer that a prompt offers may be no story's. By Good and
    # Turing's estimate, that is as likely as it is that a story's answer is no other story's.
    unseen = list(Counter(story.answer for story in stories).values()).count(1) / len(stories)
    for story, code, found in zip(stories, candidates.codes, mentioned, strict=True):
        guess = 0.0
        if story.answer in found:
            guess = 1 / len(set(found)) if len(set(found)) > 1 else unseen / 2
        if choice := next((part for part in _SENTENCE_END.split(story.prompt[-500:])[:-4:-1] if " or " in part), None):
            words = _words(choice)
            fitting = [one for word in words for one, own in by_words(code).get(word, ()) if own <= words]
            guess = max(guess, 1 / len(fitting) if story.answer in fitting else 0)
        blind.append(guess)
    return max(fmean(blind), majority_guess(stories, candidates))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _by_rarest_word(candidates: Sequence[str]) -> dict[str, list[tuple[str, set[str]]]]:
    words = {one: own for one in candidates if (own := _words(one))}
    counts, index = Counter(word for own in words.values() for word in own), defaultdict(list)
    for one, own in words.items():
        index[min(own, key=counts.__getitem__)].append((one, own))
    return index
