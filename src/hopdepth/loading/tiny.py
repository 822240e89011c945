"""Tiny random models, for trying the workflow, for tests, and to train from scratch. They need no download."""

import json
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from hopdepth.tasks.binding import VALUES
from hopdepth.tasks.family.names import NAMES
from hopdepth.tasks.family.relations import RELATION

_END = "<|endoftext|>"
_HEAD_WIDTH = 16
_WORD = r" ?\w+(?: ?[^\w\s])*"
_OTHER_WORDS = ["It", "is", "a", "the", "The", "of", "has", "called", "named", "who", "Therefore", "Person"]
_OTHER_WORDS += [*VALUES, "=", "So", *string.ascii_letters]


def save_tiny_model(folder: Path, architecture: str, *, layers: int = 4, seed: int = 0, **options: Any) -> None:
    tokenizer = story_tokenizer()
    settings = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": layers,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "initializer_range": 0.2,  # large enough for one replaced word to change the top token
        **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), tokenizer.eos_token_id),
    }
    if architecture in ("gpt2", "gpt_neox"):
        del settings["num_key_value_heads"]
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        network = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **settings | options))
        for weight in network.parameters():
            # With default norm weights and zero biases, a doubled norm or a forgotten bias would go unseen.
            if weight.ndim == 1:
                weight += 0.1 * torch.randn_like(weight)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def save_untrained_model(folder: Path, texts: Sequence[str], *, layers: int, width: int, seed: int) -> None:
    """A small Llama to train from scratch. Each word of `texts`, with any punctuation after it, is one token."""
    split = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_WORD), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False),
        ]
    )
    words = {word for text in texts for word, _ in split.pre_tokenize_str(text)}
    pieces = dict.fromkeys([_END, *sorted(pre_tokenizers.ByteLevel.alphabet()), *sorted(words)])
    tokenizer = _wrapped(
        models.BPE({piece: index for index, piece in enumerate(pieces)}, [], ignore_merges=True), split
    )
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // _HEAD_WIDTH,
        max_position_embeddings=512,
        initializer_range=0.06,
        bos_token_id=tokenizer.eos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    # The files' digest names the finetune, which a new version of transformers must not train again.
    (folder / "generation_config.json").unlink()
    stored = json.loads((folder / "config.json").read_text(encoding="utf-8")) | {"transformers_version": None}
    (folder / "config.json").write_text(json.dumps(stored, indent=2), encoding="utf-8")


def story_tokenizer() -> Any:
    """Byte-level BPE in which most words of the family stories are one token."""
    spaced = [*(word for word in RELATION if word.isalpha()), *_OTHER_WORDS, *NAMES[0], *NAMES[1]]
    words = [*(f"Ġ{word}" for word in spaced), "'s", *NAMES[0], *NAMES[1], "Person"]
    pieces = dict.fromkeys([_END, *sorted(pre_tokenizers.ByteLevel.alphabet())])
    merges = []
    for word in words:
        for end in range(2, len(word) + 1):
            if word[:end] not in pieces:
                pieces[word[:end]] = None
                merges.append((word[: end - 1], word[end - 1]))
    model = models.BPE({piece: index for index, piece in enumerate(pieces)}, merges)
    return _wrapped(model, pre_tokenizers.ByteLevel(add_prefix_space=False))


def _wrapped(model: Any, split: Any) -> Any:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = split
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=_END, eos_token=_END)
