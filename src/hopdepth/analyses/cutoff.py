"""What a conclusion needs beside the lens: the cutoff, the probe, and what else is known of each story."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from hopdepth.analyses.analysis import CHECK, TIMING, Analysis, Measure
from hopdepth.analyses.crossings import depth_table, stays_from
from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config


def run(trial: Any) -> list[pd.DataFrame | None]:
    from hopdepth.analyses.passes import cutoff, probe, reading

    makers = {"cutoff": cutoff.cutoff_table, "probe": probe.probe_table, "reading": reading.reading_table}
    return [make(trial) if name in trial.tables else None for name, make in makers.items()]


def flops(size: Size, groups: Sequence[Group], config: Config) -> float:
    again = (size.layers + 1) * (size.token_flops / 2 + size.head_flops)
    return sum(group.count * (0.5 * group.tokens * size.token_flops + again) for group in groups)


def right_from(table: pd.DataFrame) -> pd.DataFrame:
    """The layer from which the answer stays right. NaN for a story that could not be measured."""
    depth = stays_from(table, table.right.fillna(False).astype(bool))
    return depth_table(table, depth.where(table.right.notna().groupby(table.story_id).all()))


_CUTOFF = Measure("cutoff", "the layer up to which the prompt is needed", "", right_from, verdicts=None, role=TIMING)
_PROBE = Measure(
    "probe",
    "the layer at which a classifier finds the answer",
    "",
    right_from,
    "probe",
    verdicts=None,
    role=CHECK,
    keeps_up=0.7,
)
ANALYSIS = Analysis("cutoff", "stories", ("cutoff", "probe", "reading"), run, flops, ("seed",), (_CUTOFF, _PROBE))
