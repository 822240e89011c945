"""The whole patching grid, lens grid and attention of one pair for each hop count."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from hopdepth.analyses.analysis import Analysis
from hopdepth.analyses.chunks import by_hops, resumable
from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config
from hopdepth.tasks import Pair


def run(model: Any, pairs: Sequence[Pair], folder: Path, *, engine: str) -> list[pd.DataFrame]:
    from hopdepth.analyses.passes.examples import example_tables

    return resumable(folder, by_hops(pairs), partial(example_tables, model, engine=engine), "candidate pairs")


def flops(size: Size, groups: Sequence[Group], config: Config) -> float:
    rows = sum((0.85 * group.tokens) ** 2 * size.patched_passes + 12 * group.links * group.tokens for group in groups)
    return rows * size.token_flops + sum(2 * group.tokens for group in groups) * (size.layers + 1) * size.head_flops


ANALYSIS = Analysis("examples", "pairs", ("patching_grid", "lens_grid", "attention"), run, flops, ("patching.engine",))
