"""Generating stories, and reading them from a file."""

from collections.abc import Iterable

from hopdepth.errors import HopdepthError, suggest, whole_number
from hopdepth.tasks.own.stories import read_stories
from hopdepth.tasks.records import Story, require_few
from hopdepth.tasks.registry import generated_tasks

__all__ = ["Story", "generate_stories", "read_stories"]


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
    if style not in list(generated_tasks()):
        raise HopdepthError(f"Unknown story style {style!r}. {suggest(str(style), generated_tasks())}")
    if split not in ("test", "train"):
        raise HopdepthError(f"split must be 'test' or 'train', not {split!r}.")
    task, levels = generated_tasks()[style], list(hops) if isinstance(hops, Iterable) else [hops]
    if not levels or any(each not in task.hops for each in levels) or len(set(levels)) < len(levels):
        raise HopdepthError(
            f"hops must be different whole numbers from {task.hops[0]} to {task.hops[-1]}, not {levels}."
        )
    counts = [(int(each), whole_number("per_hop", per_hop, 1)) for each in levels]
    require_few(per_hop * len(levels), f"per_hop={per_hop}")
    return task.generate(counts, seed=seed, split=split, shuffle=shuffle)
