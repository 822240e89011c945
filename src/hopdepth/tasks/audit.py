"""Each story's label and shortcuts, and their summary by hop count."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hopdepth.runtime.progress import Progress
from hopdepth.tasks.family.logic.facts import Puzzle, puzzle_of
from hopdepth.tasks.family.logic.solver import LABELS, judge
from hopdepth.tasks.family.relations import GENDER, GENERATIONS, RELATION, spelling
from hopdepth.tasks.records import Story

GUESSES = ("majority", "last_word", "first_and_last_word", "generations")


def audit_stories(stories: Sequence[Story]) -> pd.DataFrame:
    """A row for each story. A `guess_` column says whether that clue alone gets the answer."""
    progress, rows = Progress(len(stories), "stories"), []
    for story in stories:
        puzzle = puzzle_of(story)
        label = judge(puzzle, spelling(story.answer)) if puzzle else "unchecked"
        about = {"id": story.id, "hops": story.hops, "answer": story.answer, "label": label}
        rows.append({**about, "words": len(story.prompt.split()), **(_structure(puzzle) if puzzle else {})})
        progress.advance()
    table = pd.DataFrame(rows).reindex(columns=[*about, "words", "person_recurs", "shortest_path", *GUESSES[1:]])
    table["guess_majority"] = table.answer == table.groupby("hops").answer.transform(lambda each: each.mode()[0])
    for clue in GUESSES[1:]:
        table[f"guess_{clue}"] = _guessed(table.pop(clue).dropna(), table.answer)
    return table.astype({"person_recurs": "boolean", "shortest_path": float})


def by_hops(audited: pd.DataFrame) -> pd.DataFrame:
    groups = audited.groupby("hops")
    shares = pd.crosstab(audited.hops, audited.label, normalize="index").reindex(columns=LABELS, fill_value=0.0)
    balance = groups.answer.agg(answers="nunique", answer_entropy=_entropy)
    means = groups[["person_recurs", "shortest_path", "words", *(f"guess_{clue}" for clue in GUESSES)]].mean()
    return pd.concat([groups.size().rename("stories"), shares, balance, means.astype(float)], axis=1).reset_index()


def describe(audited: pd.DataFrame) -> str:
    counts = audited.label.value_counts()
    summary = by_hops(audited).set_index("hops").dropna(axis=1, how="all")
    guesses = summary.filter(like="guess_").rename(columns=lambda name: name.removeprefix("guess_"))
    parts = {
        "Does the label follow from the text? (share of stories)": summary[["stories", *LABELS]],
        "Shape (entropy in nats; path in links; length in words)": summary.iloc[:, 1 + len(LABELS) : -guesses.shape[1]],
        "Right by a trivial guess (share of stories)": guesses,
    }
    total = f"{len(audited)} stories: " + ", ".join(f"{counts.get(label, 0)} {label}" for label in LABELS)
    shown = (
        f"{title}\n{part.reset_index().to_string(index=False, float_format='%.2f')}" for title, part in parts.items()
    )
    return "\n\n".join([total, *shown])


def _entropy(answers: pd.Series) -> float:
    shares = answers.value_counts(normalize=True)
    return float((shares * np.log(1 / shares)).sum())


def _structure(puzzle: Puzzle) -> dict[str, Any]:
    steps = defaultdict(list)
    for first, second, word in puzzle.facts:
        steps[first].append((second, GENERATIONS[RELATION[word]]))
        steps[second].append((first, -GENERATIONS[RELATION[word]]))
    reached, waiting = {puzzle.first: (0, 0)}, [puzzle.first]
    for person in waiting:
        for other, generations in steps[person]:
            if other not in reached:
                reached[other] = (reached[person][0] + 1, reached[person][1] + generations)
                waiting.append(other)
    distance, generation = reached.get(puzzle.last, (None, None))
    gender = next((GENDER[word] for _, person, word in puzzle.facts if person == puzzle.last), None)
    words = [word for _, _, word in puzzle.facts]
    return {
        # A chain without a loop has one more person than it has links.
        "person_recurs": len(reached) <= sum(first in reached for first, _, _ in puzzle.facts),
        "shortest_path": distance,
        "last_word": words[-1],
        "first_and_last_word": (words[0], words[-1]),
        "generations": (generation, gender),
    }


def _guessed(clues: pd.Series, answers: pd.Series) -> pd.Series:
    """Guess the commonest answer among the *other* stories with the same clue, so that nothing is memorised."""
    seen: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for index, clue in clues.items():
        seen[clue][answers[index]] += 1
    right = {}
    for index, clue in clues.items():
        others = seen[clue] - Counter([answers[index]])
        right[index] = max(sorted(others), key=others.__getitem__, default=None) == answers[index]
    return pd.Series(right, dtype="boolean")
