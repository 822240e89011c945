"""From one variant's result tables on one story set to the depths that slopes are fitted to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from hopdepth.analyses import crossings as measures
from hopdepth.plots.intervals import mean_interval
from hopdepth.tables import read_table
from hopdepth.tasks.family.relations import RELATION
from hopdepth.tasks.records import Pair, Story, load_pairs, load_stories

Source = dict[str, Any]  # as planned by study.questions
_ABOVE_GUESSING = 0.05


@dataclass(frozen=True)
class Sample:
    labels: dict[str, Any]
    depths: pd.DataFrame
    accuracy: float
    majority_guess: float
    solved: bool

    def fits(self) -> Iterator[tuple[str, list[str]]]:
        """Each term that gets a slope, and what is fitted beside it."""
        fixed = [name for name in ("replacement", "sentences") if name in self.depths]
        yield "hops", fixed
        if "sentences" in fixed:
            yield "sentences", ["hops"]
        if "other_links" in self.depths:
            yield "other_links", ["sibling_links", *fixed]
            yield "sibling_links", ["other_links", *fixed]


def samples(source: Source, plausible: float) -> Iterator[Sample]:
    files = source["files"]
    stories, lens = load_stories(files["stories"]), read_table(files["lens"])
    if "audit" in files:
        entailed = set(read_table(files["audit"]).query("label == 'entailed'").id)
        stories = [story for story in stories if story.id in entailed]
    about, answers = about_stories(stories), measures.answer_depth(lens)
    skill = _skill(answers[answers.story_id.isin(about.story_id)], stories)

    def sample(measure: str, depths: pd.DataFrame, direction: str = "") -> Sample:
        return Sample(source["labels"] | {"measure": measure, "direction": direction}, depths, *skill)

    if "patching" in files:
        curves, pairs = read_table(files["patching"]), about_pairs(load_pairs(files["pairs"]))
        for direction in source["directions"]:
            for measure, depths in measures.patching_depths(curves[curves.source == direction]).items():
                yield sample(measure, depths.merge(pairs, on="pair_id"), direction)
        return
    if source["labels"]["control"] != "matched":
        about = about.drop(columns="sentences", errors="ignore")
    yield sample("answer", answers.merge(about, on="story_id"))
    yield sample("plausibility", measures.plausibility_depth(lens, plausible).merge(about, on="story_id"))
    if "skipping" in files:
        yield sample("skipping", measures.skipping_centre(read_table(files["skipping"])).merge(about, on="story_id"))


def about_stories(stories: list[Story]) -> pd.DataFrame:
    rows = []
    for story in stories:
        row: dict[str, Any] = {"story_id": story.id, "cluster": str(story.details.get("cluster", story.prompt))}
        if words := story.details.get("relations"):
            siblings = sum(RELATION[word] == "sibling" for word in words)
            row |= {"cluster": " ".join(words), "sentences": story.details["sentences"]}
            row |= {"sibling_links": siblings, "other_links": len(words) - siblings}
        rows.append(row)
    return pd.DataFrame(rows, columns=None if rows else ["story_id", "cluster"])


def about_pairs(pairs: list[Pair]) -> pd.DataFrame:
    return pd.DataFrame({"pair_id": pair.id, "cluster": _cluster(pair), "replacement": _kind(pair)} for pair in pairs)


def _cluster(pair: Pair) -> str:
    # A user's file has a row, and so an id, for each counterfactual of one prompt.
    return pair.details.get("cluster", pair.story_id if pair.details else pair.original)


def _kind(pair: Pair) -> str:
    if not (words := pair.details.get("relations")):
        return f"link {pair.link}"
    place = "first" if pair.link == 1 else "last" if pair.link == pair.hops else "inner"
    return f"{place} {RELATION[words[pair.link - 1]]} to {RELATION[pair.details['replacement']]}"


def _skill(answers: pd.DataFrame, stories: list[Story]) -> tuple[float, float, bool]:
    if not stories:
        return float("nan"), float("nan"), False
    accuracy = mean_interval(answers.assign(whole=0), ["whole"], "crossed").iloc[0]
    majority = float(pd.Series(story.answer for story in stories).value_counts(normalize=True).max())
    return float(accuracy["mean"]), majority, bool(accuracy.low > majority + _ABOVE_GUESSING)
