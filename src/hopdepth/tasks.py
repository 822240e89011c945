"""A task as data: the records that every analysis takes, and their JSONL files."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from hopdepth.errors import HopdepthError
from hopdepth.files import FORMAT_VERSION, PathLike, require_known_format, write_text
from hopdepth.text import read_text, straighten

FAMILY_ANSWERS = (
    *("mother", "father", "grandfather", "grandmother", "son", "daughter", "grandson", "granddaughter"),
    *("brother", "sister", "uncle", "aunt", "nephew", "niece"),
)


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
    details: dict[str, Any] = field(default_factory=dict, hash=False)


def candidates_of(stories: Sequence[Story]) -> tuple[str, ...]:
    """The answers that the stories choose from: as stated, or else the 14 relations."""
    stated = {tuple(story.candidates) for story in stories}
    if len(stated) > 1:
        raise HopdepthError("These stories have different candidate answers. Analyse each task on its own.")
    answers = {story.answer for story in stories}
    candidates = next(iter(stated), ())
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
        raise HopdepthError(f"The answer {odd_answers[0]!r} is not among the candidates {list(candidates)}.")
    return candidates


def write_records(path: PathLike, records: Sequence[Story] | Sequence[Pair]) -> None:
    rows = ({"format_version": FORMAT_VERSION, **asdict(record)} for record in records)
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def read_pairs(path: PathLike) -> list[Pair]:
    return [Pair(**row) for _, row in _rows(path)]


def read_stories(path: PathLike) -> list[Story]:
    """Read a JSONL file whose rows have `prompt`, `answer` and `hops`. Other keys go into `details`."""
    stories: dict[str, Story] = {}
    for where, row in _rows(path):
        story = _story(row, where, default_id=f"story-{len(stories) + 1}")
        if story.id in stories:
            raise HopdepthError(f"{where}: the id {story.id!r} is used twice.")
        stories[story.id] = story
    if not stories:
        raise HopdepthError(f"{path} holds no stories.")
    prompts = straighten([story.prompt for story in stories.values()])
    return [Story(**{**vars(s), "prompt": p}) for s, p in zip(stories.values(), prompts, strict=True)]


def _rows(path: PathLike) -> Iterator[tuple[str, dict[str, Any]]]:
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        where = f"{path}, line {number}"
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except json.JSONDecodeError as error:
            raise HopdepthError(f"{where}: not JSON ({error.msg}). Each line must be one object.") from error
        if not isinstance(row, dict):
            raise HopdepthError(f"{where}: each line must be one JSON object.")
        require_known_format(row.pop("format_version", FORMAT_VERSION), where)
        yield where, row


def _story(row: dict[str, Any], where: str, default_id: str) -> Story:
    for key in ("prompt", "answer", "hops"):
        if key not in row:
            raise HopdepthError(f"{where}: `{key}` is missing. The row has {list(row)}.")
    for key in ("prompt", "answer"):
        if not isinstance(row[key], str) or not row[key].strip():
            raise HopdepthError(f"{where}: `{key}` must be some text, not {row[key]!r}.")
    hops = re.fullmatch(r"\s*([0-9]{1,9})(\.0+)?\s*", str(row["hops"]))
    if not hops:
        raise HopdepthError(f"{where}: `hops` must be a whole number, not {row['hops']!r}.")
    candidates, details = row.get("candidates") or [], row.get("details") or {}
    if not isinstance(candidates, list) or not all(isinstance(c, str) and c.strip() for c in candidates):
        raise HopdepthError(f"{where}: `candidates` must be a list of words, not {candidates!r}.")
    if not isinstance(details, dict):
        raise HopdepthError(f"{where}: `details` must be an object, not {details!r}.")
    return Story(
        id=default_id if row.get("id") is None else str(row["id"]),
        # A space at the end would become the final token, where every analysis reads.
        prompt=row["prompt"].strip(),
        answer=row["answer"].strip(),
        hops=int(hops[1]),
        candidates=tuple(candidate.strip() for candidate in candidates),
        details={key: row[key] for key in row if key not in Story.__dataclass_fields__} | details,
    )
