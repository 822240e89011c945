import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopdepth.errors import HopdepthError
from hopdepth.stories import generate_stories
from hopdepth.tasks.audit import audit_stories
from hopdepth.tasks.family.anonymise import anonymise_story
from hopdepth.tasks.family.relations import RELATION
from hopdepth.tasks.registry import tasks

FAMILY = tasks()["clutrr"]
STYLES = ["clutrr", "strict", "matched", "entailed", "binding"]


def sentences(story):
    return story.prompt.split(". ")[:-1]


def names(text):
    return set(re.findall(r"\b[A-Z]\w+", text)) - {"The", "Therefore"}


def follow(prompt):
    """The value of the variable asked for, and the assignments that lead to it."""
    bound, (name,) = dict(re.findall(r"(\w+) = (\w+)\.", prompt)), re.findall(r"So (\w) =$", prompt)
    steps = 0
    while name in bound:
        name, steps = bound[name], steps + 1
    return name, steps


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 15), st.sampled_from(["strict", "matched"]), st.booleans())
def test_strict_and_matched_labels_follow_from_the_text_along_a_path_with_no_shortcut(seed, hops, style, shuffle):
    stories = generate_stories([hops], 7, seed=seed, style=style, shuffle=shuffle)
    audited = audit_stories(FAMILY, [*stories, anonymise_story(stories[0], seed=0)])
    assert set(audited.label) == {"entailed"} and set(audited.shortest_path) == {hops}
    assert not audited.person_recurs.any()


def test_strict_stories_have_different_people_and_even_answers_at_every_hop_count():
    stories = generate_stories(range(2, 16), 28, seed=0, style="strict")
    assert all(len(names(story.prompt)) == len(sentences(story)) + 1 == story.hops + 1 for story in stories)
    assert set(Counter((story.hops, story.answer) for story in stories).values()) == {2}
    uneven = Counter(RELATION[story.answer] for story in generate_stories([10], 100, seed=1, style="strict"))
    assert sorted(uneven.values()) == [14] * 5 + [15] * 2


def test_matched_stories_have_the_same_lengths_at_every_hop_count():
    stories = generate_stories([2, 5, 10], 21, seed=0, style="matched")
    counts = Counter((story.hops, len(sentences(story))) for story in stories)
    assert counts == {(hops, length): 7 for hops in (2, 5, 10) for length in (10, 13, 16)}
    for story in stories:
        chain = story.details["people"][: story.hops + 1]
        own = [sentence for sentence in sentences(story) if names(sentence) & set(chain)]
        assert [names(sentence) for sentence in own] == [set(chain[i : i + 2]) for i in range(story.hops)]
        assert story.details["sentences"] == len(sentences(story))
    first = [sentences(s)[0] for s in stories if s.hops == 2]
    assert 0 < sum(s.details["people"][0] in names(f) for s, f in zip(stories, first, strict=False)) < 12


@pytest.mark.parametrize("style", ["strict", "matched", "entailed"])
def test_no_style_trains_on_a_pattern_that_another_marks_as_held_out(style):
    def patterns(stories):
        return {tuple(story.details["relations"]) for story in stories}

    test = [s for each in (style, "clutrr") for s in generate_stories([3, 4], 56, seed=0, style=each)]
    train = [s for each in (style, "clutrr") for s in generate_stories([3, 4], 150, seed=0, style=each, split="train")]
    held_out = [story for story in test if story.details["held_out"]]
    assert len(held_out) > 0.9 * len(test) and not patterns(held_out) & patterns(train)


def test_entailed_stories_are_the_papers_without_the_unsound_ones():
    paper = generate_stories([6], 40, seed=0)
    sound = [
        story for story, label in zip(paper, audit_stories(FAMILY, paper).label, strict=True) if label == "entailed"
    ]
    assert len(sound) < 40 and generate_stories([6], len(sound), seed=0, style="entailed") == sound


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_binding_storys_answer_is_its_hops_away_and_its_length_is_fixed(shuffle):
    stories = generate_stories([2, 7, 15], 30, seed=0, style="binding", shuffle=shuffle)
    assert all(follow(story.prompt) == (story.answer, story.hops) for story in stories)
    assert {len(story.prompt.split()) for story in stories} == {3 * 45 + 3}
    assert set(Counter((story.hops, story.answer) for story in stories).values()) == {10}


def test_copying_the_value_in_the_same_place_of_the_first_round_is_a_guess():
    right = []
    for story in generate_stories([2, 3], 300, seed=0, style="binding"):
        lines = [sentence.split(" = ") for sentence in sentences(story)]
        place = [name for name, _ in lines].index(story.prompt[-3])
        right.append(lines[place % 3][1] == story.answer)
    assert np.mean(right) == pytest.approx(1 / 3, abs=0.06)


def test_a_binding_pair_differs_in_one_word_which_is_the_answer():
    for pair in tasks()["binding"].pairs("binding", [2, 4], 9, seed=0):
        words = zip(pair.original.split(), pair.counterfactual.split(), strict=True)
        (changed,) = [(a, b) for a, b in words if a != b]
        assert changed == tuple(f"{follow(prompt)[0]}." for prompt in (pair.original, pair.counterfactual))


@pytest.mark.parametrize("style", STYLES)
def test_every_style_is_seeded_and_shuffling_changes_only_the_order(style):
    plain, shuffled = (generate_stories([4], 9, seed=3, style=style, shuffle=shuffle) for shuffle in (False, True))
    assert plain[:4] == generate_stories([4], 4, seed=3, style=style) != generate_stories([4], 4, seed=4, style=style)
    assert plain != shuffled and len({story.id for story in plain}) == 9
    for one, other in zip(plain, shuffled, strict=True):
        assert (sorted(sentences(one)), one.answer) == (sorted(sentences(other)), other.answer)


def test_an_unknown_style_is_refused():
    with pytest.raises(HopdepthError, match="Did you mean 'strict'"):
        generate_stories([2], 1, seed=0, style="strickt")
