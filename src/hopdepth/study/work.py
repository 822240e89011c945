"""The jobs that load a model, and roughly what each costs. The figures are estimates from a model's size."""

import math
from dataclasses import dataclass
from typing import Any

from hopdepth.study.naming import Variant

Config = dict[str, Any]

_VOCABULARY = 50_000
_LIBRARIES_MB = 1000
_CORPUS_TOKENS = {"wikitext2": 290_000, "sample": 1_400}
_WINDOW = 2048


@dataclass(frozen=True)
class Size:
    parameters: int
    layers: int

    @property
    def width(self) -> float:
        """Solves parameters = 12 x layers x width² + vocabulary x width."""
        root = math.sqrt(_VOCABULARY**2 + 48 * self.layers * self.parameters)
        return (root - _VOCABULARY) / (24 * self.layers)

    @property
    def token_flops(self) -> float:
        return 24 * self.layers * self.width**2

    @property
    def head_flops(self) -> float:
        return 2 * _VOCABULARY * self.width


@dataclass(frozen=True)
class Group:
    """Stories of about one length; of pairs, `count` is for each link."""

    count: float
    tokens: float
    links: int = 1


@dataclass(frozen=True)
class Work:
    rule: str
    variant: Variant
    stories: str = ""
    groups: tuple[Group, ...] = ()


def memory_mb(work: Work, size: Size, config: Config) -> int:
    """Peak memory of the device that holds the model."""
    finetune = config["finetune"]
    if work.rule == "finetune":
        tokens = finetune["batch_size"] * max(group.tokens for group in work.groups)
        # Weights; in full also gradients and two moments, and the file that the weights were mapped from.
        needed = size.parameters * (20 if work.variant.regime == "full" else 4)
        needed += int(tokens * size.layers * size.width * 130)
    else:
        merged = work.variant.regime == "lora"  # in fp32, whatever the dtype
        needed = size.parameters * (2 if config["compute"]["dtype"] == "bfloat16" and not merged else 4)
        needed += int((config["compute"]["memory_mb"] or 512) * 1e6)
    return math.ceil(needed * 1.05 / 1e6) + _LIBRARIES_MB


def flops(work: Work, size: Size, config: Config, corpus_tokens: int | None = None) -> float:
    finetune, patching = config["finetune"], config["patching"]
    count, tokens = sum(g.count for g in work.groups), sum(g.count * g.tokens for g in work.groups)
    if work.rule == "finetune":
        full = work.variant.regime == "full"
        # Updating a weight is bound by memory: it takes as long as some 600 operations of a matrix product.
        updates = count / finetune["batch_size"] * size.parameters * 600 if full else 0
        return work.variant.epoch * (tokens * size.token_flops * (3.3 if full else 2.2) + updates)
    if work.rule == "perplexity":
        window = config["perplexity"]["window"] or _WINDOW
        passes = window / (config["perplexity"]["stride"] or window / 2)
        count = corpus_tokens or _CORPUS_TOKENS.get(config["perplexity"]["corpus"], _CORPUS_TOKENS["wikitext2"])
        return count * (passes * size.token_flops * 1.2 + size.head_flops)
    if work.rule == "lens":
        return tokens * size.token_flops + count * (size.layers + 1) * size.head_flops
    if work.rule == "skipping":
        return tokens * size.token_flops * (size.layers + 1) / 2

    total = 0.0
    copies = max(1, size.layers / 2 - 1)  # a patch at each layer adds up to this many whole passes
    for group in work.groups:
        length = group.tokens
        if work.rule == "patching":
            search = min(group.count, 3 * patching["pairs"]) * 1.5 * length
            total += group.links * (search + min(group.count, patching["pairs"]) * length * (1.5 + 2 * 0.55 * copies))
        else:
            lens_grids = 2 * length * (size.layers + 1) * size.head_flops / size.token_flops
            total += 2 * (0.55 * length) ** 2 / 2 * copies + lens_grids + 20 * length
    return total * size.token_flops
