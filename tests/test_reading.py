import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopdepth.corpus import read_corpus
from hopdepth.errors import HopdepthError
from hopdepth.stories import Story, generate_stories, read_stories
from hopdepth.tasks import FAMILY_ANSWERS, candidates_of, write_records

ROW = {"prompt": "Zoë is Al's son. Therefore, Zoë is Al's", "answer": "son", "hops": 1}
words = st.text(min_size=1).filter(lambda text: text == text.strip() and "\N{RIGHT SINGLE QUOTATION MARK}" not in text)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(words, words, st.integers(0, 99))
def test_any_story_survives_writing_and_reading(tmp_path_factory, prompt, answer, hops):
    path = tmp_path_factory.getbasetemp() / "round-trip.jsonl"
    stories = [Story("a", prompt, answer, hops, (answer,), {"note": prompt}), *generate_stories([3], 1, seed=hops)]
    write_records(path, stories)
    assert read_stories(path) == stories


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n\r\n"])
def test_encodings_line_ends_and_stray_spaces_change_nothing(tmp_path, encoding, newline):
    rows = [ROW, {"prompt": ROW["prompt"] + " ", "answer": " son", "hops": "1"}]
    (tmp_path / "s.jsonl").write_bytes(newline.join(json.dumps(r, ensure_ascii=False) for r in rows).encode(encoding))
    assert read_stories(tmp_path / "s.jsonl") == [Story(f"story-{n}", ROW["prompt"], "son", 1) for n in (1, 2)]


@pytest.mark.parametrize(
    ("second_line", "message"),
    [
        ("{", "line 2: not JSON"),
        ("[1]", "line 2: each line must be one JSON object"),
        ('{"prompt": "x", "hops": 2}', "line 2: `answer` is missing"),
        (json.dumps(ROW | {"hops": 2.5}), "line 2: `hops` must be a whole number"),
        (json.dumps(ROW | {"hops": True}), "line 2: `hops` must be a whole number"),
        (json.dumps(ROW | {"prompt": " "}), "line 2: `prompt` must be some text"),
        (json.dumps(ROW | {"id": "story-1"}), "line 2: the id 'story-1' is used twice"),
        (json.dumps(ROW | {"format_version": 99}), "line 2 has format version 99"),
    ],
)
def test_a_broken_row_is_refused_with_its_line(tmp_path, second_line, message):
    (tmp_path / "s.jsonl").write_text(f"{json.dumps(ROW)}\n{second_line}\n")
    with pytest.raises(HopdepthError, match=message):
        read_stories(tmp_path / "s.jsonl")


def test_candidates_are_never_guessed():
    assert candidates_of([Story("a", "x", "son", 2)]) == FAMILY_ANSWERS
    assert candidates_of([Story("a", "x", "red", 2, ("red", "blue"))]) == ("red", "blue")
    with pytest.raises(HopdepthError, match="'neice'"):
        candidates_of([Story("a", "x", "son", 2), Story("b", "x", "neice", 2)])
    with pytest.raises(HopdepthError, match="not among"):
        candidates_of([Story("a", "x", "green", 2, ("red", "blue"))])


def test_a_corpus_is_the_same_from_a_raw_file_and_from_the_hubs_layout(tmp_path):
    (tmp_path / "wiki.raw").write_bytes(b" \r\n = Title = \r\n \r\n Text . \r\n")
    pd.DataFrame({"text": ["", " = Title = \n", "", " Text . \n"]}).to_parquet(tmp_path / "wiki.parquet")
    assert read_corpus(tmp_path / "wiki.raw") == read_corpus(tmp_path / "wiki.parquet") == " = Title = \n\n\n Text . \n"
