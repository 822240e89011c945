"""A user's stories, as a task."""

from collections.abc import Sequence

import pandas as pd

from hopdepth.tasks.family.logic.examination import examine
from hopdepth.tasks.records import Story
from hopdepth.tasks.task import PairKind, Task, Wording


class Own(Task):
    def is_outdated(self, counterfactual: str, story: Story) -> bool:
        return False

    def examine(self, stories: Sequence[Story]) -> pd.DataFrame:
        return examine(stories)  # which leaves unchecked what is not a family story


TASKS = [
    Own(
        "own",
        "own-file-verbatim",
        wording=Wording("difficulty", "Difficulty", "difficulty {}", "step of difficulty"),
        pair_kinds=(PairKind("own", "own pairs", ""),),
    )
]
