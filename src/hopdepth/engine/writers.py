"""What each head and MLP adds to the residual stream, after any norm or factor that follows it."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.autograd.functional import jvp
from torch.func import functional_call

from hopdepth.engine.intercepting import intercepted
from hopdepth.engine.model import Model
from hopdepth.engine.parts import is_close, noise_like, noted
from hopdepth.engine.sites import ATTENTION, MLP, QUERY
from hopdepth.engine.structure import Call, Unfit, first_of, trace
from hopdepth.errors import HopdepthError


@dataclass(frozen=True)
class Writer:
    """Of one block."""

    heads: int
    width: int
    asked: Sequence[int]  # the widths of all of its queries, keys and values
    projection: nn.Module
    norms: Sequence[nn.Module | None]  # after attention, and after the MLP
    factors: Sequence[float]
    parallel: bool  # its MLP does not see its heads

    @property
    def device(self) -> torch.device:
        weight = next(self.projection.parameters())
        return torch.device("cpu") if weight.is_meta else weight.device

    def of_heads(self, outputs: Tensor) -> Tensor:
        """From [token, heads side by side] to [head, token, width]. The heads' shares add up to attention's.

        A norm after attention divides them all by the size of their sum.
        """
        own = torch.eye(self.heads).to(outputs).repeat_interleave(outputs.shape[1] // self.heads, dim=1)
        found = self.projection(torch.cat([own[:, None] * outputs, 0 * outputs[None]]).to(self.device))
        shares = found[:-1] - found[-1]
        if norm := self.norms[0]:
            whole = shares.sum(0) + found[-1]
            # Weights that were loaded in inference mode cannot be differentiated through, and their clones can.
            cloned = partial(functional_call, norm, {name: own.clone() for name, own in norm.named_parameters()})
            linear = jvp(cloned, torch.zeros_like(found), torch.cat([shares, whole[None]]))[1].float()
            normed = (norm(whole) - norm(torch.zeros_like(whole))).float()
            scale = normed.norm(dim=-1, keepdim=True) / linear[-1].norm(dim=-1, keepdim=True).clamp(min=1e-30)
            shares = (linear[:-1] * scale).to(shares)
        return self.factors[0] * shares

    def of_mlp(self, output: Tensor) -> Tensor:
        return self.factors[1] * (self.norms[1](output.to(self.device)) if self.norms[1] else output)


def writers(model: Model) -> dict[int, Writer]:
    """By layer. A model is refused unless its edges carry all that its blocks do."""
    if not model.writers:
        calls = {call.module: call for call in trace(model.network).calls}
        found = {}
        for layer, block in enumerate(model.blocks, start=1):
            try:
                found[layer] = _writer(model, layer, calls[block])
            except Unfit as reason:
                raise HopdepthError(f"{_named(model)} has no edges: in layer {layer}, {reason}.") from None
        model.writers |= found
    return model.writers


def _named(model: Model) -> str:
    return f"{model.name} ({model.config.model_type})"


def _writer(model: Model, layer: int, call: Call) -> Writer:
    parts = model.parts[layer - 1]
    if doubt := next(filter(None, map(parts.doubts.get, (ATTENTION, MLP, QUERY))), None):
        raise Unfit(doubt)
    taps = [*parts.taps[ATTENTION], *parts.taps[MLP]]
    if not len(parts.taps[ATTENTION]) == len(parts.taps[MLP]) == 1:
        raise Unfit("the block is not one attention and one MLP")
    assert call.input is not None and call.output is not None
    state, seen = call.input.to(call.output), dict[nn.Module, Tensor]()
    given = noise_like(torch.stack([state] * 3)).unbind()
    holder = next(child for child in call.module.children() if taps[1].module in set(child.modules()))
    watched = [holder, *(one for one in call.module.modules() if "Norm" in type(one).__name__)]

    def added(*values: Tensor) -> Tensor:
        with ExitStack() as hooks:
            for tap, value in zip(taps, values, strict=True):
                hooks.enter_context(tap.hooked(lambda old, new=value: new.to(old).view(old.shape)))  # type: ignore[misc]
            for one in watched:
                hooks.enter_context(
                    one.register_forward_pre_hook(lambda own, args: seen.update({own: args[0].clone()}))
                )
            return first_of(call.module(*call.args, **call.kwargs)).to(state) - state

    added(given[2], given[1])
    before, update = seen[holder], added(*given[:2]).float().flatten().cpu()
    norms = [
        next((one for one in watched[1:] if one in seen and torch.equal(seen[one], own.to(seen[one]))), None)
        for own in given[:2]
    ]
    terms = torch.stack(
        [(norm(own) if norm else own).float().flatten().cpu() for norm, own in zip(norms, given, strict=False)], dim=1
    )
    factors = torch.linalg.lstsq(terms.double(), update.double()[:, None]).solution[:, 0].float()
    if not model.agree(terms @ factors, update):
        raise Unfit("the block does more than add its attention and its MLP to the residual stream")
    rounded = [1.0 if abs(factor - 1) < 0.01 else factor for factor in factors.tolist()]
    return Writer(
        parts.heads,
        state.shape[-1],
        _asked(model, call, layer),
        taps[0].module,
        norms,
        rounded,
        parallel=torch.equal(before, seen[holder]),
    )


def _asked(model: Model, call: Call, layer: int) -> list[int]:
    found, widths = list[Tensor](), list[int]()

    def held(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> list[Tensor]:
        widths[:] = [one.shape[1] * one.shape[3] for one in (query, key, value)]
        return [*(noise_like(torch.ones_like(one)) for one in (query, key, value)), mask]

    with model.taps(layer, ATTENTION)[0].hooked(partial(noted, found)), intercepted(model.config, held):
        for state in (call.args[0], noise_like(call.args[0])):
            call.module(state, *call.args[1:], **call.kwargs)
    if not is_close(*found):
        raise Unfit("attention reads the residual stream by more than its queries, keys and values")
    return widths
