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
class Work:
    rule: str
    variant: Variant
    stories: str = ""


def story_tokens(hops: float, story_set: str) -> float:
    return 9.6 * hops + 8 if "anonymous" in story_set else 7.5 * hops + 6


def memory_mb(work: Work, size: Size, config: Config) -> int:
    """Peak memory of the device that holds the model."""
    finetune = config["finetune"]
    if work.rule == "finetune":
        tokens = finetune["batch_size"] * story_tokens(work.variant.max_hops or 2, work.variant.training_set)
        # Weights; in full also gradients and two moments, and the file that the weights were mapped from.
        needed = size.parameters * (20 if work.variant.regime == "full" else 4)
        needed += int(tokens * size.layers * size.width * 130)
    else:
        merged = work.variant.regime == "lora"  # in fp32, whatever the dtype
        needed = size.parameters * (2 if config["compute"]["dtype"] == "bfloat16" and not merged else 4)
        needed += int((config["compute"]["memory_mb"] or 512) * 1e6)
    return math.ceil(needed * 1.05 / 1e6) + _LIBRARIES_MB


def flops(work: Work, size: Size, config: Config, corpus_tokens: int | None = None) -> float:
    stories, finetune, patching = config["stories"], config["finetune"], config["patching"]
    if work.rule == "finetune":
        tokens = story_tokens((2 + (work.variant.max_hops or 2)) / 2, work.variant.training_set)
        seen, full = finetune["examples"] * work.variant.epoch, work.variant.regime == "full"
        # Updating a weight is bound by memory: it takes as long as some 600 operations of a matrix product.
        updates = seen / finetune["batch_size"] * size.parameters * 600 if full else 0
        return seen * tokens * size.token_flops * (3.3 if full else 2.2) + updates
    if work.rule == "perplexity":
        window = config["perplexity"]["window"] or _WINDOW
        passes = window / (config["perplexity"]["stride"] or window / 2)
        count = corpus_tokens or _CORPUS_TOKENS.get(config["perplexity"]["corpus"], _CORPUS_TOKENS["wikitext2"])
        return count * (passes * size.token_flops * 1.2 + size.head_flops)
    if work.rule == "lens":
        counts = stories["long_hops" if work.stories.endswith("long") else "hops"]
        readout = (size.layers + 1) * size.head_flops
        return stories["per_hop"] * sum(story_tokens(h, work.stories) * size.token_flops + readout for h in counts)

    total = 0.0
    copies = max(1, size.layers / 2 - 1)  # a patch at each layer adds up to this many whole passes
    for hops in patching["hops"]:
        length = story_tokens(hops, work.stories)
        if work.rule == "patching":
            search = 0.5 * patching["candidates"] * 1.5 * length
            total += hops * (search + 0.8 * patching["pairs"] * length * (1.5 + 2 * 0.55 * copies))
        else:
            lens_grids = 2 * length * (size.layers + 1) * size.head_flops / size.token_flops
            total += 2 * (0.55 * length) ** 2 / 2 * copies + lens_grids + 20 * length
    return total * size.token_flops
