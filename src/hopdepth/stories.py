"""Generating stories, and reading them from a file."""

from collections.abc import Iterable

from hopdepth.errors import HopdepthError, require_whole_number, suggest
from hopdepth.tasks.own.stories import read_stories
from hopdepth.tasks.records import Story, require_within_story_limit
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
    """Generate `per_hop` stories of the task `style` for each of `hops`, in that order.

    A larger `per_hop` only adds to the stories. The lengths of "matched" and "binding" stories follow from the largest
    of `hops`. `split` is "test", whose stories have their counterfactuals in their details, or "train". Under one seed,
    "train" has no pattern of a "test" story marked `held_out`. `shuffle` puts each story's sentences in random order.
    """
    styles = list(generated_tasks())
    if style not in styles:
        raise HopdepthError(f"Unknown story style {style!r}. {suggest(str(style), styles)}")
    if split not in ("test", "train"):
        raise HopdepthError(f"split must be 'test' or 'train', not {split!r}.")
    task = generated_tasks()[style]
    if shuffle and not task.can_shuffle:
        raise HopdepthError(f"The sentences of {style!r} stories cannot be shuffled. Leave `shuffle` out.")

    levels = list(hops) if isinstance(hops, Iterable) else [hops]
    all_in_range = all(level in task.hops for level in levels)
    if not levels or not all_in_range or len(set(levels)) < len(levels):
        raise HopdepthError(
            f"hops must be different whole numbers from {task.hops[0]} to {task.hops[-1]}, not {levels}."
        )
    count = require_whole_number("per_hop", per_hop, 1)
    require_within_story_limit(per_hop * len(levels), f"per_hop={per_hop}")
    return task.generate([(int(level), count) for level in levels], seed=seed, split=split, shuffle=shuffle)
