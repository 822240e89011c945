"""Publishing conclusions, and checking them from the weights."""

import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from growth import compare_fits
from lookups import token_roles
from pandas.testing import assert_frame_equal
from running import ROOT, run

from hopdepth.depth.explanation import format_interval

PUBLISHED = ROOT / "results/reference"
FULL_FINETUNE = "gpt2@stand-in+full+family-clutrr-anonymous-train2to3+seed0+epoch1"


def run_script(name, folder, *arguments, **options):
    return run(folder, sys.executable, ROOT / f"reproduction/{name}.py", *arguments, **options).stdout


@pytest.mark.parametrize(
    ("growth", "better", "term", "slope"),
    [
        (np.log2, "log hops", "doubling", 1),
        (lambda hops: hops, "hops", "hops", 1),
        (np.zeros_like, "neither clearly", "hops", 0),
    ],
)
def test_a_planted_growth_is_found_whatever_each_twins_own_depth(growth, better, term, slope):
    rng = np.random.default_rng(0)
    twin = np.arange(600) // 2
    hops = rng.integers(2, 9, 600)
    depth = growth(hops) + 3 * rng.normal(size=300)[twin] + 0.3 * rng.normal(size=600)
    names = twin.astype(str)
    fits = compare_fits(pd.DataFrame({"difficulty": hops, "depth": depth, "twin": names, "cluster": names}))
    assert fits["fits_better"] == better
    assert fits[f"{term}_slope"] == pytest.approx(slope, abs=0.1)


def test_each_token_is_given_its_link_of_the_asked_chain():
    tokens = [" a =", " red.", " x =", " blue.", " b =", " a.", " So", " b ="]
    roles = ["link 1", "link 1", "elsewhere", "elsewhere", "link 2", "link 2", "elsewhere", "question"]
    assert token_roles(tokens) == roles


def manual_row(name, row):
    measures = ("steps", "cutoff", "path", "answer")
    slopes = [format_interval(*(row[f"{measure}_{part}"] for part in ("slope", "low", "high"))) for measure in measures]
    if row["conclusion"] == "task not solved":
        slopes = ["\N{EN DASH}"] * len(measures)
    return " | ".join([f"| {name}", f"{row['candidate_accuracy']:.0%}", *slopes, f"{row['conclusion']} |"])


@pytest.mark.parametrize(
    ("folder", "quoted", "name"),
    [
        ("conclusions", "task == 'pointer'", "{model}"),
        ("conclusions", "task in ['paper', 'siblings']", "{model}, {regime}, {task}"),
        ("survey", "conclusion in ['computes deeper', 'computes later', 'less depth']", "{model}, {task}"),
    ],
)
def test_the_manual_quotes_each_published_conclusion_above_its_repeat(folder, quoted, name):
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    repeats = pd.read_csv(PUBLISHED / folder / "repeats.csv")
    repeats = repeats.assign(task=repeats.task.str.removesuffix("-reworded")).set_index(["model", "regime", "task"])
    rows = pd.read_csv(PUBLISHED / f"{folder}.csv").query(quoted).to_dict("records")
    assert len(rows) >= 2
    for row in rows:
        repeat = repeats.loc[row["model"], row["regime"], row["task"]]
        assert manual_row(name.format(**row), row) + "\n" + manual_row("Its repeat", repeat) in page


def test_the_manual_quotes_the_comparisons_of_the_finetunes_and_how_often_they_count_links():
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    comparisons = pd.read_csv(PUBLISHED / "conclusions/comparisons.csv")
    following = pd.read_csv(PUBLISHED / "conclusions/following.csv")
    assert len(comparisons) >= 2
    assert len(following) >= 2
    for row in comparisons.itertuples():
        assert format_interval(row.steps_slope, row.steps_low, row.steps_high) in page
    for row in following.itertuples():
        assert f"in {round(row.counts * row.noticed)} of {row.noticed}" in page


def test_the_manual_counts_the_surveys_cells_and_quotes_its_knockout():
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    solved = pd.read_csv(PUBLISHED / "survey.csv").query("conclusion != 'task not solved'")
    decided = solved.query("conclusion not in ['confounded', 'inconclusive']")
    assert f"{len(decided)} of the {len(solved)} solved cells are decided" in page

    chosen = pd.read_csv(PUBLISHED / "survey/knockouts.csv").set_index("kind").loc["chosen"]
    logits = format_interval(chosen.logits_slope, chosen.logits_low, chosen.logits_high)
    share = format_interval(chosen.share_slope, chosen.share_low, chosen.share_high)
    assert f"| {chosen.easy_effect:.1f} | {chosen.hard_effect:.1f} | {logits} | {share} |" in page


@pytest.mark.slow
def test_the_small_models_published_weights_give_its_published_conclusion(tmp_path):
    weights = PUBLISHED / "conclusions/weights/scratch-6x64-full-pointer-seed1"
    assert "This is what is published" in run_script("check", tmp_path, weights)


@pytest.mark.slow
def test_conclusions_published_a_finetune_at_a_time_are_the_workflows_and_can_be_checked(smoke, tmp_path):
    target = tmp_path / "published"
    config = ROOT / "config/smoke.yaml"
    for missing, options in (("full", []), ("lora", ["--keep", FULL_FINETUNE])):
        folder = shutil.copytree(smoke, tmp_path / missing, symlinks=True)
        next(folder.glob(f"results/lens/*+{missing}+*/*-test.parquet")).unlink()
        assert "on 1 finetune" in run_script("conclude", folder, folder, config, "--to", target, *options)
    expected = pd.read_csv(smoke / "results/tables/conclusions.csv").query("regime != 'pretrained'")
    assert_frame_equal(pd.read_csv(target / "conclusions.csv"), expected.reset_index(drop=True), check_dtype=False)

    (weights,) = target.glob("conclusions/weights/*")
    assert "This is what is published" in run_script("check", tmp_path, weights)
    expected.assign(conclusion="computes deeper").to_csv(target / "conclusions.csv")
    assert "This is not what is published" in run_script("check", tmp_path, weights, check=False)
