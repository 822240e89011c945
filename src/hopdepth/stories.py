"""Generating stories, and reading them from a file."""

from collections.abc import Iterable

from hopdepth.errors import HopdepthError, suggest
from hopdepth.tasks.family.controls import CONTROLS, control_stories
from hopdepth.tasks.family.generate import clutrr_stories, even_counts
from hopdepth.tasks.own.stories import read_stories
from hopdepth.tasks.records import Story

__all__ = ["Story", "generate_stories", "read_stories"]

_STYLES = ("clutrr", *CONTROLS)


def generate_stories(
    hops: int | Iterable[int],
    per_hop: int,
    *,
    seed: int,
    style: str = "clutrr",
    split: str = "test",
    shuffle: bool = False,
) -> list[Story]:
    """`per_hop` stories for each hop count; a larger `per_hop` only adds to them.

    Under one seed, "train" has no pattern of a "test" story marked `held_out`. The lengths of "matched" and
    "binding" stories follow from the largest of `hops`. `shuffle` puts the sentences in random order.
    """
    if style not in _STYLES:
        raise HopdepthError(f"Unknown story style {style!r}. {suggest(str(style), _STYLES)}")
    if split not in ("test", "train"):
        raise HopdepthError(f"split must be 'test' or 'train', not {split!r}.")
    if style == "clutrr":
        return clutrr_stories(even_counts(hops, per_hop), seed=seed, split=split, shuffle=shuffle)
    return control_stories(style, even_counts(hops, per_hop), seed=seed, split=split, shuffle=shuffle)
