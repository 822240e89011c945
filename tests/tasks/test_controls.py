"""The controls for the paper's stories: the strict, matched, entailed and sibling styles, and variable binding."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopdepth.errors import HopdepthError
from hopdepth.stories import generate_stories
from hopdepth.tasks.audit import audit_stories
from hopdepth.tasks.family.relations import RELATION
from hopdepth.tasks.family.text import anonymise_story
from hopdepth.tasks.registry import generated_tasks, tasks
from hopdepth.tasks.sets import Stories

FAMILY = tasks()["clutrr"]
STYLES = ["clutrr", "strict", "matched", "entailed", "siblings", "binding"]


def sentences(story):
    return story.prompt.split(". ")[:-1]


def names_in(text):
    return set(re.findall(r"\b[A-Z]\w+", text)) - {"The", "Therefore"}


def patterns(stories):
    return {tuple(story.details["relations"]) for story in stories}


def solve_binding(prompt):
    """The value of the variable asked for, and the number of assignments that lead to it."""
    assigned = dict(re.findall(r"(\w+) = (\w+)\.", prompt))
    (name,) = re.findall(r"So (\w) =$", prompt)
    hops = 0
    while name in assigned:
        name = assigned[name]
        hops += 1
    return name, hops


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 15), st.sampled_from(["strict", "matched"]), st.booleans())
def test_strict_and_matched_labels_follow_from_the_text_along_a_path_with_no_shortcut(seed, hops, style, shuffle):
    stories = generate_stories([hops], 7, seed=seed, style=style, shuffle=shuffle)
    audited = audit_stories(FAMILY, [*stories, anonymise_story(stories[0], seed=0)])
    assert set(audited.label) == {"entailed"}
    assert set(audited.shortest_path) == {hops}
    assert not audited.person_recurs.any()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 15))
def test_a_sibling_chains_counterfactual_changes_its_first_link_and_both_answers_follow(seed, hops):
    stories = generate_stories([hops], 4, seed=seed, style="siblings")
    for story in stories:
        assert set(re.findall(r"\b(?:brother|sister)\b", story.prompt)) <= set(story.details["relations"])
        assert len(re.findall(r"\b(?:brother|sister)\b", story.prompt)) == hops
        changed = replace(story, prompt=story.details["counterfactual"], answer=story.details["counterfactual_answer"])
        assert sentences(changed)[1:] == sentences(story)[1:]
        assert RELATION[changed.answer] != "sibling"
        assert set(audit_stories(FAMILY, [story, changed]).label) == {"entailed"}


def test_sibling_chains_have_enough_clusters_for_a_slope_and_train_on_no_pattern_that_is_held_out():
    tested = generate_stories([3, 4, 5], 40, seed=0, style="siblings")
    assert Stories.of(tested).table.cluster.nunique() == len(patterns(tested)) > 30
    held_out = patterns(story for story in tested if story.details["held_out"])
    assert held_out
    assert not held_out & patterns(generate_stories([3, 4, 5], 200, seed=0, style="siblings", split="train"))


def test_strict_stories_have_different_people_and_even_answers_at_every_hop_count():
    stories = generate_stories(range(2, 16), 28, seed=0, style="strict")
    assert all(len(names_in(story.prompt)) == len(sentences(story)) + 1 == story.hops + 1 for story in stories)
    assert set(Counter((story.hops, story.answer) for story in stories).values()) == {2}
    relation_counts = Counter(RELATION[story.answer] for story in generate_stories([10], 100, seed=1, style="strict"))
    assert sorted(relation_counts.values()) == [14] * 5 + [15] * 2


def test_matched_stories_have_the_same_lengths_at_every_hop_count():
    stories = generate_stories([2, 5, 10], 21, seed=0, style="matched")
    counts = Counter((story.hops, len(sentences(story))) for story in stories)
    assert counts == {(hops, length): 7 for hops in (2, 5, 10) for length in (10, 13, 16)}
    for story in stories:
        chain = story.details["people"][: story.hops + 1]
        links = [names_in(sentence) for sentence in sentences(story) if names_in(sentence) & set(chain)]
        assert links == [set(chain[index : index + 2]) for index in range(story.hops)]
        assert story.details["sentences"] == len(sentences(story))
    two_hop_stories = [story for story in stories if story.hops == 2]
    opens_with_chain = [story.details["people"][0] in names_in(sentences(story)[0]) for story in two_hop_stories]
    assert 0 < sum(opens_with_chain) < 12


@pytest.mark.parametrize("style", ["strict", "matched", "entailed"])
def test_no_style_trains_on_a_pattern_that_another_marks_as_held_out(style):
    test = []
    train = []
    for name in (style, "clutrr"):
        test += generate_stories([3, 4], 56, seed=0, style=name)
        train += generate_stories([3, 4], 150, seed=0, style=name, split="train")
    held_out = [story for story in test if story.details["held_out"]]
    assert len(held_out) > 0.9 * len(test)
    assert not patterns(held_out) & patterns(train)


def test_entailed_stories_are_the_papers_without_the_unsound_ones():
    paper = generate_stories([6], 40, seed=0)
    labels = audit_stories(FAMILY, paper).label
    entailed = [story for story, label in zip(paper, labels, strict=True) if label == "entailed"]
    assert len(entailed) < 40
    assert generate_stories([6], len(entailed), seed=0, style="entailed") == entailed


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_binding_storys_answer_is_its_hops_away_and_its_length_is_fixed(shuffle):
    stories = generate_stories([2, 7, 15], 30, seed=0, style="binding", shuffle=shuffle)
    assert all(solve_binding(story.prompt) == (story.answer, story.hops) for story in stories)
    assert {len(story.prompt.split()) for story in stories} == {3 * 45 + 3}
    assert set(Counter((story.hops, story.answer) for story in stories).values()) == {10}


def test_copying_the_value_in_the_same_place_of_the_first_round_is_a_guess():
    is_right = []
    for story in generate_stories([2, 3], 300, seed=0, style="binding"):
        lines = [sentence.split(" = ") for sentence in sentences(story)]
        asked_line = [name for name, _ in lines].index(story.prompt[-3])
        _, guess = lines[asked_line % 3]
        is_right.append(guess == story.answer)
    assert np.mean(is_right) == pytest.approx(1 / 3, abs=0.06)


def test_a_binding_pair_differs_in_one_word_which_is_the_answer():
    for pair in tasks()["binding"].pairs("binding", [2, 4], 9, seed=0):
        old_answer, _ = solve_binding(pair.original)
        new_answer, _ = solve_binding(pair.counterfactual)
        words = zip(pair.original.split(), pair.counterfactual.split(), strict=True)
        assert [(old, new) for old, new in words if old != new] == [(f"{old_answer}.", f"{new_answer}.")]


@pytest.mark.parametrize("style", STYLES)
def test_every_style_is_seeded_and_shuffling_changes_only_the_order(style):
    ordered = generate_stories([4], 9, seed=3, style=style, shuffle=False)
    shuffled = generate_stories([4], 9, seed=3, style=style, shuffle=True)
    assert ordered[:4] == generate_stories([4], 4, seed=3, style=style) != generate_stories([4], 4, seed=4, style=style)
    assert ordered != shuffled
    assert len({story.id for story in ordered}) == 9
    for story, shuffled_story in zip(ordered, shuffled, strict=True):
        assert sorted(sentences(story)) == sorted(sentences(shuffled_story))
        assert story.answer == shuffled_story.answer


@pytest.mark.parametrize("style", sorted(generated_tasks().keys() - set(STYLES)))
def test_a_style_whose_order_is_fixed_refuses_to_shuffle(style):
    with pytest.raises(HopdepthError, match=f"'{style}' stories cannot be shuffled"):
        generate_stories(tasks()[style].hops[0], 4, seed=0, style=style, shuffle=True)


def test_an_unknown_style_is_refused():
    with pytest.raises(HopdepthError, match="Did you mean 'strict'"):
        generate_stories([2], 1, seed=0, style="strickt")
