"""A study's conclusions: one for each variant and task, and the paired comparisons between them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any

import pandas as pd

from hopdepth.analyses.analysis import SERIES, TIMING
from hopdepth.depth.comparison import compare
from hopdepth.depth.conclusions import CONFOUNDED, DEEPER, LATER, Assessment, conclude, with_role
from hopdepth.depth.measured import measured
from hopdepth.depth.sentences import interval, who
from hopdepth.depth.trends import RISES
from hopdepth.tables import read_table
from hopdepth.tasks.registry import tasks
from hopdepth.tasks.sets import stored_stories


@dataclass(frozen=True)
class Who:
    model: str
    regime: str
    seed: int | None

    def __str__(self) -> str:
        return who(self.model, self.regime, self.seed)


@dataclass(frozen=True)
class Case:
    """Where one variant's results on one task lie."""

    who: Who
    task: str
    stories: str
    tables: dict[str, str]
    label: str  # of the task, in tables

    @property
    def files(self) -> list[str]:
        return [self.stories, *self.tables.values()]


def conclusion_tables(
    cases: Sequence[Case], seed: int, margin: float | None = None, *, together: bool = False
) -> dict[str, pd.DataFrame]:
    """If the cases are judged `together`, their intervals are corrected for their number."""
    found = {(case.who, case.label): one for case in cases if (one := assessment_of(case, seed, margin))}
    found = dict(zip(found, corrected(list(found.values()), seed), strict=True)) if together else found
    for case in (case for case in cases if (case.who, case.label) in found):
        control = found.get((case.who, tasks()[case.task].control))
        found[case.who, case.label] = _controlled(found[case.who, case.label], control)
    about = {key: asdict(key[0]) | {"task": key[1]} for key in found}

    def joined(parts: dict[Any, pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat([part.assign(**about[key])[[*about[key], *part]] for key, part in parts.items()])
        return table.astype({"seed": "Int64"}).reset_index(drop=True)

    fitted = [case for case in cases if (one := found.get((case.who, case.label))) and one.slopes.slope.notna().any()]
    pairs = [(a, b) for a, b in combinations(fitted, 2) if a.label == b.label and (together or a.stories == b.stories)]
    rows = []
    for a, b in pairs:
        result = compare(found[a.who, a.label], found[b.who, b.label], seed=seed, comparisons=len(pairs))
        names = {"task": a.label, "first": str(a.who), "second": str(b.who)}
        rows.append(names | {"conclusion": result.conclusion, "reason": result.reason} | _flat(result.slopes))
    return {
        "conclusions": joined({key: pd.DataFrame([summary(one)]) for key, one in found.items()}),
        "comparisons": pd.DataFrame(
            rows, columns=None if rows else ["task", "first", "second", "conclusion", "reason"]
        ),
        "means": joined({key: one.means() for key, one in found.items()}),
        "windows": joined(
            {key: one.windows()[: None if one.slopes.slope.notna().any() else 0] for key, one in found.items()}
        ),
        "story_depths": joined({key: one.depths for key, one in found.items()}),
    }


def assessment_of(case: Case, seed: int, margin: float | None = None) -> Assessment | None:
    if not (stories := stored_stories(case.stories, case.task)):
        return None
    tables = {name: read_table(path) for name, path in case.tables.items()}
    return conclude(measured(str(case.who), stories, tables, stories.covariates(), margin), seed=seed)


def corrected(assessments: Sequence[Assessment], seed: int) -> list[Assessment]:
    """For the number of them that have a slope, and so could give a false claim."""
    count = max(1, sum(one.slopes.slope.notna().any() for one in assessments))
    return [conclude(one.measured, seed=seed, comparisons=count) for one in assessments]


def _controlled(one: Assessment, control: Assessment | None) -> Assessment:
    role = {DEEPER: SERIES, LATER: TIMING}.get(one.conclusion)
    if not (control and role) or pd.isna((fitted := control.slopes.loc[with_role(role)[0]]).slope):
        return one
    slope = interval(fitted.slope, fitted.low, fitted.high)
    found = f"Asked something of the same texts that takes one lookup, its slope is {slope}"
    if fitted.trend == RISES:
        opening = "Depth moves with difficulty, but the cause may be the texts and not the question."
        return replace(one, conclusion=CONFOUNDED, reason=f"{opening} {one.reason.partition('. ')[2]} {found}.")
    return replace(one, reason=f"{one.reason} {found}.")


def summary(one: Assessment) -> dict[str, Any]:
    found = one.measured
    return {
        "conclusion": one.conclusion,
        "reason": one.reason,
        "stories": len(found.stories),
        "candidate_accuracy": found.skill.accuracy,
        "chance": found.skill.chance,
        "best_shortcut": found.shortcuts.idxmax(),
        "shortcut_accuracy": found.shortcuts.max(),
        "scrambled_accuracy": found.stories.scrambled.astype(float).mean(),
        **_flat(one.slopes),
        **{
            f"{name}_{part}": value
            for name in found.mean_leads
            for part, value in one.slopes.loc[name].filter(regex="_(lead|share)$").items()
        },
        "margin": one.slopes.margin.iloc[0],
        "layers": found.skill.layers,
    }


def _flat(slopes: pd.DataFrame) -> dict[str, float]:
    parts = ("slope", "low", "high", "stories")
    return {f"{measure}_{part}": slopes[part][measure] for measure in slopes.index for part in parts}
