"""Several models' conclusions on several tasks, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from hopdepth.depth.concluding import corrected, summary, with_controls
from hopdepth.depth.conclusions import Assessment
from hopdepth.errors import HopdepthError, whole_number
from hopdepth.plots.data import Spec


@dataclass(frozen=True)
class Survey:
    table: pd.DataFrame  # as conclusions.csv

    def plot(self) -> Any:
        """A matplotlib figure of models by tasks."""
        from hopdepth.plots.kinds import survey as kind
        from hopdepth.plots.style import theme

        with theme():
            return kind.draw(self.table, Spec("survey", "Do harder stories take more steps?"))


def survey(assessments: Mapping[tuple[str, str], Assessment], *, seed: int = 0) -> Survey:
    """Each is concluded again, with its intervals corrected for their number, and set beside its control.

    The keys name a model and a task. Nothing is drawn at random, so `seed` changes nothing.
    """
    cells = list(assessments.items()) if isinstance(assessments, Mapping) else []
    if not cells or not all(
        isinstance(key, tuple) and len(key) == 2 and isinstance(one, Assessment) for key, one in cells
    ):
        raise HopdepthError('survey takes a mapping such as {("gpt2", "lists"): assess(model, stories)}.')
    whole_number("seed", seed, 0)
    found = with_controls(corrected(assessments)).items()
    return Survey(pd.DataFrame({"model": model, "task": task} | summary(one) for (model, task), one in found))
