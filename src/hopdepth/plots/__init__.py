"""The figures, drawn from result tables alone."""

from importlib import import_module
from typing import Any

__all__ = ["plot_depths", "plot_heads", "plot_lens", "plot_patching"]


def __getattr__(name: str) -> Any:
    # Planning a run imports this package, and has no use for matplotlib.
    if name in __all__:
        return getattr(import_module("hopdepth.plots.notebook"), name)
    raise AttributeError(name)
