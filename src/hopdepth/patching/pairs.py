"""Two prompts as tokens, aligned, with the answers to compare."""

from collections.abc import Sequence
from dataclasses import dataclass

from hopdepth.errors import HopdepthError, listed
from hopdepth.patching.alignment import Alignment, Unaligned, align
from hopdepth.prompts.answers import Candidates
from hopdepth.prompts.tokens import Reader, Tokens, encode_prompts, is_spaced
from hopdepth.tasks.records import Pair


@dataclass(frozen=True)
class EncodedPair:
    prompts: tuple[Tokens, Tokens]
    alignment: Alignment
    answers: tuple[int, int] = (-1, -1)  # the tokens at which they part, if they are named


def encode_pair(
    model: Reader, one: str, other: str, candidates: Sequence[str] = (), answers: Sequence[str] | None = None
) -> EncodedPair:
    if answers is not None and len(set(map(str, answers := listed("answers", answers)))) * len(answers) != 4:
        raise HopdepthError(f"answers must be two different texts, the source's and the target's, not {answers!r}.")
    first, second = encode_prompts(model, [one, other], answers or candidates)
    if not answers:
        return EncodedPair((first, second), align(first, second))
    ours, theirs = (tokens[0] for tokens in Candidates(model, answers, is_spaced(model, one)).tokens.values())
    if ours == theirs:
        raise Unaligned("have answers of which one begins the other")
    return EncodedPair((first, second), align(first, second), (ours, theirs))


def encode_records(model: Reader, pairs: Sequence[Pair]) -> list[EncodedPair | str]:
    """Each pair, or the reason why it cannot be patched."""
    starts: dict[tuple[tuple[str, ...], bool], bool] = {}

    def encoded(pair: Pair) -> EncodedPair | str:
        # Most candidates begin with nothing in common, and there may be thousands.
        if (key := (pair.candidates, is_spaced(model, pair.original))) not in starts:
            starts[key] = bool(Candidates(model, *key).start)
        try:
            candidates = pair.candidates if starts[key] else ()
            found = encode_pair(model, pair.original, pair.counterfactual, candidates, pair.details.get("answers"))
        except Unaligned as reason:
            return str(reason)
        # The paper's pairs replace one token.
        return found if found.alignment.single or pair.details.get("any_length") else "are not one token apart"

    return list(map(encoded, pairs))
