"""Checking a task against a model's tokenizer, before any weights are loaded."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from hopdepth.engine.tokens import (
    answer_tokens,
    encode_prompts,
    replaced_position,
    shared_start,
    stated_context,
    token_texts,
)
from hopdepth.errors import HopdepthError
from hopdepth.loading.tokenizer import load_tokenizer
from hopdepth.tasks.candidates import candidates_of
from hopdepth.tasks.records import Pair, Story

log = logging.getLogger(__name__)


@dataclass
class _Reader:
    name: str
    tokenizer: Any
    limit: int | None
    vocabulary: int


def check_task(name: str, folders: list[Path], stories: list[Story], pairs: list[Pair]) -> None:
    tokenizer = load_tokenizer(name, folders)
    try:
        config = AutoConfig.from_pretrained(folders[0], trust_remote_code=False).get_text_config()
    except Exception as error:
        raise HopdepthError(f"Could not read the config.json of {name}: {error}") from error
    reader = _Reader(name, tokenizer, stated_context(config, tokenizer), len(tokenizer))
    candidates = candidates_of(stories)
    answer_tokens(reader, candidates)
    if start := shared_start(reader, candidates):
        log.info("Every candidate begins with %s, which moves into the prompts.", token_texts(reader, start))
    encode_prompts(reader, [story.prompt for story in stories], candidates)
    texts = [text for pair in pairs for text in (pair.original, pair.counterfactual)]
    tokens = encode_prompts(reader, texts, candidates) if pairs else []
    sides = zip(pairs, tokens[::2], tokens[1::2], strict=True)
    unfit = [pair.id for pair, first, second in sides if replaced_position(first, second) is None]
    if unfit:
        message = "%d of %d counterfactuals, such as %s's, do not differ from their prompt in exactly one token."
        log.warning(message + " Patching skips and counts them.", len(unfit), len(pairs), unfit[0])
