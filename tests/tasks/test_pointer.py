import random
import re
from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopdepth.stories import generate_stories
from hopdepth.tasks.audit import audit_stories
from hopdepth.tasks.registry import task_of, tasks


def follow(prompt):
    """The colour, the hops to it, and the asked name's line. Each line must come after the one that it names."""
    *lines, question = prompt.split(". ")
    known = {}
    for number, (name, value) in enumerate(re.fullmatch(r"(\w) = (\w+)", line).groups() for line in lines):
        assert name not in known
        known[name] = (value, 1, number) if len(value) > 1 else (known[value][0], known[value][1] + 1, number)
    return known[re.fullmatch(r"So (\w) =", question)[1]]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sets(st.integers(2, 15), min_size=2, max_size=5), st.integers(1, 6))
def test_twins_differ_in_one_word_and_in_nothing_else_but_hops(seed, hops, per_hop):
    stories, twins = generate_stories(hops, per_hop, seed=seed, style="pointer"), defaultdict(list)
    assert Counter(story.hops for story in stories) == dict.fromkeys(hops, per_hop)
    assert set(stories) <= set(generate_stories(hops, per_hop + 1, seed=seed, style="pointer"))
    for story in stories:
        assert follow(story.prompt)[:2] == (story.answer, story.hops)
        twins[story.details["twin"]].append(story)
    pairs = [pair for pair in twins.values() if len(pair) == 2]
    assert len(pairs) == len(stories) // 2
    for one, other in pairs:
        ((old, new),) = [(a, b) for a, b in zip(one.prompt.split(), other.prompt.split(), strict=True) if a != b]
        assert len(old) == len(new) == 2 and one.hops != other.hops and one.answer == other.answer
        assert follow(one.prompt)[2] == follow(other.prompt)[2]


def test_no_shortcut_beats_a_blind_choice_among_the_three_colours():
    stories = generate_stories(range(1, 7), 500, seed=0, style="pointer")
    audited = audit_stories(task_of(stories), stories)
    guesses = audited.filter(like="guess_").drop(columns="guess_majority")
    assert set(audited.label) == {"entailed"} and (audited.shortest_path == audited.hops).all()
    assert guesses.shape[1] == 5 and guesses[audited.hops > 1].mean().tolist() == pytest.approx([1 / 3] * 5, abs=0.03)
    assert guesses.mean().max() < 0.37 and audited.guess_majority.mean() < 0.16


def test_the_control_asks_one_lookup_of_the_same_texts_and_the_length_arm_two_of_longer_ones():
    main, control, length = (
        generate_stories([2, 3, 5], 4, seed=0, style=f"pointer{arm}") for arm in ("", "-control", "-length")
    )
    for story, other in zip(main, control, strict=True):
        assert (story.prompt[:-3], story.hops) == (other.prompt[:-3], other.hops)
        assert follow(other.prompt)[:2] == (story.answer, 1)
    assert {(follow(story.prompt)[:2] == (story.answer, 2), story.prompt.count(".")) for story in length} == {
        (True, lines) for lines in (9, 12, 18)
    }
    assert [task_of(one).name for one in (main, control, length)] == ["pointer", "pointer-control", "pointer-length"]


@pytest.mark.parametrize("longest", [1, 2, 6])
def test_a_lesson_asks_for_every_name(longest):
    lesson = tasks()["pointer"].lesson(longest, random.Random(0))
    assert len(lesson.questions) == lesson.context.count(".")
    assert all(follow(lesson.context + one.text)[:2] == (one.answer, one.hops) for one in lesson.questions)
    assert max(one.hops for one in lesson.questions) <= longest


def test_a_pair_changes_the_asked_chains_colour():
    for pair in tasks()["pointer"].pairs("pointer", [2, 4], 5, seed=0):
        (old, hops, _), (new, same, _) = follow(pair.original), follow(pair.counterfactual)
        assert pair.original.replace(old, new) == pair.counterfactual and hops == same == pair.hops and old != new
