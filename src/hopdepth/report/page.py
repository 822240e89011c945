"""One offline page with a run's conclusions, figures, tables, settings, model revisions and package versions."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from jinja2 import Environment, StrictUndefined

from hopdepth.depth.sentences import answers
from hopdepth.report.closing import TASK_NAMES, in_order
from hopdepth.runtime.files import read_json
from hopdepth.runtime.locations import PACKAGE
from hopdepth.tables import TRAINING_CURVE, read_provenance, read_table

_TABLES = {
    "observations": "The paper's seven observations",
    "observation_checks": "The checks behind each observation",
    "conclusions": "Conclusions, with their slopes",
    "verdicts": "Slopes and verdicts",
    "table1": "Table 1. Models",
    "table2": "Table 2. Perplexity on the answers and on running text",
    "audit": "Audit of the test stories",
    "answers_by_hops": "Answer perplexity and accuracy by difficulty",
}
# What only the paper's study has, and figures that repeat a row of another.
_PAPERS_OWN = {
    "observations",
    "observation_checks",
    "table1",
    "fig02_family_probability",
    "figB06_finetuned_family_probability",
}
_PAPERS_SCORING = "As in the paper, a family story is judged by its answer's first token."
_SCORING = {
    True: "Whole answers were scored, token by token.",
    False: "Only an answer's first token was scored, and where candidates begin alike, the tokens up to where they "
    "part. An answer that goes wrong after that counts as right.",
}


def report(previews: list[str], tables: list[str], depth: Path, results: list[str], settings: dict[str, Any]) -> str:
    """`results` are the tables behind the figures. Revisions and versions are those that they record."""
    own_file, (revisions, versions) = settings["task"]["file"], made_with(results)
    figures = {one["name"]: one for one in map(read_json, previews)}
    left_out = (
        (_PAPERS_OWN | ({"audit", "story_audit"} if figures["story_audit"]["empty"] else set())) if own_file else ()
    )
    shown: dict[str, list[Any]] = {
        _TABLES[path.stem]: _rows(path) for path in map(Path, tables) if path.stem not in left_out
    }
    shown["Model revisions"] = [("model", "revision"), *revisions]
    shown["Package versions"] = [("package", "version"), *versions.items()]
    empty = defaultdict(list)
    for name, figure in list(figures.items()):
        if name in left_out:
            del figures[name]
        elif figure["empty"] and own_file:
            empty[figure["empty"]].append(figures.pop(name)["title"])
    conclusions, comparisons = (read_table(depth / f"{name}.parquet") for name in ("conclusions", "comparisons"))
    conclusions = in_order(conclusions).assign(beside=lambda table: list(map(_beside, table.itertuples())))
    return (
        Environment(autoescape=True, undefined=StrictUndefined)
        .from_string((PACKAGE / "report" / "page.html").read_text(encoding="utf-8"))
        .render(
            conclusions=conclusions.to_dict("records"),
            comparisons=comparisons.replace({"task": TASK_NAMES}).to_dict("records"),
            scoring=_SCORING[settings["task"]["whole_answers"]] if own_file else _PAPERS_SCORING,
            headline=figures.pop("conclusions", None),
            lens=figures.pop("depth_answer"),
            answers=answers(read_table(depth / "verdicts.parquet")),
            observations=shown.pop(_TABLES["observations"], None),
            figures=list(figures.values()),
            empty=empty,
            tables=shown,
            stand_ins=settings["stand_ins"],
            settings=yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True),
        )
    )


def _beside(row: Any) -> str:
    scrambled = "" if pd.isna(row.scrambled_accuracy) else f" With scrambled names: {row.scrambled_accuracy:.0%}."
    shortcut = f"Best shortcut: {row.shortcut_accuracy:.0%} ({row.best_shortcut})."
    return f"Right: {row.candidate_accuracy:.0%} of {row.stories:,}. {shortcut}{scrambled}"


def made_with(results: list[str]) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """The models' revisions and the packages' versions that these results record."""
    revisions, versions = set(), defaultdict(set)
    for path in map(Path, results):
        record = read_provenance(path / TRAINING_CURVE if path.is_dir() else path)
        revisions.add((record["model"]["name"], record["model"]["revision"]))
        for package, version in record["packages"].items():
            versions[package].add(version)
    return sorted(revisions), {package: ", ".join(sorted(found)) for package, found in versions.items()}


def _rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as handle:
        return list(csv.reader(handle))
