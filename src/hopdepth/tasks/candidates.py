"""The answers that a set of stories chooses from."""

from collections.abc import Sequence

from hopdepth.errors import HopdepthError
from hopdepth.tasks.family.relations import FAMILY_ANSWERS
from hopdepth.tasks.records import Story


def candidates_of(stories: Sequence[Story]) -> tuple[str, ...]:
    """The answers that the stories choose from: as stated, or else the 14 relations."""
    if not stories:
        raise HopdepthError("There are no stories.")
    if not all(isinstance(story, Story) and isinstance(story.answer, str) for story in stories):
        raise HopdepthError("stories must be a list of `Story`, each with its answer as text.")
    first = stories[0].candidates
    others = (story for story in stories if story.candidates is not first)
    if odd := next((story for story in others if set(story.candidates) != set(first)), None):
        raise HopdepthError(
            f"Story {odd.id} has other candidate answers than story {stories[0].id}. A task has one set of them."
        )
    answers = {story.answer for story in stories}
    candidates = tuple(dict.fromkeys(stories[0].candidates))
    if len(candidates) == 1:
        raise HopdepthError(f"The only candidate answer is {candidates[0]!r}. Give `candidates`: two or more.")
    if not candidates:
        if answers <= set(FAMILY_ANSWERS):
            return FAMILY_ANSWERS
        # Guessing here would let one misspelt relation change the meaning of p_family.
        odd = next(story for story in stories if story.answer not in FAMILY_ANSWERS)
        raise HopdepthError(
            f"Story {odd.id} has the answer {odd.answer!r}, which is not one of the 14 family relations. "
            "Correct it, or give the stories `candidates`: the list of possible answers."
        )
    if odd_answers := sorted(answers - set(candidates)):
        raise HopdepthError(f"The answer {odd_answers[0]!r} is not among the candidates {list(candidates)!s:.300}.")
    return candidates
