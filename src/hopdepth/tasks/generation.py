"""An order for a set of generated stories or pairs."""

from dataclasses import dataclass

from hopdepth.tasks.records import Pair, Story, require_few
from hopdepth.tasks.registry import tasks
from hopdepth.tasks.task import Counts


@dataclass(frozen=True)
class Generation:
    """All that decides a generated set."""

    task: str
    counts: Counts
    seed: int
    split: str  # test, train, or a kind of pair
    shuffle: bool = False

    def records(self) -> list[Story] | list[Pair]:
        require_few(sum(count for _, count in self.counts), f"The config's set of {self.task} stories")
        if self.split in ("test", "train"):
            return tasks()[self.task].generate(self.counts, seed=self.seed, split=self.split, shuffle=self.shuffle)
        return tasks()[self.task].pairs(
            self.split, [hops for hops, _ in self.counts], self.counts[0][1], seed=self.seed
        )
