"""From a file's rows to stories."""

import json
import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hopdepth.errors import HopdepthError
from hopdepth.family.relations import spelling
from hopdepth.files import FORMAT_VERSION, PathLike, require_known_format
from hopdepth.reading import clutrr
from hopdepth.reading.rows import Row, read_rows
from hopdepth.tasks import FAMILY_ANSWERS, Story
from hopdepth.text import straight, straighten

log = logging.getLogger(__name__)
_OWN_COLUMNS = {*Story.__dataclass_fields__, "format_version"}
_SPLITS = {"train": "train", "training": "train", "test": "test"}


def read_stories(path: PathLike, *, candidates: Sequence[str] | None = None) -> list[Story]:
    """Read a JSONL, CSV, TSV or Parquet file with `prompt`, `answer` and `hops`, or a released CLUTRR file.

    The candidate answers are `candidates`, else those of a `candidates` column, else the 14 relations if the
    answers are relations, else the answers that occur. Other columns go into each story's `details`.
    """
    rows = read_rows(path)
    if rows and clutrr.is_clutrr(rows[0]):
        rows = _within_the_fourteen([clutrr.as_own_layout(row) for row in rows], path)
    if not rows:
        raise HopdepthError(f"{path} holds no stories.")
    stories = [_story(row, f"story-{number}") for number, row in enumerate(rows, start=1)]
    seen: set[str] = set()
    for row, story in zip(rows, stories, strict=True):
        if story.id in seen:
            raise row.error(f"the id {story.id!r} is used twice.")
        seen.add(story.id)

    # A spreadsheet often has the candidates in its first row alone.
    stated = tuple(candidates or next((story.candidates for story in stories if story.candidates), ()))
    shared = stated or _implied_candidates(rows, stories, path)
    prompts = straighten([story.prompt for story in stories])
    return [
        _with_candidates(row, replace(story, prompt=prompt), shared if candidates else story.candidates or shared)
        for row, story, prompt in zip(rows, stories, prompts, strict=True)
    ]


def _within_the_fourteen(rows: list[Row], path: PathLike) -> list[Row]:
    if others := Counter(row.cells["answer"] for row in rows if row.cells["answer"] not in FAMILY_ANSWERS):
        listed = ", ".join(f"{count} {answer}" for answer, count in others.most_common())
        message = "%s: left out %d of %d rows, whose answers are not among the 14 relations (%s)."
        log.warning(message, path, others.total(), len(rows), listed)
    return [row for row in rows if row.cells["answer"] in FAMILY_ANSWERS]


def _story(row: Row, default_id: str) -> Story:
    require_known_format(row.whole_number("format_version") if row.has("format_version") else FORMAT_VERSION, row.where)
    if not isinstance(details := row.cells["details"] if row.has("details") else {}, dict):
        details = {"details": details}
    details = {key: value for key, value in row.cells.items() if key not in _OWN_COLUMNS and row.has(key)} | details
    if row.has("counterfactual"):
        details["counterfactual"] = straight(row.text("counterfactual"))
    if row.has("link"):
        details["link"] = row.whole_number("link")
    if row.has("split"):
        details["split"] = _SPLITS.get(row.text("split").lower(), row.text("split"))
    return Story(
        id=row.text("id") if row.has("id") else default_id,
        prompt=row.text("prompt"),
        answer=straight(row.text("answer")),
        hops=row.whole_number("hops"),
        candidates=_listed(row) if row.has("candidates") else (),
        details=details,
    )


def _listed(row: Row) -> tuple[str, ...]:
    listed = row.cells["candidates"]
    if isinstance(listed, str):
        text = listed.strip()
        listed = re.split(next((re.escape(mark) for mark in "|;," if mark in text), r"\s+"), text)
        if text.startswith("["):
            listed = None
            with suppress(ValueError):
                listed = json.loads(text if '"' in text else straight(text).replace("'", '"'))
    if not isinstance(listed, list):
        raise row.error(f"`candidates` must be a list, such as red|green|blue, not {row.cells['candidates']!r}.")
    return tuple(dict.fromkeys(filter(None, (straight(row.as_text("candidates", item)) for item in listed))))


def _implied_candidates(rows: list[Row], stories: list[Story], path: PathLike) -> tuple[str, ...]:
    relations = sum(spelling(story.answer) in FAMILY_ANSWERS for story in stories)
    if relations == len(stories):
        return FAMILY_ANSWERS
    if relations > len(stories) / 2:
        return ()  # a misspelt relation, or another task? An analysis will ask.
    spellings: dict[str, str] = {}
    for row, story in zip(rows, stories, strict=True):
        if (first := spellings.setdefault(story.answer.casefold(), story.answer)) != story.answer:
            raise row.error(
                f"the answer {story.answer!r} is {first!r} elsewhere. Use one spelling, or give candidates."
            )
    found = tuple(sorted(spellings.values()))
    log.info("%s: the candidates are its %d different answers.", path, len(found))
    return found


def _with_candidates(row: Row, story: Story, candidates: tuple[str, ...]) -> Story:
    if not candidates and spelling(story.answer) in FAMILY_ANSWERS:
        return replace(story, answer=spelling(story.answer))
    if not candidates or story.answer in candidates:
        return replace(story, candidates=candidates)
    alike = [candidate for candidate in candidates if spelling(candidate) == spelling(story.answer)]
    if len(alike) != 1:
        raise row.error(f"the answer {story.answer!r} is not among the candidates {list(candidates)}.")
    return replace(story, answer=alike[0], candidates=candidates)
