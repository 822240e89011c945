"""The graded tasks: each label is checked from the text alone, and only the difficulty may differ between twins."""

import re
from collections import Counter

import pytest

from hopdepth.stories import generate_stories
from hopdepth.tasks.audit import audit_stories, by_hops
from hopdepth.tasks.registry import task_of, tasks
from hopdepth.tasks.suite.landmarks import LANDMARKS
from hopdepth.tasks.suite.tellers import TASKS


def of_lists(text):
    words = re.findall(r"[a-z]+", text.partition(":")[2])
    first, second, asked = words[:5], words[5:10], words[10:]
    needed = next(count for count in range(1, 5) if first[4 - count] != second[4 - count])
    return (first if first[:4] == asked else second)[4], needed


def of_brackets(text):
    marks = re.findall(r"[][(){}]", text)
    return {"(": ")", "[": "]", "{": "}"}[marks[0]], len(marks) // 2


def of_agreement(text):
    subject, *others = (noun.endswith("s") for noun in re.findall(r"(?:[Tt]he|Our) (\w+)", text))
    return [["is", "are"], ["was", "were"]]["Our" in text][subject], sum(one != subject for one in others)


def of_left(text):
    listed, again = (set(re.findall(r"\b[A-Z][a-z]{2,3}\b", part)) - {"The", "They"} for part in text.split(".")[1:])
    return (listed - again).pop(), len(again)


def of_facts(text):
    return next(
        (row[3], 3 - place) for place in range(3) for row in LANDMARKS if re.search(rf" {row[place]}(,| and)", text)
    )


def of_assignments(text):
    lines, name, hops = dict(re.findall(r"(\w) = (\w)", text)), text.split()[-2], 0
    while name in lines:
        name, hops = lines[name], hops + 1
    return name, hops


def of_recall(text):
    told = re.findall(r"(\w+) (\w+)[,.]", text)[::-1]
    return next((surname, back) for back, (who, surname) in enumerate(told) if who == text.split()[-1])


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_labels_follow_from_the_text_and_twins_differ_only_in_difficulty(task):
    stories, solved = generate_stories(task.hops, 150, seed=3, style=task.name), globals()[f"of_{task.group}"]
    for story in stories:
        assert solved(story.prompt) == (story.answer, story.hops), story
        other = story.details["counterfactual_answer"]
        assert solved(story.details["counterfactual"])[0] == other != story.answer
        assert {other, story.answer} <= set(story.candidates)
    alike = Counter((story.details["twin"], story.answer, len(story.prompt.split())) for story in stories)
    assert set(alike.values()) == {len(task.hops)} and task_of(stories) is tasks()[task.group]
    assert generate_stories(task.hops[:1], 5, seed=3, style=task.name) == stories[:5]
    assert [story.id for story in generate_stories(task.hops, 150, seed=3, style=task.group)] == [s.id for s in stories]


@pytest.mark.parametrize(
    ("task", "rule", "right"),
    [
        ("agreement", "last_noun", [1, 2 / 3, 1 / 3, 0]),
        ("agreement", "most_nouns", [1, 1, 0, 0]),
        ("lists", "what_last_followed_the_last_word", [1, 1 / 2, 1 / 2]),
        ("brackets", "last_bracket_opened", [1, 0, 0]),
        ("left", "last_listed", [1 / 2, 1 / 3, 1 / 4]),
        ("assignments", "value_in_the_same_turn", [1, 1 / 2, 1 / 2]),
        ("recall", "last_mentioned", [0, 0, 0]),
    ],
)
def test_the_audit_gives_each_cheap_rule_the_accuracy_that_it_must_have(task, rule, right):
    stories = generate_stories(tasks()[task].hops, 400, seed=0, style=task)
    assert by_hops(audit_stories(tasks()[task], stories))[f"guess_{rule}"].tolist() == pytest.approx(right, abs=0.07)
