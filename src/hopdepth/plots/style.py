"""The look that all figures share."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.font_manager import findfont, get_font

from hopdepth.plots.data import Spec

_MEASURES = {
    "correct": "Accuracy",
    "constrained_correct": "Constrained accuracy",
    "entropy": "Entropy (nats)",
}


@contextmanager
def theme() -> Iterator[None]:
    settings: Any = {
        **sns.axes_style("ticks"),
        **sns.plotting_context("paper", font_scale=0.85),
        "font.family": "DejaVu Sans",  # comes with matplotlib
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,  # a token may be "$"
        "text.hinting": "no_hinting",  # or text grows with the dpi, past the room that was laid out for it
        "pdf.fonttype": 42,
        "svg.hashsalt": "hopdepth",
    }
    with mpl.rc_context(settings):
        yield


def hop_colour(hops: float, spec: Spec) -> Any:
    """One colour-blind-safe scale for every figure of a task.

    For family stories it is logarithmic, to part the common low counts. A user's difficulties go by rank.
    """
    if levels := spec.levels:
        # The scale ends in a yellow that only neighbouring lines make legible.
        share = levels.index(hops) / max(1, len(levels) - 1) * min(0.85, 0.45 + 0.1 * len(levels))
    else:
        share = math.log(hops / 2) / math.log(15 / 2)
    return mpl.colormaps["viridis"](0.96 * share)


def measure_label(measure: str, spec: Spec) -> str:
    return spec.wording.probability if measure == "p_family" else _MEASURES[measure]


def distinct_colours(count: int) -> list[Any]:
    return list(sns.color_palette("colorblind" if count <= 10 else "cubehelix", count))


def printable(token: str) -> str:
    """A token as a label: without its leading space, and with escapes for what the font cannot show."""
    if not token.strip(" "):
        return "\N{OPEN BOX}" * len(token)
    return legible(token.removeprefix(" "))


def legible(text: str) -> str:
    return "".join(c if c.isprintable() and ord(c) in _glyphs() else ascii(c)[1:-1] for c in text)


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(get_font(findfont("DejaVu Sans")).get_charmap())
