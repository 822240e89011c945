"""Checking a task against a model's tokenizer, before any weights are loaded."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from hopdepth.errors import HopdepthError
from hopdepth.loading.tokenizer import load_tokenizer
from hopdepth.patching.pairs import encode_records
from hopdepth.prompts.answers import candidate_trees, encode_stories
from hopdepth.prompts.prompting import Prompting
from hopdepth.prompts.tokens import stated_context, token_texts
from hopdepth.tasks.records import Pair, Story

log = logging.getLogger(__name__)


@dataclass
class _Reader:
    name: str
    tokenizer: Any
    prompting: Prompting
    limit: int | None
    vocabulary: int


def check_task(name: str, folders: list[Path], prompting: Prompting, stories: list[Story], pairs: list[Pair]) -> None:
    tokenizer = load_tokenizer(name, folders)
    try:
        config = AutoConfig.from_pretrained(folders[0], trust_remote_code=False).get_text_config()
    except Exception as error:
        raise HopdepthError(f"Could not read the config.json of {name}: {error}") from error
    reader = _Reader(name, tokenizer, prompting, stated_context(config, tokenizer), len(tokenizer))
    encode_stories(reader, stories)
    if start := candidate_trees(reader, stories[:1])[0].start:
        log.info("Every candidate begins with %s, which moves into the prompts.", token_texts(reader, start))
    for reason, count in Counter(one for one in encode_records(reader, pairs) if isinstance(one, str)).items():
        log.warning("Patching skips and counts %d of %d pairs, whose prompts %s.", count, len(pairs), reason)
