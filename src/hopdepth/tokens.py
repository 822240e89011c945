"""Tokenising prompts and answers, the same way for every analysis."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Protocol

from hopdepth.errors import HopdepthError
from hopdepth.tasks import Story, candidates_of
from hopdepth.text import straighten

Tokens = list[int]
_LEAD_IN = "It is"


class Reader(Protocol):
    """As much of a model as tokenising needs."""

    name: str
    tokenizer: Any

    @property
    def context(self) -> int: ...


def encode_texts(model: Reader, texts: Sequence[str]) -> list[Tokens]:
    """Token ids, with a BOS if the tokenizer adds one, but never the EOS that some add."""
    batch = model.tokenizer(list(texts), return_special_tokens_mask=True, verbose=False)
    encoded = []
    for ids, added in zip(batch["input_ids"], batch["special_tokens_mask"], strict=True):
        end = len(ids)
        while end and added[end - 1]:
            end -= 1
        encoded.append(ids[:end])
    return encoded


def encode_prompts(model: Reader, prompts: Sequence[str], candidates: Sequence[str] = ()) -> list[Tokens]:
    """What all `candidates` begin with, such as a space before digits, is added to each prompt."""
    if not prompts:
        raise HopdepthError("There are no prompts to analyse.")
    start, context = shared_start(model, candidates), model.context
    encoded = [tokens + start for tokens in encode_texts(model, straighten(list(prompts)))]
    for prompt, tokens in zip(prompts, encoded, strict=True):
        if not 0 < len(tokens) <= context:
            raise HopdepthError(
                f"The prompt {prompt[:60]!r} has {len(tokens)} tokens; {model.name} takes 1 to {context}."
            )
    return encoded


def continuations(model: Reader, answers: Sequence[str]) -> dict[str, Tokens]:
    """Each answer's tokens after a space."""
    # After a lead-in, because some tokenizers treat a space at the start of a text differently.
    lead_in, *continued = encode_texts(model, [_LEAD_IN, *(f"{_LEAD_IN} {answer}" for answer in answers)])
    for answer, tokens in zip(answers, continued, strict=True):
        if tokens[: len(lead_in)] != lead_in or len(tokens) == len(lead_in):
            raise HopdepthError(f"The tokenizer of {model.name} has no token that starts {answer!r}.")
    return {answer: tokens[len(lead_in) :] for answer, tokens in zip(answers, continued, strict=True)}


def shared_start(model: Reader, answers: Sequence[str]) -> Tokens:
    """The tokens with which every answer begins, short of any answer's last."""
    if len(set(answers)) < 2:
        return []
    columns = zip(*(tokens[:-1] for tokens in continuations(model, answers).values()), strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def answer_tokens(model: Reader, answers: Sequence[str]) -> dict[str, int]:
    """Each answer's first token after the shared start. Answers that it cannot tell apart are refused."""
    start = len(shared_start(model, answers))
    owners: dict[int, str] = {}
    for answer, tokens in continuations(model, answers).items():
        first, text = tokens[start], model.tokenizer.decode([tokens[start]])
        if owners.setdefault(first, answer) != answer:
            raise HopdepthError(
                f"For {model.name} the answers {owners[first]!r} and {answer!r} begin with the same token, "
                f"{text!r}, so one prediction cannot tell them apart."
            )
        if first == model.tokenizer.unk_token_id or not text.strip():
            raise HopdepthError(
                f"For {model.name} the answer {answer!r} begins with the token {text!r}, which says nothing of it. "
                "Use answers that are all words, or all numbers."
            )
    return {answer: token for token, answer in owners.items()}


def encode_stories(model: Reader, stories: Sequence[Story]) -> tuple[list[Tokens], dict[str, int]]:
    """The prompts, and each candidate's token. They go together, since a shared start moves from one to the other."""
    words = candidates_of(stories)
    return encode_prompts(model, [story.prompt for story in stories], words), answer_tokens(model, words)


def token_texts(model: Reader, tokens: Sequence[int]) -> list[str]:
    texts = {token: model.tokenizer.decode([token]) for token in set(tokens)}
    return [texts[token] for token in tokens]


def replaced_position(first: Tokens, second: Tokens) -> int | None:
    """The one index at which two prompts of equal length differ; None if they are not such a pair."""
    if len(first) != len(second):
        return None
    differing = [index for index, (a, b) in enumerate(zip(first, second, strict=True)) if a != b]
    return differing[0] if len(differing) == 1 else None
