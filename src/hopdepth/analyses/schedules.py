"""Ways to run a model's blocks in fewer rounds. The blocks of one round run side by side."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Window = tuple[int, int]  # its first block and its last
Schedule = tuple[Window, ...]  # those of its rounds that have more than one block
_ONCE_CUT = 0.25  # what a harmful window still weighs each time that it is cut


def schedule_of(cuts: Iterable[int], layers: int) -> Schedule:
    """A round ends after each of the blocks `cuts`."""
    return tuple((before + 1, last) for before, last in pairwise([0, *sorted(cuts), layers]) if last > before + 1)


def rounds_of(schedule: Schedule, layers: int) -> int:
    return layers - sum(last - first for first, last in schedule)


def spelt(schedule: Schedule) -> str:
    return " ".join(f"{first}-{last}" for first, last in schedule)


def harmful_windows(
    count: int, layers: int, harmless: Callable[[dict[int, Window]], NDArray[np.bool_]]
) -> list[list[Window]]:
    """For each of `count` stories, the narrowest windows that it cannot bear, in order.

    A window grows at its end while it is harmless, and shrinks from its start while it is not, so there are under
    2L trials. `harmless` tries one window for each of some stories.
    """
    trying = dict.fromkeys(range(count), (1, 2))
    starts: list[dict[int, int]] = [{} for _ in range(count)]  # by last block
    while trying := {story: window for story, window in trying.items() if window[1] <= layers}:
        for (story, (first, last)), bears in zip(trying.items(), harmless(trying), strict=True):
            if not bears:
                starts[story][last], first = first, first + 1
            trying[story] = (first, last + int(bears or first == last))
    return [[(first, last) for last, first in own.items()] for own in starts]


def ladder(harmful: Sequence[Window], layers: int) -> list[Schedule]:
    """Schedules of 1 to L - 1 rounds. Each makes one more cut, where it parts the most harmful windows."""
    blocks, spans = np.arange(1, layers), np.array(harmful).reshape(-1, 2)
    parts = (spans[:, :1] <= blocks) & (blocks < spans[:, 1:])
    cuts: list[int] = []
    while len(cuts) < layers - 1:
        gain = _ONCE_CUT ** parts[:, np.isin(blocks, cuts)].sum(1) @ parts
        cuts.append(int(blocks[np.where(np.isin(blocks, cuts), -1, gain).argmax()]))
    return [schedule_of(cuts[:count], layers) for count in range(layers - 1)]


def shortest_schedule(harmful: Sequence[Window], layers: int) -> Schedule:
    """That with the fewest rounds which parts each of one story's harmful windows."""
    cuts = [0]
    for first, last in harmful:
        cuts += [last - 1] * (cuts[-1] < first)
    return schedule_of(cuts[1:], layers)
