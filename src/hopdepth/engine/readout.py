"""What a model does between its last block and its logits, learnt from a forward pass."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from hopdepth.engine.foreign import is_altered
from hopdepth.engine.structure import Call, Trace, Unfit

_TINY, _HUGE = 2.0**-20, 2.0**40  # head outputs that no cap bends, and that every cap flattens
_NARROW, _ROWS_AT_ONCE = (torch.bfloat16, torch.float16), 8192


@dataclass(frozen=True)
class Step:
    """A module, and what the model does to a state on the way into it."""

    module: Any
    scale: float
    dtype: torch.dtype

    def prepared(self, states: Tensor) -> Tensor:
        return (states if self.scale == 1 else states * self.scale).to(self.dtype)


@dataclass(frozen=True)
class Readout:
    norms: tuple[Step, ...]  # usually the final norm alone
    head: Step
    scale: float
    cap: float | None
    vocabulary: int  # some heads have spare rows, which the model cuts off

    def __call__(self, states: Tensor) -> Tensor:
        features, head = self.features(states), self.head.module
        if self.is_plain and head.weight.dtype in _NARROW:
            # bfloat16 logits can come in steps of 0.5. In slices, so that the head is never held twice.
            slices = head.weight[: self.vocabulary].split(_ROWS_AT_ONCE)
            logits = torch.cat([features @ rows.float().T for rows in slices], dim=1)
            logits = logits if head.bias is None else logits + head.bias[: self.vocabulary]
        else:
            logits = head(features[:, None])[:, 0, : self.vocabulary]
        return self.finished(logits).reshape(*states.shape[:-1], -1)

    @property
    def is_plain(self) -> bool:
        """Whether the head's weights can be used without calling it."""
        head = self.head.module
        return type(head) is nn.Linear and not head.weight.is_meta and not is_altered(head)

    def features(self, states: Tensor) -> Tensor:
        """What the head takes, as [state, width]. For a plain head it is in fp32, on the head's device."""
        # Each state is a sequence of its own, so that nothing here can take a batch for one prompt's positions.
        states, plain = states.reshape(-1, 1, states.shape[-1]), self.is_plain
        for step in self.norms:
            weights = dict(step.module.named_parameters())
            if plain and step.dtype in _NARROW and not any(one.is_meta for one in weights.values()):
                widened = {name: one.float() for name, one in weights.items()}
                states = functional_call(step.module, widened, (states.float() * step.scale,))
            else:
                states = step.module(step.prepared(states))
        if plain:
            return (
                states[:, 0].to(self.head.module.weight.device, torch.promote_types(self.head.dtype, torch.float32))
                * self.head.scale
            )
        return self.head.prepared(states)[:, 0]

    def finished(self, logits: Tensor) -> Tensor:
        logits = logits if self.scale == 1 else logits * self.scale
        return (torch.tanh(logits / self.cap) * self.cap if self.cap else logits).float()


@torch.no_grad()
def find_readout(network: Any, blocks: list[nn.Module], seen: Trace) -> Readout:
    head = network.get_output_embeddings()
    calls = _after_the_blocks(network, blocks, head, seen)
    state = next(call.output for call in seen.calls if call.module is blocks[-1])
    steps = []
    for call in calls:
        if call.input is not None and (scale := _factor(state, call.input)):
            steps.append(Step(call.module, scale, call.input.dtype))
            state = call.output
    if not steps or steps[-1].module is not head:
        raise Unfit(
            "between its last block and its head it does more than apply modules and constant factors, so the "
            "logit lens would be wrong"
        )
    readout = Readout(tuple(steps[:-1]), steps[-1], *_scale_and_cap(network, head, seen), seen.logits.shape[-1])
    # Real logits may be too small to show a bend that larger ones would meet.
    sweep = torch.logspace(-2, 3, len(network.get_output_embeddings().weight), device=seen.logits.device)
    sweep[::2] *= -1
    found = _logits_for(network, head, seen, sweep)
    if not torch.allclose(readout.finished(sweep[: len(found)]), found, rtol=2e-2, atol=1e-6):
        raise Unfit("after its head it does more than scale and cap the logits, so the logit lens would be wrong")
    return readout


def _after_the_blocks(network: Any, blocks: list[nn.Module], head: nn.Module | None, seen: Trace) -> list[Call]:
    """The outermost calls from the last block's end up to the head's, but for those that hold either."""
    order = [call.module for call in seen.calls]
    if head not in order:
        raise Unfit("its forward pass calls no output layer, so the logit lens has no head to use")
    calls = seen.calls[order.index(blocks[-1]) + 1 : order.index(head) + 1]
    holders = {
        part
        for part in network.modules()
        if part not in (head, blocks[-1]) and {blocks[-1], head} & set(part.modules())
    }
    calls = [call for call in calls if call.module not in holders]
    inner = {part for call in calls for child in call.module.children() for part in child.modules()}
    return [call for call in calls if call.module not in inner]


def _factor(state: Tensor | None, scaled: Tensor) -> float | None:
    """The constant that turns one into the other, if there is one."""
    if state is None or state.numel() != scaled.numel():
        return None
    if torch.equal(state.to(scaled.dtype).flatten(), scaled.flatten()):
        return 1.0
    before, after = state.flatten().cpu().double(), scaled.flatten().cpu().double()
    factor = float(before @ after / (before @ before))
    rounding = 4 * max(torch.finfo(state.dtype).eps, torch.finfo(scaled.dtype).eps)
    return factor if (after - factor * before).norm() <= rounding * after.norm() else None


def _scale_and_cap(network: Any, head: nn.Module, seen: Trace) -> tuple[float, float | None]:
    small, large = (
        float(_logits_for(network, head, seen, torch.tensor(value, device=seen.logits.device))[0])
        for value in (_TINY, _HUGE)
    )
    scale = 1.0 if abs(small / _TINY - 1) < 1e-6 else small / _TINY
    return scale, abs(large) if abs(large) < abs(scale) * _HUGE / 2 else None


def _logits_for(network: Any, head: nn.Module, seen: Trace, values: Tensor) -> Tensor:
    """The logits that the model gives if its head's output is `values`."""
    with head.register_forward_hook(lambda _, __, output: values.expand(output.shape).clone()):
        return network(seen.tokens, use_cache=False).logits[0, -1].float()
