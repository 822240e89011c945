"""Grouping difficulties that are too many to draw or to patch one by one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

_MOST_FRACTIONS, _BINS = 8, 5


def levels_of(difficulties: Sequence[float]) -> list[float]:
    """The values that occur, or if they are many and not whole numbers, the median of each fifth."""
    values = sorted(set(difficulties))
    if len(values) <= _MOST_FRACTIONS or all(float(value).is_integer() for value in values):
        return values
    return sorted({part[len(part) // 2].item() for part in np.array_split(np.sort(difficulties), _BINS)})


def nearest(difficulties: Sequence[float] | pd.Series, levels: Sequence[float]) -> list[float]:
    """`levels` are in order."""
    return [levels[index] for index in np.searchsorted(np.add(levels[1:], levels[:-1]) / 2, np.asarray(difficulties))]
