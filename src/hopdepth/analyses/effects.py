"""What a conclusion needs to know of the intact model: each pair's effect, and how each story is read."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from hopdepth.analyses.analysis import CONCLUDING, Analysis
from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config


def run(trial: Any) -> list[pd.DataFrame]:
    from hopdepth.analyses.passes.effects import effects_table
    from hopdepth.analyses.passes.reading import reading_table

    return [effects_table(trial), reading_table(trial)] if trial.is_for_a_conclusion else [effects_table(trial)]


def pass_flops(size: Size, groups: Sequence[Group]) -> float:
    """Of one pass of both prompts of every pair. They share what comes before the change, taken to be a third."""
    return (2 - 1 / 3) * size.token_flops * sum(group.count * group.tokens for group in groups)


def flops(size: Size, groups: Sequence[Group], config: Config) -> float:
    return pass_flops(size, groups) + 2 * size.head_flops * sum(group.count for group in groups)


ANALYSIS = Analysis("effects", "stories", ("effects", "reading"), run, flops, ("seed",), rule=CONCLUDING)
