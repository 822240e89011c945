"""Least-squares slopes, with intervals from a bootstrap over clusters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from hopdepth.errors import HopdepthError

Floats = NDArray[np.float64]
RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 4_000_000
_NOTHING = 1e-7  # of a term's variation: what is left of it below this share is rounding


class Unidentified(HopdepthError):
    """The term does not vary, or not apart from what is fitted beside it."""


@dataclass(frozen=True)
class Slope:
    """`low` to `high` is the 95% interval, with Bonferroni's correction for `comparisons`."""

    slope: float
    error: float
    degrees: float
    clusters: int
    comparisons: int = 1

    @property
    def low(self) -> float:
        return self.slope - self._reach

    @property
    def high(self) -> float:
        return self.slope + self._reach

    @property
    def _reach(self) -> float:
        # Student's t on the bootstrap's standard error: percentiles are too narrow with few clusters, and a
        # correction would push them past what the resamples resolve.
        return float(stdtrit(self.degrees, 1 - 0.025 / self.comparisons)) * self.error

    def corrected(self, comparisons: int) -> "Slope":
        return replace(self, comparisons=comparisons)


def depth_slope(
    table: pd.DataFrame, *, seed: int, term: str = "hops", beside: Sequence[str] = (), comparisons: int = 1
) -> Slope:
    """The slope of `depth` on `term`, with the columns `beside` fitted too; those of text count as groups.

    Rows with one `cluster`, or failing that column with one `story_id`, are resampled together.
    """
    unit = "cluster" if "cluster" in table else "story_id"
    for name in (term, "depth", unit, *beside):
        if name not in table:
            raise HopdepthError(f"The table has no column `{name}`. It has: {', '.join(map(str, table))}.")
        if missing := int(table[name].isna().sum()):
            raise HopdepthError(
                f"`{name}` is missing in {missing} of {len(table)} rows. Dropping them could make a slope by "
                "itself: give them a value, or leave them out yourself."
            )
    if comparisons < 1:
        raise HopdepthError(f"comparisons must be 1 or more, not {comparisons!r}.")
    if table[term].nunique() < 2:
        raise Unidentified(f"A slope needs at least two values of `{term}`.")
    others = [
        _numbers(table, name)[:, None]
        if pd.api.types.is_numeric_dtype(table[name])
        else pd.get_dummies(table[name], dtype=float).to_numpy()
        for name in beside
    ]
    columns = np.column_stack([_numbers(table, term), _numbers(table, "depth"), *others])
    centred = np.column_stack([columns - columns.mean(axis=0), np.ones(len(table))])
    try:
        return _fit(centred, table[unit], seed).corrected(comparisons)
    except Unidentified:
        raise Unidentified(f"`{term}` does not vary apart from {', '.join(beside)}, so it has no slope.") from None


def cluster_mean(values: pd.Series, clusters: pd.Series, *, seed: int) -> Slope:
    return _fit(np.column_stack([np.ones(len(values)), values.to_numpy(float)]), clusters, seed)


def over_seeds(slopes: Sequence[Slope]) -> Slope:
    """Their mean, uncertain both for the sample of stories and for that of finetunes.

    The finetunes read the same stories, so more of them is not taken to average the stories' error away.
    """
    if len(slopes) == 1:
        return slopes[0]
    values = np.array([one.slope for one in slopes])
    stories, seeds = float(np.mean([one.error for one in slopes])) ** 2, values.var(ddof=1) / len(values)
    degrees = min(one.degrees for one in slopes)
    if 0 < stories + seeds < math.inf:  # Satterthwaite
        degrees = (stories + seeds) ** 2 / (stories**2 / degrees + seeds**2 / (len(values) - 1))
    return Slope(float(values.mean()), math.sqrt(stories + seeds), degrees, min(one.clusters for one in slopes))


def _numbers(table: pd.DataFrame, name: str) -> Floats:
    values = pd.to_numeric(table[name], errors="coerce").to_numpy(float)
    if not np.isfinite(values).all():
        raise HopdepthError(f"`{name}` must hold finite numbers, not {table[name][~np.isfinite(values)].iloc[0]!r}.")
    return values


def _fit(columns: Floats, clusters: pd.Series, seed: int) -> Slope:
    """`columns` are the term, the outcome, and whatever is fitted beside the term."""
    term, outcome, others = columns[:, 0], columns[:, 1], columns[:, 2:]
    if others.size:
        left, sizes, _ = np.linalg.svd(others, full_matrices=False)
        others = left[:, sizes > _NOTHING * sizes[0]]
    own = term - others @ (others.T @ term)
    if own @ own <= _NOTHING * (term @ term):
        raise Unidentified
    slope = float(own @ outcome / (own @ own))

    cluster, names = pd.factorize(clusters.astype(str), sort=True)
    count, basis = len(names), np.column_stack([own, outcome - slope * own, others])
    sums = np.zeros((count, basis.shape[1], basis.shape[1]))
    np.add.at(sums, cluster, basis[:, :, None] * basis[:, None, :])
    shifts = _resampled_slopes(sums, np.random.default_rng(seed))
    # Where a few clusters hold most of the term's variation, they are all that the error is learnt from.
    leverage = sums[:, 0, 0]
    degrees = max(1.0, float(leverage.sum() ** 2 / (leverage**2).sum()) - 1)
    if count <= 1 + others.shape[1] or len(shifts) < RESAMPLES / 2:
        return Slope(slope, math.inf, degrees, count)
    return Slope(slope, float(shifts.std(ddof=1)) * math.sqrt(count / (count - 1)), degrees, count)


def _resampled_slopes(sums: Floats, rng: np.random.Generator) -> Floats:
    """From each cluster's sums of products. A resample in which the term has no slope is left out."""
    count, size, _ = sums.shape
    slopes = []
    for block in np.array_split(np.arange(RESAMPLES), min(RESAMPLES, math.ceil(RESAMPLES * count / _WEIGHTS_AT_ONCE))):
        drawn = rng.integers(count, size=(len(block), count)) + count * np.arange(len(block))[:, None]
        weights = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        total = (weights.astype(float) @ sums.reshape(count, -1)).reshape(-1, size, size)
        # The ridge only keeps a group that was not drawn from making the system singular.
        fitted = np.linalg.solve(total[:, 2:, 2:] + 1e-10 * np.eye(size - 2), total[:, 2:, :2])
        spread, joint = (total[:, :1, :2] - total[:, :1, 2:] @ fitted)[:, 0].T
        usable = spread > _NOTHING * sums[:, 0, 0].sum()
        slopes.append(joint[usable] / spread[usable])
    return np.concatenate(slopes)
