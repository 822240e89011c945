"""How many layers a story takes, and whether that grows with its hops."""

from hopdepth.depth.slope import Slope, depth_slope

__all__ = ["Slope", "depth_slope"]
