"""A family story's minimal counterfactual: one relation word is replaced, and the answer changes with it."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache

from hopdepth.tasks.family import wording
from hopdepth.tasks.family.logic.facts import Puzzle
from hopdepth.tasks.family.logic.solver import judge
from hopdepth.tasks.family.relations import FAMILY_ANSWERS, GENDER, GENERATIONS, RELATION, WORDS
from hopdepth.tasks.family.strict import ANSWER_TYPES, SOUND_SPLITS
from hopdepth.tasks.family.tree import RULES
from hopdepth.tasks.records import Counterfactual, Story

# What two links in a row come to, by the rules of either generator.
_COMPOSED = {links: relation for relation, splits in SOUND_SPLITS.items() for links in splits} | RULES


def relation_changed(story: Story) -> Counterfactual | None:
    """The earliest link that can be changed. None if none can, as when every link lies on a loop.

    The new answer must follow from the text. Only where the story's own does not, it need merely be possible.
    """
    words, people = story.details["relations"], story.details["people"]
    puzzle = Puzzle(tuple(zip(people, people[1:], words, strict=False)), people[0], people[len(words)])
    is_entailed = cache(lambda: judge(puzzle, story.answer) == "entailed")
    for index, (first, second, _) in enumerate(puzzle.facts):
        # On a loop, the other links would contradict the new word.
        if not set(people[: index + 1]).isdisjoint(people[index + 1 :]):
            continue
        for word, prompt in _rewordings(story, puzzle, index):
            answer = _derived_answer([*words[:index], word, *words[index + 1 :]])
            if answer is None or answer == story.answer:
                continue
            facts = (*puzzle.facts[:index], (first, second, word), *puzzle.facts[index + 1 :])
            changed = replace(puzzle, facts=facts)
            label = judge(changed, answer)
            is_sound = label == "entailed" or (label == "ambiguous" and not is_entailed())
            if is_sound and _rules_out(changed, answer, story.answer):
                return Counterfactual(prompt, answer, link=index + 1)
    return None


def _rewordings(story: Story, puzzle: Puzzle, index: int) -> Iterator[tuple[str, str]]:
    """Other words of the same gender for one link, each with the prompt that it makes."""
    first, second, word = puzzle.facts[index]
    others = [WORDS[relation][GENDER[word]] for relation in ANSWER_TYPES if relation != RELATION[word]]
    random.Random(" ".join(story.details["relations"])).shuffle(others)
    for form in wording.forms_of(word):
        sentence = re.escape(form.format(a=first, b=second, r=word))
        if not (found := re.search(rf"(?<!\S){sentence}", story.prompt)):
            continue
        # A finetune has seen each word only in its usual sentence forms, so those come first.
        for other in sorted(others, key=lambda other: form not in wording.forms_of(other)):
            reworded = form.format(a=first, b=second, r=other)
            if not re.search(r" a (uncle|aunt) ", reworded):
                yield other, story.prompt[: found.start()] + reworded + story.prompt[found.end() :]


def _derived_answer(words: Sequence[str]) -> str | None:
    """The answer that the generators' rules give for a chain, if they give exactly one."""
    relations = _derived_relations(tuple(RELATION[word] for word in words))
    answers = {WORDS[relation][GENDER[words[-1]]] for relation in relations} & set(FAMILY_ANSWERS)
    return answers.pop() if len(answers) == 1 else None


@lru_cache(maxsize=2**16)
def _derived_relations(links: tuple[str, ...]) -> frozenset[str]:
    """CYK parsing: all that the rules make of a chain, wherever it is split."""
    if len(links) == 1:
        return frozenset(links)
    if abs(sum(GENERATIONS[link] for link in links)) > GENERATIONS["grandparent"]:
        return frozenset()
    return frozenset(
        _COMPOSED[left, right]
        for split in range(1, len(links))
        for left in _derived_relations(links[:split])
        for right in _derived_relations(links[split:])
        if (left, right) in _COMPOSED
    )


def _rules_out(changed: Puzzle, new_answer: str, old_answer: str) -> bool:
    if GENERATIONS[RELATION[new_answer]] != GENERATIONS[RELATION[old_answer]]:
        return True
    return judge(changed, old_answer) == "wrong"
