"""Least-squares slopes, with intervals from a bootstrap over clusters."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import lsmr
from scipy.special import stdtrit

from hopdepth.errors import HopdepthError, whole_number

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
RESAMPLES = 2000
FEWEST_CLUSTERS = 10  # for an interval to be believed
_MOST_DUMMIES = 30
_VALUES_AT_ONCE = 1_000_000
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
    own_share: float = 1.0  # of the term's variance, that which is not shared with what is fitted beside it

    @property
    def low(self) -> float:
        return self.slope - self.reach(0.95)

    @property
    def high(self) -> float:
        return self.slope + self.reach(0.95)

    def reach(self, level: float) -> float:
        # Student's t on the bootstrap's standard error: percentiles are too narrow with few clusters, and a
        # correction would push them past what the resamples resolve.
        return float(stdtrit(self.degrees, 1 - (1 - level) / 2 / self.comparisons)) * self.error

    def corrected(self, comparisons: int) -> "Slope":
        return replace(self, comparisons=comparisons)


def depth_slope(
    table: pd.DataFrame, *, seed: int, term: str = "hops", beside: Sequence[str] = (), comparisons: int = 1
) -> Slope:
    """The slope of `depth` on `term`, with the columns `beside` fitted too; those of text count as groups.

    Rows with one `cluster`, or failing that column with one `story_id`, are resampled together.
    """
    if not isinstance(table, pd.DataFrame) or not table.columns.is_unique:
        raise HopdepthError("The table must be a DataFrame whose columns have different names.")
    if not isinstance(beside, Iterable):
        raise HopdepthError(f"beside must be a list of column names, not {beside!r}.")
    beside = [beside] if isinstance(beside, str) else list(beside)
    unit = "cluster" if "cluster" in table else "story_id"
    for name in (term, "depth", unit, *beside):
        if name not in list(table):
            raise HopdepthError(f"The table has no column `{name}`. It has: {', '.join(map(str, table))}.")
        if missing := int(table[name].isna().sum()):
            raise HopdepthError(
                f"`{name}` is missing in {missing} of {len(table)} rows. Dropping them could make a slope by "
                "itself: give them a value, or leave them out yourself."
            )
    if not (isinstance(comparisons, Real) and comparisons >= 1):
        raise HopdepthError(f"comparisons must be 1 or more, not {comparisons!r}.")
    seed = whole_number("seed", seed, 0)
    if len(set(_numbers(table, term))) < 2:
        raise Unidentified(f"A slope needs at least two values of `{term}`.")
    numeric = [name for name in beside if pd.api.types.is_numeric_dtype(table[name].infer_objects())]
    texts = [pd.factorize(table[name].astype(str))[0] for name in beside if name not in numeric]
    *smaller, groups = sorted([np.zeros(len(table), int), *texts], key=np.max)
    others = [_numbers(table, name)[:, None] for name in numeric]
    # Refitting a column for each of many groups in every resample would take the square of their number.
    absorbed = [codes for codes in smaller if codes.max() > _MOST_DUMMIES]
    others += [codes[:, None] == np.arange(1, codes.max() + 1) for codes in smaller if codes.max() <= _MOST_DUMMIES]
    columns = np.column_stack([_numbers(table, term), _numbers(table, "depth"), *others])
    try:
        return _fit(columns - columns.mean(axis=0), table[unit], seed, groups, absorbed).corrected(comparisons)
    except Unidentified:
        raise Unidentified(
            f"`{term}` does not vary apart from {', '.join(map(str, beside))}, so it has no slope."
        ) from None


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


def _fit(
    columns: Floats, clusters: pd.Series, seed: int, groups: Codes | None = None, absorbed: Sequence[Codes] = ()
) -> Slope:
    """`columns` are the term, the outcome, and whatever is fitted beside the term.

    Each of `groups` has a level of its own. Taking away their means fits those without a column for each. The
    `absorbed` groups are fitted once, and not again in each resample.
    """
    # At one size, so that no column is taken for another's rounding.
    sizes = np.linalg.norm(columns, axis=0)
    columns = columns / np.where(sizes > 0, sizes, 1)
    if groups is not None and absorbed:
        rows = np.arange(len(columns))
        design = hstack([csr_array((1 / np.sqrt(np.bincount(one))[one], (rows, one))) for one in (groups, *absorbed)])
        fitted = [design @ lsmr(design, one, atol=1e-13, btol=1e-13, maxiter=5000)[0] for one in columns.T]
        columns = columns - np.column_stack(fitted)
    if groups is not None:
        columns = columns - pd.DataFrame(columns).groupby(groups).transform("mean").to_numpy()
    term, outcome, others = columns[:, 0], columns[:, 1], columns[:, 2:]
    if others.size:
        left, spread, _ = np.linalg.svd(others, full_matrices=False)
        others = left[:, spread > _NOTHING]
    own = term - others @ (others.T @ term)
    if own @ own <= _NOTHING:
        raise Unidentified
    slope, units = float(own @ outcome / (own @ own)), float(sizes[1] / sizes[0])
    slope = slope if abs(slope) > _NOTHING**2 else 0.0

    cluster, names = pd.factorize(clusters.astype(str), sort=True)
    count, basis = len(names), np.column_stack([own, outcome - slope * own, others])
    shifts = _resampled_slopes(basis, cluster, groups, np.random.default_rng(seed))
    # Where a few clusters hold most of the term's variation, they are all that the error is learnt from.
    leverage = np.bincount(cluster, own**2)
    degrees = max(1.0, float(leverage.sum() ** 2 / (leverage**2).sum()) - 1)
    # A group that lies within one cluster is resampled with it, and so uses none up.
    sets = [] if groups is None else [groups, *absorbed]
    levels = [int((pd.Series(cluster).groupby(codes).nunique() > 1).sum()) for codes in sets]
    bounded = count > 1 + others.shape[1] + sum(levels) and len(shifts) >= RESAMPLES / 2
    # What was fitted once has shrunk the residuals, as no resample shows.
    spare = count - sum(levels[:1])
    widening = count / (count - 1) * spare / (spare - sum(levels[1:])) if bounded else math.inf
    error = units * float(shifts.std(ddof=1)) * math.sqrt(widening) if bounded else math.inf
    return Slope(units * slope, error, degrees, count, own_share=float(own @ own))


def _resampled_slopes(basis: Floats, cluster: Codes, groups: Codes | None, rng: np.random.Generator) -> Floats:
    """A resample in which the term has no slope is left out."""
    order = np.arange(len(basis)) if groups is None else np.argsort(groups)
    basis, cluster, count, size = basis[order].T.copy(), cluster[order], cluster.max() + 1, basis.shape[1]
    slopes = []
    for block in np.array_split(
        np.arange(RESAMPLES), min(RESAMPLES, math.ceil(RESAMPLES * basis.size / _VALUES_AT_ONCE))
    ):
        drawn = rng.integers(count, size=(len(block), count)) + count * np.arange(len(block))[:, None]
        weights = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).take(cluster, 1).astype(float)
        weighted = weights[:, None, :] * basis  # [resample, column, row]
        total = weighted @ basis.T
        if groups is not None:
            starts = np.unique(groups[order], return_index=True)[1]
            sums, members = np.add.reduceat(weighted, starts, axis=2), np.add.reduceat(weights, starts, axis=1)
            total -= sums / np.maximum(members, 1)[:, None, :] @ sums.transpose(0, 2, 1)
        # The ridge only keeps a group that was not drawn from making the system singular.
        fitted = np.linalg.solve(total[:, 2:, 2:] + 1e-10 * np.eye(size - 2), total[:, 2:, :2])
        spread, joint = (total[:, :1, :2] - total[:, :1, 2:] @ fitted)[:, 0].T
        usable = spread > _NOTHING * (basis[0] @ basis[0])
        slopes.append(joint[usable] / spread[usable])
    return np.concatenate(slopes)
