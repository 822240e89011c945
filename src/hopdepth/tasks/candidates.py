"""The answers that a set of stories chooses from."""

from collections.abc import Sequence

from hopdepth.errors import HopdepthError
from hopdepth.tasks.family.relations import FAMILY_ANSWERS
from hopdepth.tasks.records import Story


def candidates_for(stories: Sequence[Story]) -> list[tuple[str, ...]]:
    """Each story's candidates: as stated, or else the 14 relations. Equal sets are one object."""
    if not stories:
        raise HopdepthError("There are no stories.")
    if not all(isinstance(story, Story) and isinstance(story.answer, str) for story in stories):
        raise HopdepthError("stories must be a list of `Story`, each with its answer as text.")
    sets: dict[frozenset[str], tuple[str, ...]] = {}
    seen: dict[int, frozenset[str]] = {}  # by identity, since there may be thousands of candidates
    found = []
    for story in stories:
        stated = story.candidates or FAMILY_ANSWERS
        if not (words := seen.get(id(stated))):
            words = seen[id(stated)] = frozenset(stated)
            sets.setdefault(words, tuple(dict.fromkeys(stated)))
        if len(words) == 1:
            raise HopdepthError(f"The only candidate answer is {stated[0]!r}. Give `candidates`: two or more.")
        if story.answer not in words and story.candidates:
            raise HopdepthError(f"The answer {story.answer!r} is not among the candidates {list(stated)!s:.300}.")
        if story.answer not in words:
            # Guessing here would let one misspelt relation change the meaning of p_family.
            raise HopdepthError(
                f"Story {story.id} has the answer {story.answer!r}, which is not one of the 14 family relations. "
                "Correct it, or give the stories `candidates`: the list of possible answers."
            )
        found.append(sets[words])
    return found


def candidates_of(stories: Sequence[Story]) -> tuple[str, ...]:
    """Every answer that any of the stories chooses from."""
    different = {id(own): own for own in candidates_for(stories)}.values()
    return tuple(dict.fromkeys(word for own in different for word in own))
