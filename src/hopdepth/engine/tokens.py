"""Tokenising prompts and answers, the same way for every analysis."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Protocol

from hopdepth.errors import HopdepthError, listed
from hopdepth.runtime.text import require_text, straighten
from hopdepth.tasks.candidates import candidates_of
from hopdepth.tasks.records import Story

Tokens = list[int]
_LEAD_IN = "It is"
_CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len", "seq_length", "context_length", "max_target_positions")
_LONGEST_CONTEXT = 2**24  # a tokenizer that knows of no limit states 10³⁰


class Reader(Protocol):
    """As much of a model as tokenising needs."""

    name: str
    tokenizer: Any

    @property
    def limit(self) -> int | None: ...

    @property
    def vocabulary(self) -> int: ...


def stated_context(config: Any, tokenizer: Any) -> int | None:
    stated = [*(getattr(config, key, None) for key in _CONTEXT_KEYS), tokenizer.model_max_length]
    return next((int(n) for n in stated if isinstance(n, int | float) and 1 < n <= _LONGEST_CONTEXT), None)


def opening(model: Reader) -> Tokens:
    """What the tokenizer puts before every text: a BOS, or nothing."""
    if not hasattr(model, "vocabulary"):
        raise HopdepthError(f"The model must be what `load_model` gives, not {type(model).__name__}.")
    batch = model.tokenizer(_LEAD_IN, return_special_tokens_mask=True)
    return batch["input_ids"][: len(list(takewhile(bool, batch["special_tokens_mask"])))]


def encode_texts(model: Reader, texts: Sequence[str]) -> list[Tokens]:
    """Token ids, with one BOS if the tokenizer adds one, but never the EOS that some add."""
    for text in texts:
        require_text(text)
    start, vocabulary, encoded = opening(model), model.vocabulary, []
    for ids in model.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]:
        encoded.append(ids if ids[: len(start)] == start else start + ids)  # a chat template writes the BOS out
        if (highest := max(ids, default=0)) >= vocabulary:
            raise HopdepthError(
                f"The tokenizer of {model.name} does not fit its weights: they have no embedding for the token "
                f"{model.tokenizer.decode([highest])!r}."
            )
    return encoded


def encode_prompts(model: Reader, prompts: Sequence[str], candidates: Sequence[str] = ()) -> list[Tokens]:
    """What all `candidates` begin with, such as a space before digits, is added to each prompt."""
    if not prompts:
        raise HopdepthError("There are no prompts to analyse.")
    start, limit = shared_start(model, candidates), model.limit or _LONGEST_CONTEXT
    encoded = [tokens + start for tokens in encode_texts(model, straighten(list(map(require_text, prompts))))]
    for prompt, tokens in zip(prompts, encoded, strict=True):
        if not 0 < len(tokens) <= limit:
            raise HopdepthError(
                f"The prompt {prompt[:60]!r} has {len(tokens)} tokens; {model.name} takes 1 to {limit}."
            )
    return encoded


def continuations(model: Reader, answers: Sequence[str]) -> dict[str, Tokens]:
    """Each answer's tokens after a space."""
    answers = list(map(require_text, listed("The candidate answers", answers)))
    # After a lead-in, because some tokenizers treat a space at the start of a text differently.
    lead_in, *continued = encode_texts(model, [_LEAD_IN, *(f"{_LEAD_IN} {answer}" for answer in answers)])
    for answer, tokens in zip(answers, continued, strict=True):
        if tokens[: len(lead_in)] != lead_in or len(tokens) == len(lead_in):
            raise HopdepthError(f"The tokenizer of {model.name} has no token that starts {answer!r}.")
    return {answer: tokens[len(lead_in) :] for answer, tokens in zip(answers, continued, strict=True)}


def shared_start(model: Reader, answers: Sequence[str]) -> Tokens:
    """The tokens with which every answer begins, short of any answer's last."""
    if len(pieces := continuations(model, answers)) < 2:
        return []
    columns = zip(*(tokens[:-1] for tokens in pieces.values()), strict=False)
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
