"""Checking a task against a model's tokenizer, before any weights are loaded."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoTokenizer

from hopdepth.errors import HopdepthError
from hopdepth.tasks import Pair, Story, candidates_of
from hopdepth.tokens import answer_tokens, encode_prompts, replaced_position, shared_start, token_texts

log = logging.getLogger(__name__)


@dataclass
class _Reader:
    name: str
    tokenizer: Any
    context: int


def check_task(name: str, folders: list[Path], stories: list[Story], pairs: list[Pair]) -> None:
    try:
        holders = [folders[0], *(folder for folder in folders if (folder / "tokenizer_config.json").exists())]
        tokenizer = AutoTokenizer.from_pretrained(holders[-1], trust_remote_code=False)
        config = AutoConfig.from_pretrained(folders[0], trust_remote_code=False).get_text_config()
    except Exception as error:
        raise HopdepthError(f"Could not load the tokenizer of {name}: {error}") from error
    reader = _Reader(name, tokenizer, getattr(config, "max_position_embeddings", None) or tokenizer.model_max_length)
    candidates = candidates_of(stories)
    answer_tokens(reader, candidates)
    if start := shared_start(reader, candidates):
        log.info("Every candidate begins with %s, which moves into the prompts.", token_texts(reader, start))
    encode_prompts(reader, [story.prompt for story in stories], candidates)
    unfit = [
        pair.id
        for pair in pairs
        if replaced_position(*encode_prompts(reader, [pair.original, pair.counterfactual], candidates)) is None
    ]
    if unfit:
        message = "%d of %d counterfactuals, such as %s's, do not differ from their prompt in exactly one token."
        log.warning(message + " Patching skips and counts them.", len(unfit), len(pairs), unfit[0])
