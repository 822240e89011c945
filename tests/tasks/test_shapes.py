"""Shapes in which graded tasks are published. The rows are made up."""

import json
from unittest.mock import Mock

import pandas as pd
import pytest

from hopdepth.cli import commands
from hopdepth.errors import HopdepthError
from hopdepth.stories import read_stories

ROWS = [{"input": "Is a mip a tor?", "target": "yes"}, {"input": "Is a tor a mip?", "target": "no"}]
NAMES = {"prompt": "input", "answer": "target", "hops": "3"}
ASKED = [
    {"text": "Bo is big.", "label": "true", "meta": {"QDep": "2"}},
    {"text": "Bo is red.", "label": "false", "meta": {"QDep": 3}},
]
TEXTS = [{"id": f"t{n}", "context": f"Rule {n}.", "questions": ASKED} for n in range(2)]
WITHIN = {"prompt": "{context} {questions.text}", "answer": "questions.label", "hops": "questions.meta.QDep"}


@pytest.fixture
def saved(tmp_path):
    def save(content, indent=2):
        (path := tmp_path / "task.json").write_text(json.dumps(content, indent=indent))
        return path

    return save


@pytest.mark.parametrize("indent", [None, 2])
def test_rows_under_a_key_are_those_of_a_plain_list(saved, indent):
    expected = read_stories(saved(ROWS), columns=NAMES)
    found = read_stories(saved({"note": "v1", "authors": [{"name": "x"}], "examples": ROWS}, indent), columns=NAMES)
    assert found == expected and [story.hops for story in found] == [3, 3]
    split = read_stories(saved({"train": ROWS[:1], "test": ROWS[1:]}, indent), columns=NAMES)
    assert [story.details["split"] for story in split] == ["train", "test"]


@pytest.mark.parametrize("form", ["lines", "one line", "list", "parquet"])
def test_each_question_of_a_row_is_a_story_of_one_cluster(tmp_path, form):
    path, texts = tmp_path / "task", TEXTS[: 1 if form == "one line" else 2]
    if form == "parquet":
        pd.DataFrame(json.loads(json.dumps(texts).replace('"2"', "2"))).to_parquet(path)
    else:
        path.write_text(json.dumps(texts, indent=1) if form == "list" else "\n".join(map(json.dumps, texts)))
    stories = read_stories(path, columns=WITHIN)
    assert [(s.id, s.prompt, s.answer, s.hops) for s in stories[:2]] == [
        ("t0-1", "Rule 0. Bo is big.", "true", 2),
        ("t0-2", "Rule 0. Bo is red.", "false", 3),
    ]
    assert pd.Series([story.details["cluster"] for story in stories]).value_counts().tolist() == [2] * len(texts)


@pytest.mark.parametrize(
    ("answer", "candidates"), [("B", ("A", "B")), ("(B)", ("(A)", "(B)")), ("B) No", ("A) Yes", "B) No"))]
)
def test_options_stand_in_the_prompt_and_are_the_rows_candidates(saved, answer, candidates):
    row = {"question": "Is it?", "options": ["A) Yes", "B) No"], "answer": answer, "steps": ["a", "b", "c"]}
    columns = {"prompt": "{question}\n{options}\nAnswer:", "candidates": "options", "hops": "steps"}
    (story,) = read_stories(saved([row]), columns=columns)
    assert (story.prompt, story.hops) == ("Is it?\nA) Yes\nB) No\nAnswer:", 3)
    assert (story.answer, story.candidates) == (answer, candidates)


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ({"easy": ROWS, "hard": ROWS}, NAMES, "several keys: easy, hard"),
        (
            TEXTS,
            WITHIN | {"hops": "questions.meta.depth"},
            r"(?s)no column `questions.meta.depth`.*questions.meta.QDep",
        ),
        ([TEXTS[0] | {"more": ASKED}], WITHIN | {"answer": "more.label"}, "several lists"),
    ],
)
def test_what_is_ambiguous_or_missing_is_named(saved, content, columns, message):
    with pytest.raises(HopdepthError, match=message):
        read_stories(saved(content), columns=columns)


def test_check_lists_the_fields_of_a_file_that_needs_columns(saved, monkeypatch):
    monkeypatch.setattr(commands, "logging", Mock())  # or its settings would outlast the test
    for command in (["check", str(saved(TEXTS))], ["check", "gpt2", "--task", str(saved(TEXTS))]):
        with pytest.raises(SystemExit, match=r"(?s)task.columns.*questions: a list of 2.*questions.meta.QDep: '2'"):
            commands.main(command)
