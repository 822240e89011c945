"""Grouping difficulties that are too many to take one by one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

_MOST_LEVELS, _BINS = 16, 5
_NEIGHBOURS = 20


def levels_of(difficulties: Sequence[float]) -> list[float]:
    """The values that occur. If they are many: the median of each tight cluster, or failing that of each fifth."""
    if len(values := sorted(set(difficulties))) <= _MOST_LEVELS:
        return values
    ordered = np.sort(difficulties)
    tight = np.ptp(ordered) / 100
    parts = np.split(ordered, np.flatnonzero(np.diff(ordered) > tight) + 1)
    if len(parts) > _MOST_LEVELS or any(np.ptp(part) > tight for part in parts):
        parts = np.array_split(ordered, _BINS)
    return sorted({part[len(part) // 2].item() for part in parts})


def nearest(difficulties: Sequence[float] | pd.Series, levels: Sequence[float]) -> list[float]:
    """`levels` are in order."""
    return [levels[index] for index in np.searchsorted(np.add(levels[1:], levels[:-1]) / 2, np.asarray(difficulties))]


def share_nearby(holds: pd.Series, difficulty: pd.Series) -> pd.Series:
    """For each story, the share of those of about its difficulty for which something `holds`.

    The weights fall to 0 at a twentieth of the range, or at the 20th nearest story if that is further. So whole
    numbers usually stand alone, and moving the difficulties a little moves the shares a little.
    """
    if difficulty.nunique() < 2:
        return pd.Series(holds.mean(), holds.index, float)
    levels = holds.astype(float).groupby(difficulty).agg(["sum", "size"])
    values, totals, sizes = levels.index.to_numpy(float), levels["sum"].to_numpy(), levels["size"].to_numpy()
    ordered = np.sort(difficulty.to_numpy(float))
    shares = []
    for value in values:
        place = np.searchsorted(ordered, value)
        distances = np.sort(np.abs(ordered[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS] - value))
        reach = max(distances[:_NEIGHBOURS][-1], np.ptp(ordered[[0, -1]]) / _NEIGHBOURS)
        near = slice(*np.searchsorted(values, [value - reach, value + reach]))
        weights = 1 - np.abs(values[near] - value) / reach
        shares.append(weights @ totals[near] / (weights @ sizes[near]))
    return difficulty.map(pd.Series(shares, levels.index))
