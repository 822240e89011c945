"""Publishing a run beside the paper's numbers."""

import re
import shutil
import sys

import pandas as pd
import pytest
from comparison import beside_paper
from running import ROOT, run

from hopdepth.depth.sentences import interval
from hopdepth.study.naming import REGIME_LABELS
from hopdepth.study.plan import Study
from hopdepth.study.settings import read_yaml
from hopdepth.study.summaries import table2_rows

PAPER = read_yaml(ROOT / "reproduction/paper.yaml")


def note(regime, ours, theirs, corpus="wikitext2", **explained):
    about = {"model": "m", "regime": regime, "max_hops": None if regime == "pretrained" else 5}
    row = {**about, "answer_perplexity": ours[0], "text_perplexity": ours[1], "corpus": corpus}
    table = pd.DataFrame([row | dict.fromkeys(["stories", "text_tokens", "window", "stride"], 1)])
    return beside_paper(table, [{**about, "answer": theirs[0], "text": theirs[1], **explained}]).note[0]


@pytest.mark.parametrize(
    ("regime", "ours", "theirs", "expected"),
    [
        ("pretrained", (12.4, 98.1), (10, 100), ""),
        ("pretrained", (12.6, 100), (10, 100), "Answer perplexity differs from the paper's by +26.0%"),
        ("pretrained", (10, 97.9), (10, 100), "Text perplexity differs from the paper's by -2.1%"),
        ("lora", (13.9, 109), (10, 100), ""),
        ("lora", (10, 111), (10, 100), "Text perplexity differs from the paper's by +11.0%"),
        ("full", (5.9, 1001), (10, "collapsed"), "Answer perplexity differs from the paper's by -41.0%"),
        ("full", (10, 999), (10, "collapsed"), "Text perplexity is not above 1000"),
    ],
)
def test_a_cell_outside_its_range_is_noted_and_no_other(regime, ours, theirs, expected):
    found = note(regime, ours, theirs, explanation="Why.")
    if expected:
        assert found.startswith(expected) and found.endswith(". Why.") and found.count(". ") == 1
    else:
        assert found == ""


def test_what_is_missing_short_or_unexplained_is_said():
    assert note("lora", (10, None), (10, 100)) == "Text perplexity was not run."
    assert "first tenth" in note("full", (10, 5000), (10, "collapsed"), corpus="wikitext2, first tenth")
    assert note("lora", (20, 100), (10, 100)).endswith("The cause has not been looked for.")


def test_the_reference_preset_plans_the_papers_cells_and_no_others():
    planned = table2_rows(Study(read_yaml(ROOT / "config/reference.yaml")))
    keys = ("model", "regime", "max_hops")
    assert [[row[key] for key in keys] for row in planned] == [[row.get(key) for key in keys] for row in PAPER]


def test_a_run_is_published_only_under_its_own_settings(smoke, tmp_path):
    folder, target = shutil.copytree(smoke, tmp_path / "copy", symlinks=True), tmp_path / "published"
    command = [sys.executable, ROOT / "reproduction/publish.py", folder, "--preset", "smoke", "--to", target]
    run(tmp_path, *command)
    table, made = pd.read_csv(target / "table2.csv"), pd.read_csv(folder / "results/tables/table2.csv")
    assert table.answer_perplexity[0] == made.answer_perplexity[0] and "outside" in table.note[0]
    assert set(table.note[1:]) == {"Not run."}
    assert (target / "verdicts.csv").read_bytes() == (folder / "results/tables/verdicts.csv").read_bytes()
    assert read_yaml(target / "config.yaml")["stories"]["per_hop"] == 6
    assert read_yaml(target / "provenance.yaml")["packages"]["torch"].startswith("2.13")

    (folder / "config.yaml").write_text("stories: {per_hop: 7}")
    assert "other code or settings" in run(tmp_path, *command, check=False).stdout
    assert read_yaml(target / "config.yaml")["stories"]["per_hop"] == 6
    assert "left as it is" in run(tmp_path, *command[:-1], folder, check=False).stdout


def test_the_manual_quotes_the_published_tables():
    page, published = (ROOT / "docs/reproduction.md").read_text(encoding="utf-8"), ROOT / "results/reference"
    for row in pd.read_csv(published / "table2.csv").dropna(subset="answer_perplexity").itertuples():
        regime = REGIME_LABELS[row.regime] + ("" if pd.isna(row.max_hops) else f" 2\N{EN DASH}{row.max_hops:.0f}")
        answers = f"{row.answer_perplexity:.2f} ({row.paper_answer_perplexity})"
        assert f"| {row.model}, {regime} | {answers} | {row.text_perplexity:.4g} ({row.paper_text_perplexity})" in page
    verdicts = pd.read_csv(published / "verdicts.csv")
    for row in verdicts.query("measure == 'answer' and term == 'hops' and regime != 'pretrained'").itertuples():
        cells = [row.control, f"{row.accuracy:.1%}", interval(row.slope, row.low, row.high), row.verdict]
        assert f"| {row.model}, {row.regime} | {' | '.join(cells)} |" in page
    stated = re.findall(r"^\| \d \| [^|]+ \| ([^|]+) \|", page, re.MULTILINE)
    assert stated == pd.read_csv(published / "observations.csv").status.tolist()
