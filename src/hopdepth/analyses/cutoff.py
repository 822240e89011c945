"""Up to which layer the final token must draw on the prompt."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from hopdepth.analyses.analysis import TIMING, Analysis, Measure
from hopdepth.analyses.crossings import depth_table, keeps_half, stays_from
from hopdepth.analyses.effects import pass_flops
from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config


def run(trial: Any) -> list[pd.DataFrame]:
    from hopdepth.analyses.passes.cutoff import cutoff_table

    return [cutoff_table(trial)]


def flops(size: Size, groups: Sequence[Group], config: Config) -> float:
    final_tokens = 2 * sum(group.count for group in groups)
    return pass_flops(size, groups) + final_tokens * (size.layers / 2 + 2) * size.token_flops


def lowest_harmless_cut(table: pd.DataFrame) -> pd.DataFrame:
    """The layer from which half of the effect stays, with `survived_loss`: the most that a cut from there on loses."""
    is_measured = table.kept.notna().groupby(table.story_id).all()
    cutoff = stays_from(table, keeps_half(table.kept)).where(is_measured)
    survived_loss = (1 - table.kept).where(table.layer >= table.story_id.map(cutoff)).groupby(table.story_id).max()
    depths = depth_table(table, cutoff)
    return depths.assign(survived_loss=depths.story_id.map(survived_loss))


_CUTOFF = Measure(
    "cutoff",
    "the layer up to which the prompt is needed",
    "",
    lowest_harmless_cut,
    verdicts=None,
    role=TIMING,
    on_pairs=True,
)
ANALYSIS = Analysis("cutoff", "stories", ("cutoff",), run, flops, measures=(_CUTOFF,))
