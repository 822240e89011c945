"""A task as data: the records that every analysis takes, and their JSONL files."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hopdepth.errors import HopdepthError
from hopdepth.runtime.files import FORMAT_VERSION, PathLike, digest, require_known_format, write_text

FAMILY_ANSWERS = (
    *("mother", "father", "grandfather", "grandmother", "son", "daughter", "grandson", "granddaughter"),
    *("brother", "sister", "uncle", "aunt", "nephew", "niece"),
)
_FEW_CANDIDATES = 100


@dataclass(frozen=True)
class Story:
    """One problem. `hops` is its difficulty; `details` holds whatever else its source knows about it."""

    id: str
    prompt: str
    answer: str
    hops: int
    candidates: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Pair:
    """A prompt, and its counterfactual with one word of link number `link` (from 1) replaced."""

    id: str
    story_id: str
    hops: int
    link: int
    original: str
    counterfactual: str
    candidates: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict, hash=False)


def candidates_of(stories: Sequence[Story]) -> tuple[str, ...]:
    """The answers that the stories choose from: as stated, or else the 14 relations."""
    if not stories:
        raise HopdepthError("There are no stories.")
    if not all(isinstance(story, Story) and isinstance(story.answer, str) for story in stories):
        raise HopdepthError("stories must be a list of `Story`, each with its answer as text.")
    first = stories[0].candidates
    others = (story for story in stories if story.candidates is not first)
    if odd := next((story for story in others if set(story.candidates) != set(first)), None):
        raise HopdepthError(
            f"Story {odd.id} has other candidate answers than story {stories[0].id}. A task has one set of them."
        )
    answers = {story.answer for story in stories}
    candidates = tuple(dict.fromkeys(stories[0].candidates))
    if len(candidates) == 1:
        raise HopdepthError(f"The only candidate answer is {candidates[0]!r}. Give `candidates`: two or more.")
    if not candidates:
        if answers <= set(FAMILY_ANSWERS):
            return FAMILY_ANSWERS
        # Guessing here would let one misspelt relation change the meaning of p_family.
        odd = next(story for story in stories if story.answer not in FAMILY_ANSWERS)
        raise HopdepthError(
            f"Story {odd.id} has the answer {odd.answer!r}, which is not one of the 14 family relations. "
            "Correct it, or give the stories `candidates`: the list of possible answers."
        )
    if odd_answers := sorted(answers - set(candidates)):
        raise HopdepthError(f"The answer {odd_answers[0]!r} is not among the candidates {list(candidates)!s:.300}.")
    return candidates


def write_records(path: PathLike, records: Sequence[Story] | Sequence[Pair]) -> None:
    write_text(path, "".join(_lines(records)))


def records_digest(records: Sequence[Story] | Sequence[Pair]) -> str:
    return digest(list(_lines(records)))


def record_line(record: Story | Pair, *left_out: str) -> str:
    fields = {name: value for name, value in vars(record).items() if name not in left_out}
    return json.dumps({"format_version": FORMAT_VERSION, **fields}) + "\n"


def _lines(records: Sequence[Story | Pair]) -> Iterator[str]:
    """A long list of candidates stands in the first row alone, or the file would grow with the square of the task."""
    first = records[0].candidates if records else ()
    for index, record in enumerate(records):
        repeats = index and len(first) > _FEW_CANDIDATES and (record.candidates is first or record.candidates == first)
        yield record_line(record, "candidates") if repeats else record_line(record)


def load_stories(path: PathLike) -> list[Story]:
    """Read back what `write_records` wrote. Users' files go through `read_stories`."""
    return [Story(**row) for row in _written_rows(path)]


def load_pairs(path: PathLike) -> list[Pair]:
    return [Pair(**row) for row in _written_rows(path)]


def _written_rows(path: PathLike) -> Iterator[dict[str, Any]]:
    first = None
    with Path(path).open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            require_known_format(row.pop("format_version"), path)
            first = tuple(row["candidates"]) if first is None else first
            yield row | {"candidates": tuple(row["candidates"]) if "candidates" in row else first}
