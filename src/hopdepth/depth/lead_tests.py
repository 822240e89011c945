"""Two tests of whether a slope comes only from harder stories' narrower leads."""

import math
from dataclasses import dataclass

import pandas as pd
from scipy.special import ndtr

from hopdepth.depth.measured import CENTRED_LEAD, LEAD, Measured
from hopdepth.depth.slope import Slope
from hopdepth.depth.trends import UNFITTED, Trend, fit_beside, held_fixed, trend_of
from hopdepth.tasks.levels import level_numbers

_FIXED = 0.1  # leads' spread within a difficulty, as a share of the gap between difficulties
_CLEARLY = 3  # standard errors


@dataclass(frozen=True)
class LeadTests:
    margin: float
    at_equal_lead: Slope | None = None
    of_share: Slope | None = None  # of the share of the lead that is lost, summed over the layers
    lead_is_fixed: bool = False  # by the difficulty, so that no two difficulties have equal leads

    @classmethod
    def of(cls, found: Measured, name: str, trend: Trend, seed: int) -> "LeadTests":
        if name not in found.mean_leads or not trend.slope:
            return cls(trend.margin)
        table, adjusted = trend.table, trend.after != UNFITTED
        leads = table[[LEAD, CENTRED_LEAD]]
        leads = (leads / leads.lead.abs().mean()).round(3)  # rounding errors may well follow the difficulty
        beside = held_fixed(found, table, adjusted=adjusted).join(leads).join(leads.rank().add_suffix(" rank"))
        equal = None if (fixed := _is_fixed(leads.lead, table.difficulty)) else fit_beside(table, beside, seed, 0)
        # Right or wrong, since those that are right by luck would lose more than their share.
        every = found.stories[found.stories.difficulty.isin(found.skill.solved.difficulty)]
        every = every.assign(depth=_lost(found.mean_leads[name].loc[every.index], every.difficulty)).dropna(
            subset="depth"
        )
        return cls(trend.margin, equal, fit_beside(every, held_fixed(found, every, adjusted=adjusted), seed), fixed)

    def needed(self) -> list[tuple[Slope | None, float]]:
        """Each slope that must agree, with its margin. A share is seldom lost whole, so it need reach only half."""
        return [(self.of_share, self.margin / 2), *[(self.at_equal_lead, self.margin)] * (not self.lead_is_fixed)]

    def agree(self, reading: str) -> bool:
        return all(trend_of(slope, margin) == reading for slope, margin in self.needed())

    def may_agree(self, sign: float) -> bool:
        """With more stories."""
        return all(slope and slope.slope * math.copysign(1, sign) >= margin for slope, margin in self.needed())

    def row(self) -> dict[str, float]:
        slopes = {"at_equal_lead": self.at_equal_lead, "of_share": self.of_share}
        return {
            f"{part}_{name}": getattr(slope, part, math.nan)
            for name, slope in slopes.items()
            for part in ("slope", "low", "high")
        }


def _is_fixed(lead: pd.Series, difficulty: pd.Series) -> bool:
    """Levels that were cut out of a range of leads fill the gaps between them, and so are never fixed."""
    levels = lead.groupby(level_numbers(difficulty))
    return bool(levels.std().median() < _FIXED * levels.mean().diff().abs().mean())


def _lost(leads: pd.DataFrame, difficulty: pd.Series) -> pd.Series:
    """Each story's part in its difficulty's ratio of means, so that the mean and its error are those of the ratio."""
    levels, intact = level_numbers(difficulty), leads.iloc[:, -1]
    whole = intact.groupby(levels).transform("mean")
    whole = whole.where(whole > 0)
    share = leads.groupby(levels).transform("mean").div(whole, axis=0)
    apart = (leads - share.mul(intact, axis=0)).div(whole, axis=0)
    error, change = apart.groupby(levels).transform("sem"), leads.sub(intact, axis=0)
    # Blocks that do one job twice overshoot, which is no more than keeping the lead. Clipping noise would bias it.
    overshoots = (share > 1 + _CLEARLY * error) | (change.mean() > _CLEARLY * change.sem())
    bounded = share.clip(0, 1).where(overshoots | (share < -_CLEARLY * error), share)
    doubt = (2 * ndtr(-(share - bounded).abs() / error)).fillna(1)  # that it lies beyond its bound
    return (1 - bounded - doubt * apart).sum(axis=1, skipna=False)
