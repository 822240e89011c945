"""The edges that carry a pair's change, over layers and tokens."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hopdepth.analyses.analysis import Analysis
from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config
from hopdepth.tasks import Pair


def run(model: Any, records: Sequence[Pair], folder: Path, *, routes: int) -> list[pd.DataFrame]:
    from hopdepth.analyses.passes.route import route_tables

    return route_tables(model, records, routes, folder)


def flops(size: Size, groups: Sequence[Group], config: Config) -> float:
    runs = (size.layers * size.width / 64 + 400 + 6 * group.tokens for group in groups)
    rows = sum(count * group.tokens / 2 for count, group in zip(runs, groups, strict=True))
    return config.patching.routes * rows * size.token_flops


ANALYSIS = Analysis("routing", "pairs", ("routes", "route_edges"), run, flops, ("patching.routes",))
