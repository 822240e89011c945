"""From depths to words: one fit, and one reading of it against the margin. Verdicts and conclusions both use them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hopdepth.depth.measured import LENGTH, Measured
from hopdepth.depth.slope import FEWEST_CLUSTERS, Slope, Unidentified, depth_slope

RISES, FALLS, FLAT, UNCLEAR, UNFITTED = "rises", "falls", "flat", "unclear", "not fitted"
SEPARABLE = 0.05  # the least share of a term's variance that must be its own
_FEWEST_DEGREES = 5
_FEW_LENGTHS = 12


def fit(
    table: pd.DataFrame, seed: int, term: str, beside: Sequence[str] = (), least_share: float = SEPARABLE
) -> Slope | None:
    """None if the term cannot be told from what is fitted beside it."""
    try:
        slope = depth_slope(table, seed=seed, term=term, beside=beside)
    except Unidentified:
        return None
    return slope if slope.own_share >= least_share else None


def held_fixed(found: Measured, table: pd.DataFrame, *, adjusted: bool) -> pd.DataFrame:
    """What is fitted beside difficulty: the answer and any twins, and if `adjusted` the covariates too."""
    beside = table[["answer"]]
    if "twin" in table and (found.stories.groupby("twin").difficulty.nunique() > 1).mean() > 0.5:
        beside = table[["answer", "twin"]]
    if adjusted:
        beside = beside.join(found.covariates)
        if LENGTH in beside:  # not as a straight line, since depth need not be one
            length = beside.pop(LENGTH)
            few = length.nunique() <= _FEW_LENGTHS
            beside = (
                beside.assign(length=length.astype(str)) if few else beside.assign(length=length, log=np.log(length))
            )
    return beside


def fit_beside(table: pd.DataFrame, beside: pd.DataFrame, seed: int, least_share: float = SEPARABLE) -> Slope | None:
    return fit(table[["difficulty", "depth", "cluster"]].join(beside), seed, "difficulty", list(beside), least_share)


def trend_of(slope: Slope | None, margin: float) -> str:
    if not slope or slope.clusters < FEWEST_CLUSTERS or slope.degrees < _FEWEST_DEGREES or math.isinf(slope.error):
        return UNFITTED
    if abs(slope.slope) >= margin and slope.low * slope.high > 0:
        return RISES if slope.slope > 0 else FALLS
    # Two one-sided tests at 5%, as is usual for showing that an effect is small.
    return FLAT if abs(slope.slope) + slope.reach(0.90) < margin else UNCLEAR


@dataclass(frozen=True)
class Trend:
    table: pd.DataFrame
    margin: float
    plain: Slope | None
    adjusted: Slope | None

    @classmethod
    def of(cls, found: Measured, table: pd.DataFrame, seed: int, comparisons: int = 1) -> "Trend":
        plain = fit_beside(table, held_fixed(found, table, adjusted=False), seed)
        varies = (found.covariates.loc[table.index].nunique() > 1).any()
        adjusted = fit_beside(table, held_fixed(found, table, adjusted=True), seed) if plain and varies else plain
        return cls(
            table,
            found.skill.margin(found.margin_share),
            *(one and one.corrected(comparisons) for one in (plain, adjusted)),
        )

    @property
    def before(self) -> str:
        """Before the covariates are fitted."""
        return trend_of(self.plain, self.margin)

    @property
    def after(self) -> str:
        return trend_of(self.adjusted, self.margin)

    @property
    def reading(self) -> str:
        """A depth that is flat across the stories as they are has not grown, whatever difficulty goes with."""
        if self.after in (UNCLEAR, UNFITTED) and self.before != UNFITTED:
            return FLAT if self.before == FLAT else UNCLEAR
        return self.after

    @property
    def slope(self) -> Slope | None:
        """The one to report. There is none where it would rest on too little."""
        return None if self.before == UNFITTED else self.plain if self.after == UNFITTED else self.adjusted

    def row(self) -> dict[str, object]:
        numbers = {name: getattr(self.slope, name, math.nan) for name in ("slope", "low", "high")}
        about = {"trend": trend_of(self.slope, self.margin), "margin": self.margin, "stories": len(self.table)}
        return numbers | about | {"with_covariates": self.after != UNFITTED}
