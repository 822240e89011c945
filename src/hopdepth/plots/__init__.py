"""The figures, drawn from result tables alone."""

from importlib import import_module
from typing import Any

_MODULES = {
    **dict.fromkeys(("plot_depths", "plot_lens"), "notebook"),
    **dict.fromkeys(("plot_edges", "plot_heads", "plot_knockouts", "plot_patching", "plot_together"), "effects"),
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    # Planning a run imports this package, and has no use for matplotlib.
    if name in _MODULES:
        return getattr(import_module(f"hopdepth.plots.{_MODULES[name]}"), name)
    raise AttributeError(name)
