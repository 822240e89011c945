"""One offline page with a run's verdicts, figures, tables, settings, model revisions and package versions."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, StrictUndefined

from hopdepth.depth.sentences import answers
from hopdepth.runtime.files import read_json
from hopdepth.runtime.locations import PACKAGE
from hopdepth.tables import TRAINING_CURVE, read_provenance, read_table

_HEADLINE = "depth_answer"
_TABLES = {
    "observations": "The paper's seven observations",
    "observation_checks": "The checks behind each observation",
    "verdicts": "Slopes and verdicts",
    "table1": "Table 1. Models",
    "table2": "Table 2. Perplexity on the answers and on running text",
    "audit": "Audit of the test stories",
    "answers_by_hops": "Answer perplexity and accuracy by hop count",
}


def report(previews: list[str], tables: list[str], verdicts: str, results: list[str], settings: dict[str, Any]) -> str:
    """`results` are the tables behind the figures. Revisions and versions are those that they record."""
    revisions, versions = made_with(results)
    shown: dict[str, list[Any]] = {_TABLES[Path(path).stem]: _rows(Path(path)) for path in tables}
    shown["Model revisions"] = [("model", "revision"), *revisions]
    shown["Package versions"] = [("package", "version"), *versions.items()]
    figures = {figure["name"]: figure for figure in map(read_json, previews)}
    return (
        Environment(autoescape=True, undefined=StrictUndefined)
        .from_string((PACKAGE / "report" / "page.html").read_text(encoding="utf-8"))
        .render(
            headline=figures.pop(_HEADLINE),
            answers=answers(read_table(verdicts)),
            observations=shown.pop(_TABLES["observations"]),
            figures=list(figures.values()),
            tables=shown,
            stand_ins=settings["stand_ins"],
            settings=yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True),
        )
    )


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
