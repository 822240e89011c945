"""Renaming a story's people: to Person1 … PersonK in random order, or so that they make no chain."""

import random
import re
from dataclasses import replace

from hopdepth.tasks.records import Pair, Story


def anonymise_story(story: Story, *, seed: int) -> Story:
    people = story.details["people"]
    aliases = _aliases(people, f"{seed}:{story.id}")
    details = story.details | {"people": [aliases[name] for name in people]}
    if "counterfactual" in details:
        details["counterfactual"] = _rename(story.details["counterfactual"], aliases)
    return replace(story, prompt=_rename(story.prompt, aliases), details=details)


def anonymise_pair(pair: Pair, *, seed: int) -> Pair:
    people = pair.details["people"]
    aliases = _aliases(people, f"{seed}:{pair.story_id}")
    return replace(
        pair,
        original=_rename(pair.original, aliases),
        counterfactual=_rename(pair.counterfactual, aliases),
        details=pair.details | {"people": [aliases[name] for name in people]},
    )


def scramble_names(story: Story, *, seed: int) -> Story:
    """Each mention of a person becomes any of the story's people."""
    people, rng = story.details["people"], random.Random(f"{seed}:{story.id}:scrambled")
    return replace(
        story, prompt=re.sub(r"\w+", lambda word: rng.choice(people) if word[0] in people else word[0], story.prompt)
    )


def _aliases(people: list[str], seed: str) -> dict[str, str]:
    names = list(dict.fromkeys(people))
    random.Random(seed).shuffle(names)
    return {name: f"Person{number}" for number, name in enumerate(names, start=1)}


def _rename(text: str, aliases: dict[str, str]) -> str:
    return re.sub(r"\w+", lambda word: aliases.get(word[0], word[0]), text)
