"""Problems to set a model: their records, their generators, and the readers of users' files."""

from hopdepth.tasks.records import Pair, Story

__all__ = ["Pair", "Story"]
