"""Stepping in between a block's projections and its own attention function."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from hopdepth.engine.structure import attention_implementation

Handler = Callable[[Tensor, Tensor, Tensor, Tensor], Sequence[Tensor]]  # changes queries, keys, values and the mask
_NAME = "hopdepth-intercepted"
_active: ContextVar[tuple[Handler, bool]] = ContextVar("intercepted")


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, *args: Any, **options: Any
) -> Any:
    handle, eager = _active.get()
    own = sys.modules[type(module).__module__].eager_attention_forward if eager else AttentionInterface()["sdpa"]
    return own(module, *handle(query, key, value, attention_mask), *args, **options)


AttentionInterface.register(_NAME, _attention)
AttentionMaskInterface.register(_NAME, AttentionMaskInterface()["eager"])


@contextmanager
def intercepted(config: Any, handle: Handler) -> Iterator[None]:
    token = _active.set((handle, config._attn_implementation == "eager"))
    try:
        with attention_implementation(config, _NAME):
            yield
    finally:
        _active.reset(token)
