"""Causal patching: how much of one run's prediction a single state carries into another run."""

from hopdepth.patching.recovery import patch

__all__ = ["patch"]
