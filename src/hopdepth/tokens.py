"""Tokenising prompts and answers, the same way for every analysis."""

from collections.abc import Sequence

from hopdepth.architecture import Model
from hopdepth.errors import HopdepthError
from hopdepth.text import straighten

Tokens = list[int]
_LEAD_IN = "It is"


def encode_texts(model: Model, texts: Sequence[str]) -> list[Tokens]:
    """Token ids, with a BOS if the tokenizer adds one, but never the EOS that some add."""
    batch = model.tokenizer(list(texts), return_special_tokens_mask=True, verbose=False)
    encoded = []
    for ids, added in zip(batch["input_ids"], batch["special_tokens_mask"], strict=True):
        end = len(ids)
        while end and added[end - 1]:
            end -= 1
        encoded.append(ids[:end])
    return encoded


def encode_prompts(model: Model, prompts: Sequence[str]) -> list[Tokens]:
    if not prompts:
        raise HopdepthError("There are no prompts to analyse.")
    encoded, context = encode_texts(model, straighten(list(prompts))), model.context
    for prompt, tokens in zip(prompts, encoded, strict=True):
        if not 0 < len(tokens) <= context:
            raise HopdepthError(
                f"The prompt {prompt[:60]!r} has {len(tokens)} tokens; {model.name} takes 1 to {context}."
            )
    return encoded


def answer_tokens(model: Model, answers: Sequence[str]) -> dict[str, int]:
    """Each answer's first token after a space. Answers that cannot be told apart by it are refused."""
    # After a lead-in, because some tokenizers treat a space at the start of a text differently.
    lead_in, *continued = encode_texts(model, [_LEAD_IN, *(f"{_LEAD_IN} {answer}" for answer in answers)])
    owners: dict[int, str] = {}
    for answer, tokens in zip(answers, continued, strict=True):
        first = tokens[len(lead_in) : len(lead_in) + 1]
        if tokens[: len(lead_in)] != lead_in or first in ([], [model.tokenizer.unk_token_id]):
            raise HopdepthError(f"The tokenizer of {model.name} has no token that starts {answer!r}.")
        if owners.setdefault(first[0], answer) != answer:
            raise HopdepthError(
                f"For {model.name} the answers {owners[first[0]]!r} and {answer!r} begin with the same token, "
                f"{model.tokenizer.decode(first)!r}, so one prediction cannot tell them apart."
            )
    return {answer: token for token, answer in owners.items()}


def token_texts(model: Model, tokens: Sequence[int]) -> list[str]:
    texts = {token: model.tokenizer.decode([token]) for token in set(tokens)}
    return [texts[token] for token in tokens]


def replaced_position(first: Tokens, second: Tokens) -> int | None:
    """The one index at which two prompts of equal length differ; None if they are not such a pair."""
    if len(first) != len(second):
        return None
    differing = [index for index, (a, b) in enumerate(zip(first, second, strict=True)) if a != b]
    return differing[0] if len(differing) == 1 else None
