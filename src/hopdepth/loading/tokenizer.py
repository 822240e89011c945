"""Loading a model's tokenizer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from hopdepth.errors import HopdepthError

_FILES = ("tokenizer*", "vocab*", "*.model", "*.tiktoken", "tekken.json")


def load_tokenizer(name: str, folders: Sequence[Path]) -> Any:
    """`folders` hold the full weights and then any adapters. The last that has a tokenizer gives it."""
    holders = [folders[0]] if any(any(folders[0].glob(pattern)) for pattern in _FILES) else []
    holders += [adapter for adapter in folders[1:] if (adapter / "tokenizer_config.json").exists()]
    if not holders:
        raise HopdepthError(
            f"{name} has no tokenizer files in {folders[0]}. Save its tokenizer there, with "
            "`tokenizer.save_pretrained(folder)`."
        )
    try:
        return AutoTokenizer.from_pretrained(holders[-1], trust_remote_code=False)
    except Exception as error:
        raise HopdepthError(f"Could not load the tokenizer of {name} from {holders[-1]}: {error}") from error
