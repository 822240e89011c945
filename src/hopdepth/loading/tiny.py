"""Tiny random models, for trying the workflow and for tests. They need no download."""

import string
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from hopdepth.tasks.binding import VALUES
from hopdepth.tasks.family.names import NAMES
from hopdepth.tasks.family.relations import RELATION

_END = "<|endoftext|>"
_OTHER_WORDS = ["It", "is", "a", "the", "The", "of", "has", "called", "named", "who", "Therefore", "Person"]
_OTHER_WORDS += [*VALUES, "=", "So", *string.ascii_letters]


def save_tiny_model(folder: Path, architecture: str, *, layers: int = 4, seed: int = 0, **options: Any) -> None:
    tokenizer = _tokenizer()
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


def _tokenizer() -> Any:
    """Byte-level BPE in which most words of the family stories are one token."""
    words = [*(word for word in RELATION if word.isalpha()), *_OTHER_WORDS, *NAMES[0], *NAMES[1]]
    pieces = dict.fromkeys([_END, *sorted(pre_tokenizers.ByteLevel.alphabet())])
    merges = []
    for word in [*(f"Ġ{word}" for word in words), "'s", *words[-len(NAMES[0] + NAMES[1]) :], "Person"]:
        for end in range(2, len(word) + 1):
            if word[:end] not in pieces:
                pieces[word[:end]] = None
                merges.append((word[: end - 1], word[end - 1]))
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token=_END, eos_token=_END)
