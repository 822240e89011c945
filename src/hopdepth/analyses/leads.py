"""How far an answer is ahead of its rivals, once the model's standing preferences are taken out."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
FEWEST_SEEN = 5  # stories from which a preference is learnt
_BAR, _CLEARLY = 0.9, 3
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Contests:
    """The places at which an answer's token has rivals. Most stories have one.

    Methods take logits [contest, slot], with the answer in slot 0, and give a value for each story.
    """

    story: Ints  # sorted, and none is left out
    names: Ints  # [contest, slot]: one number wherever the same token competes; -1 in an empty slot

    def of(self, stories: Ints) -> tuple["Contests", Flags]:
        """Those of some stories, and which they are."""
        own = np.isin(self.story, stories)
        return Contests(np.unique(self.story[own], return_inverse=True)[1], self.names[own]), own

    def relative(self, logits: Floats) -> Floats:
        logits = np.where(self.names >= 0, logits, np.nan)
        return logits - np.nanmean(logits, axis=1, keepdims=True)

    def preferences(self, logits: Floats, *, least: float = _CLEARLY) -> Floats:
        """Each token's mean, as if it were the answer no more often than any of its rivals.

        They are 0 unless one is `least` standard errors, since their error alone could outweigh the narrowest leads.
        """
        width = np.broadcast_to((self.names >= 0).sum(1, keepdims=True), self.names.shape)
        share, relative = 1 / self._by_name(width, slice(None)).mean(), self.relative(logits)
        answer, rival = self._by_name(relative, slice(1)), self._by_name(relative, slice(1, None))
        seen = np.minimum(*(one.size().reindex(share.index, fill_value=0) for one in (answer, rival))) >= FEWEST_SEEN
        mean = (share * answer.mean() + (1 - share) * rival.mean())[seen]
        error = np.hypot(share * answer.sem(), (1 - share) * rival.sem())[seen]
        mean *= (mean.abs() > least * error).any()
        return mean.reindex(self.names.ravel(), fill_value=0).to_numpy().reshape(logits.shape)

    def centred(self, logits: Floats) -> Floats:
        return self.relative(logits - self.preferences(logits))

    def lead(self, logits: Floats) -> Floats:
        """Over the best rival, in the story's closest contest."""
        relative = self.relative(logits)
        return np.minimum.reduceat(relative[:, 0] - np.nanmax(relative[:, 1:], axis=1), self._starts)

    def mean_lead(self, logits: Floats) -> Floats:
        """Over the mean of the rivals. It is linear, so damage that has nothing to do with the answer averages out."""
        relative = self.relative(logits)
        return np.add.reduceat(relative[:, 0] - np.nanmean(relative[:, 1:], axis=1), self._starts)

    def columns(self, logits: Iterable[Floats]) -> dict[str, Floats]:
        """[story, case] for each kind of lead that a causal measure's table holds."""
        cases = [(one, self.centred(one)) for one in logits]
        return {
            "lead": np.column_stack([self.lead(one) for one, _ in cases]),
            "centred_lead": np.column_stack([self.lead(one) for _, one in cases]),
            "mean_lead": np.column_stack([self.mean_lead(one) for _, one in cases]),
        }

    def keeps_half(self, logits: Floats, intact: Floats) -> Flags:
        before = self.lead(self.centred(intact))
        return (before > 0) & (self.lead(self.centred(logits)) >= before / 2)

    def holds(self, logits: Floats, intact: Floats) -> Flags:
        """Whether a damaged model still knows the answer.

        Being on top may be luck, so the answer must also score higher than it does in most stories where it is wrong.
        """
        centred = self.relative(logits - self.preferences(logits, least=0))
        as_rival = self._by_name(centred, slice(1, None))
        bar = as_rival.quantile(_BAR)[as_rival.size() >= FEWEST_SEEN].reindex(self.names[:, 0], fill_value=0).to_numpy()
        rounding = _ROUNDING * np.abs(self.lead(intact)).mean()
        stands_out = np.minimum.reduceat(centred[:, 0] - bar, self._starts) > rounding
        on_top = np.maximum(self.lead(centred), self.lead(logits)) > rounding
        return (stands_out & on_top) | self.keeps_half(logits, intact)

    @cached_property
    def _starts(self) -> Ints:
        return np.unique(self.story, return_index=True)[1]

    def _by_name(self, values: NDArray[np.number], slots: slice) -> "pd.api.typing.SeriesGroupBy":
        filled = self.names[:, slots] >= 0
        return pd.Series(values[:, slots][filled]).groupby(self.names[:, slots][filled])


def is_noise(before: Floats, after: Floats, levels: Ints) -> bool:
    """Whether damage widens leads as often as it narrows them, and moves their mean at no difficulty."""
    change = pd.Series(after - before)
    parts = [change.groupby(levels), change.groupby(0 * levels)]
    level = all((one.mean().abs() <= _CLEARLY * one.sem()).all() for one in parts)
    return level and (change > np.abs(before) / 2).sum() >= (change < -np.abs(before) / 2).sum() / 2 > 0
