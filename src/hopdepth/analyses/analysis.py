"""What the workflow needs to know about an analysis. Its rule, estimate, verdicts and figure follow from this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config


@dataclass(frozen=True)
class Measure:
    """One depth for each story or pair, read off the analysis's first table."""

    name: str
    title: str  # as in "Slope of … on hop count"
    meaning: str  # for the caption
    depths: Callable[..., pd.DataFrame]  # takes the table, and `settings` by their last names
    settings: tuple[str, ...] = ()
    verdicts: tuple[str, str] = ("later", "earlier")  # for a slope above zero and below, and no more than it shows
    figure: str = ""  # if it shares one with other measures


@dataclass(frozen=True)
class Analysis:
    name: str  # of its rule
    reads: Literal["stories", "pairs", "corpus"]
    tables: tuple[str, ...]  # the folders under results/ that it writes to
    # Takes the model, what it reads, a folder for finished chunks, and `settings` by their last names.
    # It imports torch when it is called, since a run is planned without torch.
    run: Callable[..., Sequence[pd.DataFrame]]
    flops: Callable[[Size, Sequence[Group], Config], float]
    settings: tuple[str, ...] = ()  # config keys, such as "patching.pairs"
    measures: tuple[Measure, ...] = ()
    wanted: Callable[[Config], bool] = lambda config: True  # whether its measures are taken
