"""Activation patching: how much of one run's prediction a single state carries into another run."""

from hopdepth.patching.recovery import patch, patch_heads

__all__ = ["patch", "patch_heads"]
