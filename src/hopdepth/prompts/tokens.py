"""Tokenising prompts and answers, the same way for every analysis."""

from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from operator import eq
from typing import Any, Protocol

from hopdepth.errors import HopdepthError, listed
from hopdepth.prompts.prompting import Prompting, wants_space
from hopdepth.runtime.text import require_text, straighten

Tokens = list[int]
_LEAD_IN = "It is"
_CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len", "seq_length", "context_length", "max_target_positions")
_LONGEST_CONTEXT = 2**24  # a tokenizer that knows of no limit states 10³⁰


class Reader(Protocol):
    """As much of a model as tokenising needs."""

    name: str
    tokenizer: Any
    prompting: Prompting

    @property
    def limit(self) -> int | None: ...

    @property
    def vocabulary(self) -> int: ...


def stated_context(config: Any, tokenizer: Any) -> int | None:
    stated = [*(getattr(config, key, None) for key in _CONTEXT_KEYS), tokenizer.model_max_length]
    return next((int(n) for n in stated if isinstance(n, int | float) and 1 < n <= _LONGEST_CONTEXT), None)


def opening(model: Reader) -> Tokens:
    """What the tokenizer puts before every text: a BOS, or nothing."""
    batch = model.tokenizer(_LEAD_IN, return_special_tokens_mask=True)
    return batch["input_ids"][: len(list(takewhile(bool, batch["special_tokens_mask"])))]


def encode_texts(model: Reader, texts: Sequence[str], *, bos: bool = True) -> list[Tokens]:
    """Token ids, with one BOS if the tokenizer adds one, but never the EOS that some add."""
    for text in texts:
        require_text(text)
    start, vocabulary, encoded = opening(model) if bos else [], model.vocabulary, []
    for ids in model.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]:
        encoded.append(ids if ids[: len(start)] == start else start + ids)  # a chat template writes the BOS out
        if (highest := max(ids, default=0)) >= vocabulary:
            raise HopdepthError(
                f"The tokenizer of {model.name} does not fit its weights: they have no embedding for the token "
                f"{model.tokenizer.decode([highest])!r}."
            )
    return encoded


def _in_template(model: Reader, prompt: str, *reply: str) -> str:
    if not model.tokenizer.chat_template:
        raise HopdepthError(f"{model.name} has no chat template. Use an instruction-tuned model, or leave `chat` off.")
    messages = [{"role": "user", "content": prompt}, *({"role": "assistant", "content": text} for text in reply)]
    return model.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=not reply)


def is_spaced(model: Reader, prompt: str) -> bool:
    """Whether a space comes between this prompt and its answer."""
    if model.prompting.answer_space is not None:
        return model.prompting.answer_space
    if model.prompting.chat:
        asked = _in_template(model, _LEAD_IN)
        return _in_template(model, _LEAD_IN, _LEAD_IN).startswith(f"{asked} ")
    return require_text(prompt).endswith(" ") or wants_space(prompt)


def encode_prompts(model: Reader, prompts: Sequence[str], candidates: Sequence[str] = ()) -> list[Tokens]:
    """As the model reads them. What all `candidates` begin with, such as a space before digits, is added."""
    if not prompts:
        raise HopdepthError("There are no prompts to analyse.")
    texts = [model.prompting.prefix + prompt for prompt in straighten(list(map(require_text, prompts)))]
    if chat := model.prompting.chat:
        texts = [_in_template(model, text) for text in texts]
    start = cache(lambda spaced: common_start(continuations(model, candidates, spaced)))
    encoded = encode_texts(model, texts, bos=not chat)  # a template writes out the BOS, if its model has one
    for prompt, tokens in zip(prompts, encoded, strict=True):
        tokens += start(is_spaced(model, prompt)) if candidates != () else []
        require_fit(model, prompt, len(tokens))
    return encoded


def require_fit(model: Reader, prompt: str, length: int) -> None:
    if not 0 < length <= (limit := model.limit or _LONGEST_CONTEXT):
        raise HopdepthError(f"The prompt {prompt[:60]!r} has {length} tokens; {model.name} takes 1 to {limit}.")


def continuations(model: Reader, answers: Sequence[str], spaced: bool = True) -> dict[str, Tokens]:
    """Each answer's tokens, after a space or with none."""
    answers = list(map(require_text, listed("The candidate answers", answers)))
    # After a lead-in, because some tokenizers treat the start of a text differently.
    before, space = (_LEAD_IN, " ") if spaced else (f"{_LEAD_IN}\n", "")
    lead_in, *continued = encode_texts(model, [before, *(before + space + answer for answer in answers)])
    for answer, tokens in zip(answers, continued, strict=True):
        if tokens[: len(lead_in)] != lead_in or len(tokens) == len(lead_in):
            raise HopdepthError(f"The tokenizer of {model.name} has no token that starts {answer!r}.")
    return {answer: tokens[len(lead_in) :] for answer, tokens in zip(answers, continued, strict=True)}


def common_start(answers: dict[str, Tokens]) -> Tokens:
    """The tokens with which every answer begins, short of any answer's last."""
    columns = zip(*(tokens[:-1] for tokens in answers.values()), strict=False) if len(answers) > 1 else ()
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def token_texts(model: Reader, tokens: Sequence[int]) -> list[str]:
    texts = {token: model.tokenizer.decode([token]) for token in set(tokens)}
    return [texts[token] for token in tokens]


def shared_length(one: Tokens, other: Tokens) -> int:
    """Of what both begin with."""
    return len(list(takewhile(bool, map(eq, one, other))))
