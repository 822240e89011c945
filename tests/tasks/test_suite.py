"""The graded tasks: each label is checked from the text alone, and only the difficulty may differ between twins."""

import re
from collections import Counter

import pytest

from hopdepth.stories import generate_stories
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
    subject, *others = (noun.endswith("s") for noun in re.findall(r"[Tt]he (\w+)", text))
    return [["is", "are"], ["was", "were"]]["Last" in text][subject], sum(one != subject for one in others)


def of_left(text):
    listed, again = (set(re.findall(r"\b[A-Z][a-z]{2,3}\b", part)) - {"The", "They"} for part in text.split(".")[1:])
    return (listed - again).pop(), len(again)


def of_facts(text):
    return next(
        (row[3], 3 - place) for place in range(3) for row in LANDMARKS if re.search(rf" {row[place]}[.,]", text)
    )


def of_assignments(text):
    lines, name, hops = dict(re.findall(r"(\w) = (\w)", text)), text.split()[-2], 0
    while name in lines:
        name, hops = lines[name], hops + 1
    return name, hops


def of_recall(text):
    told = re.findall(r"(\w+) (?:lives in|flew to) (\w+)", text)[::-1]
    return next((place, back) for back, (who, place) in enumerate(told, 1) if who == text.split()[-3])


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
