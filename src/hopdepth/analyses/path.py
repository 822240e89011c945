"""How many blocks a pair's change goes through, and which."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from hopdepth.analyses.analysis import EVIDENCE, Analysis, Measure
from hopdepth.analyses.crossings import depth_table
from hopdepth.analyses.effects import pass_flops
from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config

_SHARE_OF_A_PASS = 0.35  # on average, since each starts above its block, and at the change


def run(trial: Any) -> list[pd.DataFrame]:
    from hopdepth.analyses.passes.path import path_table

    return [path_table(trial)]


def flops(size: Size, groups: Sequence[Group], config: Config) -> float:
    return (1 + _SHARE_OF_A_PASS * size.layers) * pass_flops(size, groups)


def sum_of_shares(table: pd.DataFrame) -> pd.DataFrame:
    return depth_table(table, table.share.groupby(table.story_id).sum(min_count=1))


_PATH = Measure(
    "path",
    "the number of blocks that the change goes through",
    "",
    sum_of_shares,
    verdicts=None,
    role=EVIDENCE,
    on_pairs=True,
)
ANALYSIS = Analysis("path", "stories", ("path",), run, flops, measures=(_PATH,))
