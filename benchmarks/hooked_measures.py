"""The steps, the cutoff and the path of one pair in GPT-2, with plain hooks: a whole pass for each intervention.

Each pass takes the pair's two prompts as one batch, and works out the logits of their final tokens alone.
"""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from hopdepth.stories import Story


@torch.no_grad()
def pair_depths(network: Any, tokenizer: Any, story: Story) -> list[float]:
    """Zeros if the effect is not positive."""
    blocks = network.transformer.h
    ids = tokenizer([story.prompt, story.details["counterfactual"]], return_tensors="pt").input_ids.to(network.device)
    answer, other = (tokenizer.encode(f" {word}")[0] for word in (story.answer, story.details["counterfactual_answer"]))

    def effect(*hooks: Any) -> float:
        with ExitStack() as stack:
            for hook in hooks:
                stack.enter_context(hook)
            logits = network(ids, use_cache=False, logits_to_keep=1).logits[:, -1]
        difference = logits[:, answer] - logits[:, other]
        return float(difference[0] - difference[1])

    means: dict[Any, Tensor] = {}  # of what each attention hands to the two final tokens in the intact model

    def note_mean(attention: Any, _: Any, output: tuple[Tensor, ...]) -> None:
        means[attention] = output[0][:, -1].mean(0)

    def put_mean(attention: Any, _: Any, output: tuple[Tensor, ...]) -> None:
        output[0][:, -1] = means[attention]

    intact = effect(*(block.attn.register_forward_hook(note_mean) for block in blocks))
    if intact <= 0:
        return [0, 0, 0]

    steps, first = 1, 0
    for last in range(1, len(blocks)):
        if effect(*_in_parallel(blocks[first : last + 1])) < intact / 2:
            steps, first = steps + 1, last

    cutoff = 0
    for cut in range(len(blocks)):
        if effect(*(block.attn.register_forward_hook(put_mean) for block in blocks[cut:])) < intact / 2:
            cutoff = cut + 1

    path = sum((1 - effect(block.register_forward_hook(_exchanged)) / intact) / 2 for block in blocks)
    return [steps, cutoff, path]


def _in_parallel(blocks: Any) -> list[Any]:
    held: dict[str, Tensor] = {}

    def enter(_: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        held["running"] = args[0]
        return held.setdefault("entering", args[0]), *args[1:]

    def leave(_: Any, __: Any, output: Tensor) -> Tensor:
        return held["running"] + output - held["entering"]

    return [
        hook
        for block in blocks
        for hook in (block.register_forward_pre_hook(enter), block.register_forward_hook(leave))
    ]


def _exchanged(_: Any, args: tuple[Any, ...], output: Tensor) -> Tensor:
    return args[0] + (output - args[0]).flip(0)
