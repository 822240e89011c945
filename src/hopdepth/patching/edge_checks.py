"""Checking edges against hooked passes, on the network as it now is."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hopdepth.engine.foreign import has_other_code
from hopdepth.engine.model import Model
from hopdepth.errors import HopdepthError

_CHECKED = 3  # of the strongest edges
_STEPS = (0.02, -0.02, 0.002, -0.002)  # of a finite difference, as shares of the sender's change
_TOLERANCE = 0.1  # of a slope. A finite difference is itself only near it
_ROUNDING = 2e-4  # of a logit difference


def is_due(model: Model, check: str) -> bool:
    """Once for each structure of the network, and every time if it has a user's code, which may do anything."""
    return check not in model.passed or has_other_code(model.network)


def strongest(effects: np.ndarray) -> np.ndarray:
    return np.sort(np.argsort(-np.abs(effects))[:_CHECKED])


def agrees(model: Model, effects: np.ndarray, by_hooks: np.ndarray) -> bool:
    tolerance = 0.01 if model.head.weight.dtype == torch.float32 else 0.5
    return bool(np.abs(effects - by_hooks).max() <= tolerance * np.abs(by_hooks).max() + 5 * _ROUNDING)


def require_true_slopes(model: Model, slopes: np.ndarray, effects_at: Callable[[float], Tensor]) -> None:
    """`effects_at` patches the same edges exactly, with a share of their senders' changes."""
    if model.head.weight.dtype != torch.float32:  # whose rounding would drown a small step
        return
    confirmed = np.zeros(len(slopes), bool)
    for step in _STEPS:
        difference = effects_at(step).numpy() / step
        confirmed |= np.abs(difference - slopes) <= _TOLERANCE * np.abs(slopes) + _ROUNDING / abs(step)
        if confirmed.all():
            return
    raise HopdepthError(
        f"The gradients of {model.name} are not the slopes of its forward pass, as when a hook detaches a tensor. "
        'Take method="exact".'
    )
