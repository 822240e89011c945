"""One offline page with a run's verdicts, figures, tables, settings, model revisions and package versions."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, StrictUndefined

from hopdepth.depth.sentences import answers
from hopdepth.finetuning.store import CURVE
from hopdepth.runtime.files import read_json
from hopdepth.tables import read_provenance, read_table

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
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hopdepth report</title>
<style>
  body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
  img { max-width: 100% }
  figure { margin: 2.5rem 0 }
  figcaption { color: #555; font-size: 0.9em }
  table { border-collapse: collapse; display: block; overflow-x: auto; font-size: 0.85em }
  th, td { border-bottom: 1px solid #ddd; padding: 0.2em 0.7em; text-align: left; white-space: nowrap }
  .prose td { white-space: normal; vertical-align: top }
  nav { columns: 2 28rem; font-size: 0.9em }
  nav a { display: block }
</style>
<h1>Does the model use more depth for harder problems?</h1>
{% if stand_ins %}<p><b>This run used tiny random stand-in models. Its numbers mean nothing.</b></p>{% endif %}
{% macro picture(figure) %}<figure id="{{ figure.name }}">
  <img src="data:image/png;base64,{{ figure.png }}" alt="{{ figure.title }}">
  <figcaption><b>{{ figure.title }}.</b> {{ figure.caption }} Data: figures/{{ figure.name }}.csv</figcaption>
</figure>{% endmacro %}
{% macro grid(rows, class="") %}<table class="{{ class }}">
<tr>{% for cell in rows[0] %}<th>{{ cell }}</th>{% endfor %}</tr>
{% for row in rows[1:] %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table>{% endmacro %}
{{ picture(headline) }}
{% for sentences in answers.values() %}<ul>{% for sentence in sentences %}<li>{{ sentence }}</li>{% endfor %}</ul>
{% endfor %}
<h2>The paper's seven observations</h2>
<p>A status holds for this run's models and sizes, and is that of most of its models.</p>
{{ grid(observations, "prose") }}
<h2>Everything else</h2>
<p>Made by hopdepth, after Curth et al. 2026 (arXiv:2604.12426), with stories after CLUTRR (Sinha et al. 2019).</p>
<nav>
{% for figure in figures %}<a href="#{{ figure.name }}">{{ figure.title }}</a>
{% endfor %}{% for title in tables %}<a href="#table-{{ loop.index }}">{{ title }}</a>
{% endfor %}<a href="#settings">Settings</a>
</nav>
{% for figure in figures %}{{ picture(figure) }}
{% endfor %}
{% for title, rows in tables.items() %}<h2 id="table-{{ loop.index }}">{{ title }}</h2>
{{ grid(rows) }}
{% endfor %}
<h2 id="settings">Settings</h2>
<pre>{{ settings }}</pre>
</html>
"""


def report(previews: list[str], tables: list[str], verdicts: str, results: list[str], settings: dict[str, Any]) -> str:
    """`results` are the tables behind the figures. Revisions and versions are those that they record."""
    revisions, versions = made_with(results)
    shown: dict[str, list[Any]] = {_TABLES[Path(path).stem]: _rows(Path(path)) for path in tables}
    shown["Model revisions"] = [("model", "revision"), *revisions]
    shown["Package versions"] = [("package", "version"), *versions.items()]
    figures = {figure["name"]: figure for figure in map(read_json, previews)}
    return (
        Environment(autoescape=True, undefined=StrictUndefined)
        .from_string(_PAGE)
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
        record = read_provenance(path / CURVE if path.is_dir() else path)
        revisions.add((record["model"]["name"], record["model"]["revision"]))
        for package, version in record["packages"].items():
            versions[package].add(version)
    return sorted(revisions), {package: ", ".join(sorted(found)) for package, found in versions.items()}


def _rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as handle:
        return list(csv.reader(handle))
