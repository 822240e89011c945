"""How many blocks a story needs in series."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hopdepth.analyses.analysis import SERIES, Analysis, Measure
from hopdepth.analyses.crossings import depth_table
from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config

SCOUTS, FEWEST_SCOUTS = 24, 4  # in all, and for each difficulty


def run(trial: Any) -> list[pd.DataFrame]:
    from hopdepth.analyses.passes.steps import steps_tables

    return steps_tables(trial)


def flops(size: Size, groups: Sequence[Group], config: Config) -> float:
    stories = sum(group.count for group in groups)
    scouts = min(stories, max(SCOUTS, FEWEST_SCOUTS * len(groups)))
    passes = 1 + size.layers * (0.5 + 2.5 * scouts / max(1, stories))
    return passes * size.token_flops * sum(group.count * group.tokens for group in groups)


def fewest_rounds(table: pd.DataFrame) -> pd.DataFrame:
    """The number of rounds that best parts a story's failures from its passes, so that one fluke counts for little."""
    right = table.pivot(index="story_id", columns="layer", values="right")
    measured, right = right.notna().all(axis=1), right.fillna(False).astype(bool)
    passes = np.cumsum(np.where(right, 1, -1), axis=1)[:, :-1]  # less failures, in fewer rounds than each number
    steps = pd.Series(passes.shape[1] - passes[:, ::-1].argmin(axis=1), right.index)
    return depth_table(table, steps.where(right.iloc[:, -1], right.shape[1]).where(measured))


_STEPS = Measure("steps", "the number of blocks needed in series", "", fewest_rounds, verdicts=None, role=SERIES)
ANALYSIS = Analysis("steps", "stories", ("steps", "windows"), run, flops, ("seed",), (_STEPS,))
