"""Noticing hooks and other code that a user has put into a network."""

from functools import partial
from typing import Any

from torch import nn
from torch.nn.modules import module as every_module

# What these libraries attach treats all positions alike.
_ATTACH_HOOKS = {"hopdepth", "transformers", "accelerate", "peft", "trl", "nnsight"}
_DEFINE_MODULES = {"torch", "transformers", "peft"}


def is_spread(network: nn.Module) -> bool:
    """Whether accelerate has put its parts on several devices."""
    return len(set(getattr(network, "hf_device_map", {}).values())) > 1


def is_altered(network: nn.Module) -> bool:
    """Such code may count on seeing one prompt at a time, and on every module's running as it is written."""
    if is_spread(network):  # accelerate moves the states as each module is called
        return True
    attached: list[Any] = [
        *every_module._global_forward_hooks.values(),
        *every_module._global_forward_pre_hooks.values(),
    ]
    for part in network.modules():
        if type(part).__module__.partition(".")[0] not in _DEFINE_MODULES:
            return True
        attached += [*part._forward_hooks.values(), *part._forward_pre_hooks.values(), vars(part).get("forward")]
    return any(_package_of(code) not in _ATTACH_HOOKS for code in attached if code is not None)


def _package_of(code: Any) -> str:
    if isinstance(code, partial):
        return _package_of(code.func)
    # Not a function's `__module__`, which `functools.wraps` copies from the function that it wraps.
    return getattr(code, "__globals__", {}).get("__name__", type(code).__module__).partition(".")[0]
