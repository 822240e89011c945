"""Finding what a block's attention and MLP add, and checking that those sites carry all that the parts do."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers import AttentionInterface
from transformers.pytorch_utils import Conv1D

from hopdepth.engine.sites import ASKED, ATTENTION, HEAD, MLP
from hopdepth.engine.structure import Call, Trace, attention_implementation, attention_parts, first_of


@dataclass(frozen=True)
class Tap:
    """A module's first result, or its first argument."""

    module: nn.Module
    before: bool = False
    less: int | None = None  # the argument that the module itself adds to its result: the residual stream

    def hooked(self, change: Callable[[Tensor], Tensor]) -> RemovableHandle:
        def after(_: object, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
            stream = None if self.less is None else [*args, *kwargs.values()][self.less]
            value = change(first_of(output)) if stream is None else stream + change(first_of(output) - stream)
            value = value.clone()  # Falcon's block adds to it in place, which must not alter what `change` keeps
            return (value, *output[1:]) if isinstance(output, tuple | list) else value

        if self.before:
            return self.module.register_forward_pre_hook(lambda _, args: (change(args[0]), *args[1:]))
        return self.module.register_forward_hook(after, with_kwargs=True)


@dataclass(frozen=True)
class Parts:
    """Of one block."""

    taps: dict[str, list[Tap]]  # by site; none if the block has no such part
    heads: int
    shared_heads: int  # of keys and values
    doubts: dict[str, str]  # for a site that would not be what it is called, why


@torch.no_grad()
def find_parts(blocks: list[nn.Module], seen: Trace, config: Any) -> list[Parts]:
    calls = {call.module: call for call in seen.calls}
    repeated = {module for module, count in Counter(call.module for call in seen.calls).items() if count > 1}
    parts = [_parts_of(block, calls, config) for block in blocks]
    for own in parts:
        for site in (site for site, taps in own.taps.items() if any(tap.module in repeated for tap in taps)):
            own.doubts.setdefault(site, "its module is called more than once in a pass")
    return parts


def _parts_of(block: nn.Module, calls: dict[nn.Module, Call], config: Any) -> Parts:
    state, doubts = calls[block].output, {}
    assert state is not None
    inner = {part for part in block.modules() if part is not block}
    inner -= {one for part in inner if "Norm" in type(part).__name__ for one in part.modules()}  # some have an MLP
    giving = [part for part, call in calls.items() if part in inner and _is_like(call.output, state)]
    attention = [part for part in attention_parts(block) if part in calls]
    composite = _outermost(part for part in giving if _is_composite(part) and not set(attention) & {*part.modules()})
    composite = [part for part in composite if not any(part in {*one.modules()} for one in attention)]
    mixers = attention + [part for part in composite if any(isinstance(one, nn.Conv1d) for one in part.modules())]
    taps = {ATTENTION: [_tap(part, giving, calls) for part in mixers if part in giving]}
    taps[MLP] = [_tap(part, giving, calls) for part in composite if part not in mixers]
    taken = {one for part in (*mixers, *composite) for one in part.modules()}
    if not taps[MLP] and (loose := [part for part in giving if part not in taken and _is_linear(part)]):
        taps[MLP] = [Tap(loose[-1])]  # its layers lie in the block itself
        if {one for part in loose[:-1] for one in part.modules()} - {*loose[-1].modules()}:
            doubts[MLP] = "several of a block's own layers add to the residual stream, and none is plainly its MLP"
    if _mixes_tokens(calls[block], taps[ATTENTION]):
        doubts |= dict.fromkeys((ATTENTION, MLP), "other tokens reach a token by a way that is not known as attention")
    elif not _keeps_its_input(calls[block], taps[ATTENTION] + taps[MLP]):
        doubts |= dict.fromkeys((ATTENTION, MLP), "its parts do not add to the residual stream, but replace it")

    projections = [tap.module for tap in taps[ATTENTION][: len(attention)]]
    taps[HEAD], counts = [Tap(module, before=True) for module in projections], (0, 0)
    if len(projections) > 1 or set(projections) & set(attention):
        doubts[HEAD] = "its heads do not go through one output projection that is called as a module"
    elif projections and not (counts := _heads(calls[attention[0]], taps[HEAD][0], config))[0]:
        doubts[HEAD] = "the input of its output projection is not its heads' outputs side by side"
    if not counts[1]:
        doubts |= dict.fromkeys(ASKED, doubts.get(HEAD, "it does not hand queries, keys and values to a function"))
    return Parts(taps | {part: [] for part in ASKED}, *counts, doubts)


def _is_like(value: Any, state: Tensor) -> bool:
    """Whether it is a vector for each token, as wide as the residual stream."""
    return isinstance(value, Tensor) and value.numel() == state.numel() and value.shape[-1] == state.shape[-1]


def _is_linear(module: nn.Module) -> bool:
    return isinstance(getattr(module, "base_layer", module), nn.Linear | Conv1D)


def _is_composite(module: nn.Module) -> bool:
    return not _is_linear(module) and sum(weight.ndim > 1 for weight in module.parameters()) > 1


def _outermost(modules: Iterable[nn.Module]) -> list[nn.Module]:
    found = list(modules)
    held = {one for part in found for child in part.children() for one in child.modules()}
    return [part for part in found if part not in held]


def _tap(part: nn.Module, giving: list[nn.Module], calls: dict[nn.Module, Call]) -> Tap:
    """Its last projection, if all that the part does goes through that. Otherwise its own result."""
    call, inner = calls[part], {*part.modules()}
    assert call.output is not None
    streams = [n for n, one in enumerate([*call.args, *call.kwargs.values()]) if _is_like(one, call.output)]
    own = Tap(part, less=next((number for number in streams if _passes_on(call, number)), None))
    projection = next((one for one in reversed(giving) if one in inner and _is_linear(one)), None)
    if not (projection and streams):
        return own
    found: list[Tensor] = []
    with Tap(projection).hooked(torch.ones_like), own.hooked(partial(noted, found)):
        _again(call, streams[0], torch.clone)
        _again(call, streams[0], lambda state: state + noise_like(state))
    return Tap(projection) if is_close(*found) else own


def noted(found: list[Tensor], value: Tensor) -> Tensor:
    found.append(value)
    return value


def _passes_on(call: Call, number: int) -> bool:
    shift = 100 * noise_like([*call.args, *call.kwargs.values()][number])
    moved = _again(call, number, lambda state: state + shift) - _again(call, number, torch.clone)
    return bool((moved.float().flatten() - shift.float().flatten()).norm() < 0.2 * shift.float().norm())


def _mixes_tokens(block: Call, held: list[Tap]) -> bool:
    """Whether the last token still depends on the others, with these sites held."""
    return _felt(block, held, lambda state: torch.cat([noise_like(state[:, :-1]), state[:, -1:]], dim=1))


def _keeps_its_input(block: Call, held: list[Tap]) -> bool:
    return _felt(block, held, noise_like)


def _felt(block: Call, held: list[Tap], change: Callable[[Tensor], Tensor]) -> bool:
    with ExitStack() as hooks:
        for tap in held:
            hooks.enter_context(tap.hooked(torch.zeros_like))
        return not is_close(_again(block, 0, torch.clone)[0, -1], _again(block, 0, change)[0, -1])


def _again(call: Call, number: int, change: Callable[[Tensor], Tensor]) -> Tensor:
    """The call's first result, with one of its arguments changed."""
    values = [*call.args, *call.kwargs.values()]
    values[number] = change(values[number])
    named = dict(zip(call.kwargs, values[len(call.args) :], strict=True))
    return first_of(call.module(*values[: len(call.args)], **named))


def noise_like(like: Tensor) -> Tensor:
    drawn = torch.randn(like.shape, generator=torch.Generator().manual_seed(0), device="cpu")
    return drawn.to(like) * (float(like.float().square().mean().sqrt()) or 1)


def is_close(one: Tensor, other: Tensor) -> bool:
    rounding = max(1e-4, 2 * torch.finfo(one.dtype).eps)
    return bool((one.float() - other.float()).norm() <= rounding * other.float().norm())


_shift: ContextVar[list[float]] = ContextVar("shift")


def _marking(_: Any, query: Tensor, key: Tensor, value: Tensor, *__: Any, **___: Any) -> tuple[Tensor, None]:
    """In place of attention: fixed outputs, with the last head's shifted. It notes how many heads there are."""
    output = noise_like(value.new_ones(len(query), query.shape[2], query.shape[1], value.shape[3]))
    output[:, :, -1] += _shift.get()[0]
    _shift.get().extend([query.shape[1], key.shape[1]])
    return output, None


AttentionInterface.register("hopdepth-marking", _marking)


def _heads(call: Call, projection: Tap, config: Any) -> tuple[int, int]:
    """How many there are, and of keys and values. 0 if the projection's input is not theirs side by side."""

    def inputs() -> Iterator[tuple[Tensor, list[float]]]:
        for shift in (0.0, 0.5):
            found: list[Tensor] = []
            _shift.set([shift])
            with projection.hooked(partial(noted, found)):
                call.module(*call.args, **call.kwargs)
            yield found[0].float().flatten(0, -2), _shift.get()[1:]

    with suppress(KeyError, ValueError), attention_implementation(config, "hopdepth-marking"):
        (before, counts), (after, _) = inputs()
        if counts:
            heads, change = int(counts[0]), (after - before).square().sum(0)
            own = change.chunk(heads)[-1].sum()
            fits = len(change) % heads == 0 and own >= 0.75 * change.sum()
            return (heads, int(counts[1]) * (len(counts) == 2)) if fits else (0, 0)
    return getattr(config, "num_attention_heads", 0), 0  # older models do not hand their attention over
