"""Leaving out each block in turn."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from hopdepth.analyses.analysis import Analysis, Measure
from hopdepth.analyses.crossings import depth_table
from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config


def run(trial: Any) -> list[pd.DataFrame]:
    from hopdepth.analyses.passes.skipping import skipping_table

    return [skipping_table(trial)]


def flops(size: Size, groups: Sequence[Group], config: Config) -> float:
    return sum(group.count * group.tokens for group in groups) * size.token_flops * (size.layers + 1) / 2


def skipping_centre(skips: pd.DataFrame) -> pd.DataFrame:
    """NaN if no block moves the answer."""
    size = skips.effect.abs()
    total = size.groupby(skips.story_id).sum()
    return depth_table(skips, (size * skips.layer).groupby(skips.story_id).sum() / total.where(total > 0))


_CENTRE = Measure(
    "skipping",
    "the centre of layer skipping",
    "The centre is the mean layer, weighted by how far leaving out its block moves the answer's probability.",
    skipping_centre,
)
ANALYSIS = Analysis(
    "skipping", "stories", ("skipping",), run, flops, measures=(_CENTRE,), wanted=lambda config: config.depth.skipping
)
