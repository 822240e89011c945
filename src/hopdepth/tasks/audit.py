"""Each story's label and shortcuts, and their summary by hop count."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from hopdepth.tasks.records import Story
from hopdepth.tasks.task import Task

LABELS = ("entailed", "ambiguous", "wrong", "contradictory", "unchecked")


def audit_stories(task: Task, stories: Sequence[Story]) -> pd.DataFrame:
    """A row for each story. A `guess_` column says whether that clue alone gets the answer."""
    table, found = (
        pd.DataFrame({"id": s.id, "hops": s.hops, "answer": s.answer} for s in stories),
        task.examine(stories),
    )
    table["label"], table["words"] = found.pop("label"), [len(story.prompt.split()) for story in stories]
    guesses = found.filter(like="guess_")
    majority = table.answer == table.groupby("hops").answer.transform(lambda each: each.mode()[0])
    return pd.concat([table, found.drop(columns=guesses.columns), majority.rename("guess_majority"), guesses], axis=1)


def by_hops(audited: pd.DataFrame) -> pd.DataFrame:
    groups = audited.groupby("hops")
    shares = pd.crosstab(audited.hops, audited.label, normalize="index").reindex(columns=LABELS, fill_value=0.0)
    balance = groups.answer.agg(answers="nunique", answer_entropy=_entropy)
    shape = audited.loc[:, "words":"guess_majority"].columns[1:-1]
    means = groups[[*shape, "words", *audited.filter(like="guess_")]].mean()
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


def looked_up(clues: pd.Series, answers: pd.Series) -> pd.Series:
    """Guess the commonest answer among the *other* stories with the same clue, so that nothing is memorised."""
    seen: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for index, clue in clues.items():
        seen[clue][answers[index]] += 1
    right = {}
    for index, clue in clues.items():
        others = seen[clue] - Counter([answers[index]])
        right[index] = max(sorted(others), key=others.__getitem__, default=None) == answers[index]
    return pd.Series(right, dtype="boolean")
