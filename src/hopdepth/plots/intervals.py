"""Means with 95% intervals, as the figures draw them."""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit


def mean_interval(table: pd.DataFrame, by: list[str], value: str) -> pd.DataFrame:
    """Columns mean, low, high and n: Wilson's interval for a yes-or-no value, otherwise Student's."""
    result = table.groupby(by)[value].agg(mean="mean", error="sem", n="count").reset_index()
    mean, n = result["mean"], result.n
    if table[value].dtype == bool:
        z = ndtri(0.975)
        centre = (mean + z**2 / (2 * n)) / (1 + z**2 / n)
        half = z * np.sqrt(mean * (1 - mean) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    else:
        centre, half = mean, stdtrit(n - 1, 0.975) * result.error
    return result.assign(low=centre - half, high=centre + half)[[*by, "mean", "low", "high", "n"]]


def balanced_mean_interval(
    table: pd.DataFrame, by: list[str], value: str, *, stratum: str, cluster: str
) -> pd.DataFrame:
    """The mean of the strata's means. Rows of one cluster may be correlated, so clusters are the units.

    There is no interval if a stratum has a single row, whose spread is unknown.
    """
    strata = table.groupby([*by, stratum])[value]
    size, count = strata.transform("count"), table.groupby(by)[stratum].transform("nunique")
    parts = table[[*by, cluster]].assign(
        share=table[value] / size / count,
        influence=(table[value] - strata.transform("mean")) / np.sqrt(size * (size - 1)) / count,
        size=size,
    )
    groups = parts.groupby(by)
    influence = parts.groupby([*by, cluster]).influence.sum()
    error = np.sqrt((influence**2).groupby(by).sum()).where(groups["size"].min() > 1)
    mean, half = groups.share.sum(), stdtrit(groups[cluster].nunique() - 1, 0.975) * error
    return pd.DataFrame({"mean": mean, "low": mean - half, "high": mean + half, "n": groups.size()}).reset_index()
