"""Giving each use of a repeated or looped block a module of its own, so that a site is one call.

The stand-ins share the block's weights, and carry its hooks. The network gets its own modules back afterwards.
"""

import copy
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from torch import nn

from hopdepth.engine.foreign import has_other_code
from hopdepth.engine.structure import Unfit, block_calls, trace

_CALLS = "hopdepth_calls"  # the attribute under which a network holds its unrolled blocks


@contextmanager
def unrolled(network: nn.Module) -> Iterator[None]:
    with ExitStack() as undo:
        seen: set[nn.Module] = set()
        for blocks in [module for module in network.modules() if isinstance(module, nn.ModuleList)]:
            if blocks not in seen:
                _replace_repeats(blocks, seen, undo)
        # Only a forward pass of the user's own goes through its list more than once.
        if has_other_code(network):
            _unroll_loops(network, undo)
        yield


def _replace_repeats(parent: nn.Module, seen: set[nn.Module], undo: ExitStack) -> None:
    """Of modules with weights that stand in the tree a second time: whole blocks, or parts that blocks share."""
    for name, child in list(parent._modules.items()):
        if child is None:
            continue
        if child not in seen:
            seen.add(child)
            _replace_repeats(child, seen, undo)
        elif next(child.parameters(), None) is not None:
            _replace(parent, name, _stand_in(child), undo)


def _unroll_loops(network: Any, undo: ExitStack) -> None:
    calls: list[nn.Module] = []
    # A hook may well fail on the short trace. Whatever else is wrong is reported when the parts are found.
    with suppress(Unfit, IndexError, RuntimeError, ValueError):
        calls = [call.module for call in block_calls(network, trace(network))]
    if len(set(calls)) == len(calls):
        return
    stand_ins = list(map(_stand_in, calls))
    turns = Counter[nn.Module]()
    undo.enter_context(network.register_forward_pre_hook(lambda *_: turns.clear()))
    for parent in [module for module in network.modules() if isinstance(module, nn.ModuleList)]:
        for name, block in list(parent.named_children()):
            if own := [stand_in for stand_in, called in zip(stand_ins, calls, strict=True) if called is block]:
                _replace(parent, name, _dispatcher(block, own, turns), undo)
    network.base_model.add_module(_CALLS, nn.ModuleList(stand_ins))
    undo.callback(delattr, network.base_model, _CALLS)


def _dispatcher(block: nn.Module, stand_ins: list[nn.Module], turns: Counter[nn.Module]) -> nn.Module:
    """It has the block's attributes and none of its hooks, and hands each call to the next stand-in."""

    def forward(*args: Any, **kwargs: Any) -> Any:
        turns[block] += 1
        return stand_ins[(turns[block] - 1) % len(stand_ins)](*args, **kwargs)

    dispatcher = _stand_in(block)
    dispatcher._forward_hooks.clear()
    dispatcher._forward_pre_hooks.clear()
    vars(dispatcher)["forward"] = forward
    return dispatcher


def _stand_in(module: nn.Module) -> nn.Module:
    stand_in = copy.copy(module)
    vars(stand_in).update({name: copy.copy(hooks) for name, hooks in vars(module).items() if "_hooks" in name})
    stand_in._modules = {name: None if child is None else _stand_in(child) for name, child in module._modules.items()}
    return stand_in


def _replace(parent: nn.Module, name: str, module: nn.Module, undo: ExitStack) -> None:
    undo.callback(parent._modules.__setitem__, name, parent._modules[name])
    parent._modules[name] = module
