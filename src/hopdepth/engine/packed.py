"""Running a pack through the model's own blocks, with only their attention function replaced."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from hopdepth.engine.attention import PackedAttention
from hopdepth.engine.kernels import replaced_forwards
from hopdepth.engine.model import Model
from hopdepth.engine.pack import Pack
from hopdepth.engine.plain import attention_implementation, block_state

_attend: ContextVar[Callable[..., Tensor]] = ContextVar("attend")


class Unsupported(Exception):
    """The model's attention does something that packed attention does not."""


class _AttentionDone(Exception):
    pass


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    dropout: float = 0.0,
    **options: Any,
) -> tuple[Tensor, None]:
    # A short probe might not feel these, so they are refused by name.
    for name, option in {"mask": attention_mask, **options}.items():
        if name in ("mask", "softcap", "s_aux", "position_bias") and option is not None:
            raise Unsupported(f"its attention takes `{name}`")
    return _attend.get()(query, key, value, scaling, dropout), None


AttentionInterface.register("hopdepth", _attention)


class PackedPass:
    """One forward pass over a pack. Use it once, through one of its public methods."""

    def __init__(self, model: Model, pack: Pack) -> None:
        self.model, self.pack = model, pack
        self.origin = torch.as_tensor(pack.origin, device=model.device)
        self.place = torch.as_tensor(pack.place, device=model.device)
        self.calls: list[tuple[tuple[Any, ...], dict[str, Any]]] = []
        self.states = self._embed()
        self.attention = PackedAttention(pack, self.states)

    def layer_states(self) -> Iterator[Tensor]:
        """Every row's state at layer 0, 1, … L."""
        yield self.states
        for layer in range(self.model.layers):
            self._advance(layer)
            yield self.states

    def final_token_states(self) -> Iterator[Tensor]:
        """Each prompt's state at its final token and layer 0, 1, … L."""
        final = torch.as_tensor(self.pack.final_rows, device=self.model.device)
        for states in islice(self.layer_states(), self.model.layers):
            yield states[final]
        yield self._last_block()

    def final_states(self) -> Tensor:
        """Each run's state at its final token and the last layer."""
        for layer in range(self.model.layers - 1):
            self._advance(layer)
        return self._last_block()

    def _last_block(self) -> Tensor:
        # Of the other tokens the last block needs only keys and values. So it is stopped after its attention,
        # then run again on the final tokens alone, with that attention's output handed in.
        last = self.model.layers - 1
        attention = PackedAttention(self.pack, self.states, final_only=True)
        mixed = []

        def attend_and_stop(*args: Any) -> Tensor:
            mixed.append(attention(last, *args))
            raise _AttentionDone

        with suppress(_AttentionDone):
            self._advance(last, attend_and_stop)
        final = torch.as_tensor(self.pack.final_rows, device=self.model.device)
        return self._block(last, self.states[final], self.place[final], lambda *_: mixed[0])

    def _embed(self) -> Tensor:
        """Let the model embed the prompts and work out each block's arguments, but run no block."""
        embedded = []

        def record(states: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            embedded.append(states)
            self.calls.append((args, kwargs))
            return states

        tokens = torch.as_tensor(self.pack.tokens[None], device=self.model.device)
        positions = torch.as_tensor(self.pack.position[None, : tokens.shape[1]], device=self.model.device)
        with (
            attention_implementation(self.model, "hopdepth"),
            replaced_forwards(dict.fromkeys(self.model.blocks, record)),
        ):
            self.model.network.base_model(input_ids=tokens, position_ids=positions, use_cache=False)
        return embedded[0][0]

    def _advance(self, layer: int, attend: Callable[..., Tensor] | None = None) -> None:
        origin = self.origin[: self.pack.rows_alive(layer)]
        if len(origin) > len(self.states):
            self.states = torch.cat([self.states, self._starting_states(origin[len(self.states) :])])
        self.states = self._block(
            layer, self.states, self.place[: len(origin)], attend or partial(self.attention, layer)
        )

    def _starting_states(self, origin: Tensor) -> Tensor:
        return self.states.index_select(0, origin)

    def _block(self, layer: int, states: Tensor, place: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        def for_rows(argument: Any) -> Any:
            """Positions and rotary angles: a row takes those of the prompt row in its place."""
            if isinstance(argument, tuple):
                return tuple(map(for_rows, argument))
            if isinstance(argument, Tensor) and argument.shape[:2] == (1, len(self.pack.tokens)):
                return argument.index_select(1, place)
            return argument

        args, kwargs = self.calls[layer]
        kwargs = {name: for_rows(argument) for name, argument in kwargs.items()}
        token = _attend.set(attend)
        try:
            with attention_implementation(self.model, "hopdepth"):
                return block_state(self.model.blocks[layer](states[None], *for_rows(args), **kwargs))[0]
        finally:
            _attend.reset(token)
