import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from running import hopdepth

from hopdepth.stories import Story
from hopdepth.tasks.audit import audit_stories, by_hops
from hopdepth.tasks.family.logic.facts import Puzzle
from hopdepth.tasks.family.logic.solver import judge
from hopdepth.tasks.family.relations import FAMILY_ANSWERS
from hopdepth.tasks.records import write_records
from hopdepth.tasks.registry import tasks

FAMILY = tasks()["clutrr"]


def chain(text, answer):
    people, words = text.split()[::2], text.split()[1::2]
    told = " ".join(f"{b} is {a}'s {word}." for a, b, word in zip(people, people[1:], words, strict=False))
    return Story(text, f"{told} Therefore, {people[-1]} is {people[0]}'s", answer, len(words))


def label(story):
    return audit_stories(FAMILY, [story]).label[0]


@pytest.mark.parametrize(
    ("text", "answer", "expected"),
    [
        ("A son B sister C", "daughter", "entailed"),
        ("A son B sister C", "son", "wrong"),
        ("Amy son Cal aunt Dee", "sister", "ambiguous"),  # or her husband's sister
        ("A father B brother C wife D", "aunt", "entailed"),  # by marriage
        ("A wife B sister C son D", "nephew", "entailed"),  # by marriage, from the other side
        ("A uncle B brother C", "uncle", "ambiguous"),  # or the father
        ("A uncle B sister C", "mother", "ambiguous"),
        ("A grandfather B wife C", "grandmother", "entailed"),
        ("A grandfather B son C", "father", "ambiguous"),
        ("A wife B brother C", "brother", "wrong"),  # siblings do not marry
        ("A son B father C", "brother", "wrong"),  # he is her husband
        ("A son B mother C", "wife", "entailed"),
        ("A sister B father C son D", "brother", "entailed"),
        ("A father B son C father D", "father", "contradictory"),  # two fathers
        ("A wife B husband C", "brother", "contradictory"),  # two husbands
        ("A son B son C son A son B", "son", "contradictory"),  # his own ancestor
        ("A son B brother C sister B", "son", "contradictory"),  # two genders
        ("A son B cousin C", "nephew", "unchecked"),
        ("A son B sister C", "cousin", "unchecked"),
    ],
)
def test_cases_worked_by_hand(text, answer, expected):
    assert label(chain(text, answer)) == expected


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Zoë has a son called Mary Jo. $x is a brother of Mary Jo. Therefore, $x is Zoë's", "entailed"),
        ("Cy is a brother of Bo. The husband of Di is Al. Bo is Di's son. Therefore, Cy is Al's", "entailed"),
        ("Al is Bo's father. Therefore, Bo is Al's", "ambiguous"),  # nothing gives Bo's gender
        ("Bo is Al's son. He has a brother named Cy. Therefore, Cy is Al's", "unchecked"),
        ("Bo is Al's son. Di said Cy is Bo's brother. Therefore, Cy is Al's", "unchecked"),
        ("Bo is Al's son. Cy is Bo's mother's son. Therefore, Cy is Al's", "unchecked"),
        ("Bo is not Al's son. Therefore, Bo is Al's", "unchecked"),
        ("Bo is Al's son. Therefore, Cy is Al's", "unchecked"),
    ],
)
def test_text_in_any_order_is_parsed_or_left_unchecked(prompt, expected):
    assert label(Story("s", prompt, "son", 2)) == expected


@pytest.mark.parametrize(("more", "expected"), [("", "entailed"), ("X is X's son. ", "contradictory")])
def test_people_who_have_nothing_to_do_with_the_question_are_solved_apart(more, expected):
    others = "".join(f"Old{n} is Young{n}'s grandmother. " for n in range(12))
    assert label(Story("s", f"Bo is Al's son. {others}{more}Therefore, Bo is Al's", "son", 1)) == expected


def test_free_prose_is_checked_by_its_edges():
    details = {"facts": [["0", "1", "son"], ["1", "2", "brother"]], "query": ["0", "2"]}
    assert (
        label(Story("s", "Al took his boy Bo and Bo's twin Cy out. Therefore, Cy is Al's", "son", 2, (), details))
        == "entailed"
    )


def real_family(rng):
    """Every true (A, B, word) of a concrete family, and the uncles and nephews by marriage."""
    gender, parents, spouse = {0: 0, 1: 1}, {0: (), 1: ()}, {0: 1, 1: 0}
    couples = [(0, 1)]
    for couple in couples:
        for _ in range(rng.randint(2, 3) if len(gender) < 24 else 0):
            child, partner = len(gender), len(gender) + 1
            gender[child] = rng.randrange(2)
            gender[partner], parents[child], parents[partner] = 1 - gender[child], couple, ()
            spouse[child], spouse[partner] = partner, child
            couples.append((child, partner))

    def siblings(a):
        return [b for b in gender if b != a and parents[a] and parents[a] == parents[b]]

    def both_ways(pairs, up, down):
        return {fact for a, b in pairs for fact in ((a, b, up[gender[b]]), (b, a, down[gender[a]]))}

    uncles = [(a, b) for a in gender for p in parents[a] for b in siblings(p)]
    uncle_words = (("uncle", "aunt"), ("nephew", "niece"))
    true = both_ways(uncles, *uncle_words) | both_ways(spouse.items(), *[("husband", "wife")] * 2)
    true |= both_ways([(a, b) for a in gender for b in siblings(a)], *[("brother", "sister")] * 2)
    true |= both_ways([(a, b) for a in gender for b in parents[a]], ("father", "mother"), ("son", "daughter"))
    grand = [(a, b) for a in gender for p in parents[a] for b in parents[p]]
    true |= both_ways(grand, ("grandfather", "grandmother"), ("grandson", "granddaughter"))
    return sorted(true), both_ways([(a, spouse[b]) for a, b in uncles], *uncle_words)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 7))
def test_verdicts_never_conflict_with_the_real_family_that_a_story_was_told_about(seed, hops):
    rng = random.Random(seed)
    true, by_marriage = real_family(rng)
    walk = [rng.choice(true)]
    while len(walk) < hops:
        walk.append(rng.choice([fact for fact in true if fact[0] == walk[-1][1]]))
    first, last = walk[0][0], walk[-1][1]
    rng.shuffle(walk)
    for answer in FAMILY_ANSWERS:
        holds = (first, last, answer) in true or (first, last, answer) in by_marriage
        assert judge(Puzzle(tuple(walk), first, last), answer) in ("ambiguous", "entailed" if holds else "wrong")


STORIES = [
    chain("A son B sister C", "daughter"),
    chain("A daughter B sister C", "daughter"),
    chain("A father B sister C", "aunt"),
    chain("A brother B sister C brother B son D", "nephew"),
]


def test_the_summary_on_stories_counted_by_hand():
    short, long = by_hops(audit_stories(FAMILY, STORIES)).to_dict("records")
    assert (short["stories"], short["entailed"], short["answers"], short["words"]) == (3, 1, 2, 12)
    assert (short["person_recurs"], short["shortest_path"], long["person_recurs"], long["shortest_path"]) == (
        0,
        2,
        1,
        2,
    )
    guesses = [short[f"guess_{clue}"] for clue in ("majority", "last_word", "first_and_last_word", "generations")]
    # Each daughter sees one daughter and one aunt by the last word, and the tie goes to the alphabet.
    assert guesses == pytest.approx([2 / 3, 0, 0, 2 / 3])


def test_the_command_prints_a_summary_or_json(tmp_path):
    write_records(tmp_path / "s.jsonl", STORIES)
    assert "4 stories: 4 entailed, 0 ambiguous" in hopdepth(tmp_path, "audit", "s.jsonl").stdout
    listed = json.loads(hopdepth(tmp_path, "audit", "s.jsonl", "--json").stdout)
    assert listed[2] == {"id": "A father B sister C", "hops": 2, "answer": "aunt", "label": "entailed"}
