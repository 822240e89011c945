"""Publishing a run beside the paper's numbers."""

import re
import shutil
import sys
from importlib.metadata import version

import pandas as pd
import pytest
import yaml
from comparison import beside_paper
from pandas.testing import assert_frame_equal
from publish import joint_settings
from running import ROOT, run

from hopdepth.depth.explanation import format_interval
from hopdepth.pipeline.naming import REGIME_LABELS
from hopdepth.pipeline.outputs import Outputs
from hopdepth.pipeline.plan import Study
from hopdepth.pipeline.settings.files import read_overrides, read_yaml
from hopdepth.tables import read_table

PAPER = read_yaml(ROOT / "reproduction/paper.yaml")


def note(regime, ours, theirs, corpus="wikitext2", **explained):
    """The note on one row of Table 2. `ours` and `theirs` are each an answer perplexity and a text perplexity."""
    labels = {"model": "m", "regime": regime, "max_hops": None if regime == "pretrained" else 5}
    row = {**labels, "answer_perplexity": ours[0], "text_perplexity": ours[1], "corpus": corpus}
    table = pd.DataFrame([row | dict.fromkeys(["stories", "text_tokens", "window", "stride"], 1)])
    return beside_paper(table, [{**labels, "answer": theirs[0], "text": theirs[1], **explained}]).note[0]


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
    text = note(regime, ours, theirs, explanation="Why.")
    if expected:
        assert text.startswith(expected)
        assert text.endswith(". Why.")
        assert text.count(". ") == 1
    else:
        assert text == ""


def test_what_is_missing_short_or_unexplained_is_said():
    assert note("lora", (10, None), (10, 100)) == "Text perplexity was not run."
    assert "first tenth" in note("full", (10, 5000), (10, "collapsed"), corpus="wikitext2, first tenth")
    assert note("lora", (20, 100), (10, 100)).endswith("The cause has not been looked for.")


def test_the_reference_preset_plans_the_papers_cells_and_no_others():
    planned = Outputs(Study(read_yaml(ROOT / "config/reference.yaml"))).table2
    keys = ("model", "regime", "max_hops")
    planned_cells = [[getattr(row, key) for key in keys] for row in planned]
    paper_cells = [[row.get(key) for key in keys] for row in PAPER]
    assert planned_cells == paper_cells


def test_a_part_may_bring_models_and_stop_short_of_the_pairs_but_drop_no_model(tmp_path):
    def settings(models, pairs):
        return Study({"models": models, "patching": {"models": models, "pairs": pairs}}).report_settings()

    file = tmp_path / "config.yaml"
    file.write_text(yaml.safe_dump(settings(["gpt2"], 30)))
    both = ["gpt2", "gpt2-large"]
    assert joint_settings(file, settings(both, 12)) == settings(both, 30)
    with pytest.raises(SystemExit, match="other settings for patching"):
        joint_settings(file, settings(both, 31))
    with pytest.raises(SystemExit, match="other settings for models, patching"):
        joint_settings(file, settings(["gpt2-large"], 30))


def test_a_part_may_bring_finetunes_but_drop_none(tmp_path):
    def settings(*left_out):
        return Study({"models": ["gpt2"], "finetune": {"max_hops": [5, 10], "leave_out": left_out}}).report_settings()

    file = tmp_path / "config.yaml"
    file.write_text(yaml.safe_dump(settings({"regime": "full"})))
    one_more = settings({"regime": "full", "max_hops": 5})
    assert joint_settings(file, one_more) == one_more
    with pytest.raises(SystemExit, match="other settings for finetune"):
        joint_settings(file, settings({"max_hops": 5}))


@pytest.mark.parametrize("on_family", [True, False])
def test_a_part_is_added_to_our_results_whether_or_not_it_draws_conclusions(tmp_path, monkeypatch, on_family):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wiki.test.raw").write_text("A corpus.")
    published = ROOT / "results/reference/config.yaml"
    overrides = read_overrides([ROOT / "config/reference.yaml", published])
    overrides["depth"]["on_family"] = on_family
    settings = Study(overrides).report_settings()
    assert joint_settings(published, settings) == settings


def publish(folder, target, *options, **run_options):
    script = ROOT / "reproduction/publish.py"
    return run(folder, sys.executable, script, "--preset", "smoke", "--to", target, *options, **run_options).stdout


def copy_without(smoke, folder, *patterns):
    """Copy the smoke run into the folder, without the result tables that match the patterns."""
    shutil.copytree(smoke, folder, symlinks=True)
    for pattern in patterns:
        files = list(folder.glob(f"results/{pattern}.parquet"))
        assert files
        for file in files:
            file.unlink()
    return folder


def assert_same_tables(actual, expected, ignored=()):
    for file in expected.rglob("*.csv"):
        if file.stem not in ignored:
            assert_frame_equal(pd.read_csv(actual / file.relative_to(expected)), pd.read_csv(file), obj=file.name)
    assert_frame_equal(
        read_table(actual / "depths.parquet"), read_table(expected / "depths.parquet"), check_dtype=False
    )


@pytest.fixture(scope="module")
def whole(smoke, tmp_path_factory):
    """The folder in which the smoke run is published all at once."""
    folder = tmp_path_factory.mktemp("whole")
    publish(copy_without(smoke, folder / "run"), folder / "published")
    return folder / "published"


@pytest.mark.slow
def test_what_is_published_is_what_the_workflow_wrote(smoke, whole):
    table = pd.read_csv(whole / "table2.csv")
    workflow_table = pd.read_csv(smoke / "results/tables/table2.csv")
    assert table.answer_perplexity[0] == workflow_table.answer_perplexity[0]
    assert "outside" in table.note[0]
    assert set(table.note[1:]) == {"Not run."}
    files = [file for file in whole.rglob("*.*") if file.suffix in (".csv", ".png") and file.stem != "table2"]
    assert len(files) > 20
    for file in files:
        workflow_file = smoke / "results" / ("tables" if file.parent == whole else "figures") / file.name
        assert file.read_bytes() == workflow_file.read_bytes(), file.name
    assert read_yaml(whole / "config.yaml")["stories"]["per_hop"] == 6
    assert read_yaml(whole / "provenance.yaml")["runs"][0]["packages"]["torch"] == version("torch")


@pytest.mark.slow
def test_a_study_published_in_two_parts_has_the_tables_of_the_whole(smoke, whole, tmp_path):
    target = tmp_path / "published"
    first = copy_without(smoke, tmp_path / "first", "perplexity/*+full+*")
    assert "unfinished" in publish(first, target, check=False)
    assert re.search(r"Leaving out \S+full", publish(first, target, "--add"))
    verdicts = pd.read_csv(target / "verdicts.csv")
    assert not verdicts.regime.str.contains("full").any()
    assert verdicts.comparisons[0] < pd.read_csv(whole / "verdicts.csv").comparisons[0]

    second = copy_without(smoke, tmp_path / "second", "*/*+lora+*/family*", "*/*+pretrained/*", "*/*+pretrained")
    assert "No observation is checked" in publish(second, target, "--add")
    assert_same_tables(target, whole, ignored=("observations", "observation_checks"))
    runs = read_yaml(target / "provenance.yaml")["runs"]
    assert [{"+full+" in path for path in record["results"]} for record in runs] == [{False}, {True}]


@pytest.mark.slow
def test_a_models_second_finetune_is_added_and_its_published_observations_stay(smoke, whole, tmp_path):
    target = tmp_path / "published"
    first = copy_without(smoke, tmp_path / "first")
    (first / "config.yaml").write_text("finetune: {leave_out: [{regime: full}]}")
    publish(first, target, "--add")
    checks_before = pd.read_csv(target / "observation_checks.csv")
    assert len(checks_before)

    second = copy_without(smoke, tmp_path / "second", "*/*+lora+*/family*", "*/*+pretrained/*", "*/*+pretrained")
    publish(second, target, "--add")
    assert_same_tables(target, whole, ignored=("observations", "observation_checks"))
    assert_frame_equal(pd.read_csv(target / "observation_checks.csv"), checks_before)


@pytest.mark.slow
def test_a_pretrained_models_answers_are_published_before_its_text(smoke, whole, tmp_path):
    target = tmp_path / "published"
    publish(copy_without(smoke, tmp_path / "first", "perplexity/*+pretrained"), target, "--add")
    row = pd.read_csv(target / "table2.csv").iloc[0]
    assert row.answer_perplexity == pd.read_csv(smoke / "results/tables/table2.csv").answer_perplexity[0]
    assert pd.isna(row.text_perplexity)
    assert "Text perplexity was not run." in row.note
    publish(copy_without(smoke, tmp_path / "second"), target, "--add")
    assert_same_tables(target, whole)


@pytest.mark.slow
def test_the_observations_on_a_model_without_finetunes_do_not_wait_for_its_text(smoke, whole, tmp_path):
    folder = copy_without(smoke, tmp_path / "run", "perplexity/*")
    (folder / "config.yaml").write_text("finetune: {regimes: []}")
    publish(folder, tmp_path / "published", "--add")
    checks = pd.read_csv(tmp_path / "published/observation_checks.csv")
    expected = pd.read_csv(whole / "observation_checks.csv")
    assert_frame_equal(checks.query("observation == 1"), expected.query("observation == 1"))


@pytest.mark.slow
def test_published_observations_are_kept_and_fitted_again(smoke, whole, tmp_path):
    target = shutil.copytree(whole, tmp_path / "published")
    checks = pd.read_csv(target / "observation_checks.csv")
    checks.loc[checks.statistic.str.contains("slope of"), ["low", "high"]] = 99
    checks.to_csv(target / "observation_checks.csv", index=False)
    weights = target / "conclusions/weights"
    weights.mkdir(parents=True)
    (target / "conclusions.csv").write_text("kept")
    publish(copy_without(smoke, tmp_path / "run", "perplexity/*"), target, "--add")
    assert_same_tables(target, whole)
    assert weights.is_dir()
    assert (target / "conclusions.csv").read_text() == "kept"


@pytest.mark.slow
def test_results_that_do_not_belong_together_are_refused(smoke, whole, tmp_path):
    folder = copy_without(smoke, tmp_path / "run", "perplexity/*+full+*")
    target = shutil.copytree(whole, tmp_path / "published")
    assert "rest on an earlier finetune" in publish(folder, target, "--add", check=False)
    assert "left as it is" in publish(folder, folder, check=False)
    record = (target / "provenance.yaml").read_text()
    (target / "provenance.yaml").write_text(record.replace("models:\n    gpt2: ", "models:\n    gpt2: other"))
    assert "another revision of gpt2" in publish(folder, target, "--add", check=False)
    (folder / "config.yaml").write_text("depth: {margin: 0.02}")
    assert "other settings for depth" in publish(folder, target, "--add", check=False)
    (folder / "config.yaml").write_text("stories: {per_hop: 7}")
    assert "other code or settings" in publish(folder, target, "--add", check=False)
    assert_same_tables(target, whole)


def test_the_manual_quotes_the_published_tables():
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    published = ROOT / "results/reference"

    for row in pd.read_csv(published / "table2.csv").dropna(subset="answer_perplexity").itertuples():
        regime = REGIME_LABELS[row.regime]
        if pd.notna(row.max_hops):
            regime += f" 2\N{EN DASH}{row.max_hops:.0f}"
        answers = f"{row.answer_perplexity:.2f}"
        text = "not run" if pd.isna(row.text_perplexity) else f"{row.text_perplexity:#.4g}"
        if pd.notna(row.paper_answer_perplexity):
            answers += f" ({row.paper_answer_perplexity})"
            text += f" ({row.paper_text_perplexity})"
        assert f"| {row.model}, {regime} | {answers} | {text}" in page

    verdicts = pd.read_csv(published / "verdicts.csv").query("term == 'hops' and control == 'paper'")
    for row in verdicts.query("measure == 'answer' and regime != 'pretrained'").itertuples():
        cells = [row.control, f"{row.accuracy:.1%}", format_interval(row.slope, row.low, row.high), row.verdict]
        assert f"| {row.model}, {row.regime} | {' | '.join(cells)} |" in page
    plausibility = verdicts.query("measure == 'plausibility' and regime == 'pretrained'")
    assert "None of ours shows it" in page
    assert set(plausibility.trend) <= {"flat", "unclear"}

    stated = re.findall(r"^\| \d \| [^|]+ \| ([^|]+) \| ([^|]+) \|", page, re.MULTILINE)
    assert stated == list(pd.read_csv(published / "observations.csv")[["status", "controlled"]].itertuples(index=False))
