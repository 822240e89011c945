"""Grouping difficulties that are too many to draw or to patch one by one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_MOST_FRACTIONS, _BINS, _MOST_LEVELS = 8, 5, 16


def levels_of(difficulties: Sequence[float]) -> list[float]:
    """The values that occur, or if they are many and not whole numbers, the median of each fifth."""
    values = sorted(set(difficulties))
    if len(values) <= _MOST_FRACTIONS or all(float(value).is_integer() for value in values):
        return values
    return sorted({part[len(part) // 2].item() for part in np.array_split(np.sort(difficulties), _BINS)})


def nearest(difficulties: Sequence[float] | pd.Series, levels: Sequence[float]) -> list[float]:
    """`levels` are in order."""
    return [levels[index] for index in np.searchsorted(np.add(levels[1:], levels[:-1]) / 2, np.asarray(difficulties))]


def level_numbers(difficulties: pd.Series) -> NDArray[np.int64]:
    """Each story's level, from 0. Many difficulties are joined into a few levels of about one size."""
    if difficulties.nunique() > _MOST_LEVELS:
        difficulties = difficulties.rank() * _MOST_FRACTIONS // (len(difficulties) + 1)
    return np.unique(difficulties, return_inverse=True)[1]
