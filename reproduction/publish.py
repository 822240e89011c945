"""Write a run's tables and main figures to results/reference/, with a record of what made them.

A cell outside its range needs an `explanation` in paper.yaml. A part of the run, for --add, must have
results/tables/audit.csv and the published settings and revisions, but may bring further models and finetunes, or fewer
pairs. A finetune, or a model's observations, are taken only with all of their results. Every slope is fitted again.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml
from comparison import beside_paper
from merging import MergedResults

from hopdepth.errors import HopdepthError
from hopdepth.io.files import atomic, write_text
from hopdepth.pipeline.naming import Variant
from hopdepth.pipeline.outputs import Outputs, files_of
from hopdepth.pipeline.plan import Study
from hopdepth.pipeline.report.page import revisions_and_versions
from hopdepth.pipeline.settings.files import read_overrides, read_yaml
from hopdepth.pipeline.settings.keys import Config
from hopdepth.tables import write_csv, write_table

ROOT = Path(__file__).resolve().parents[1]
CODE_PATHS = ("Snakefile", "config", "envs", "rules", "src", "workflow")
AUDIT = "results/tables/audit.csv"
# The names of the tables and folders that conclude.py and survey.py publish.
CONCLUSIONS = "conclusions"
SURVEY = "survey"
FIGURES = (
    "depth_answer",
    "depth_by_hops",
    "depth_plausibility",
    "depth_patching",
    "fig02_family_probability",
    "fig03_lens_by_hops",
    "fig04_recovery_by_hops",
    "fig05_finetuned_accuracy",
    "fig06_patching_grid",
    "fig07_recovery_by_hops",
    "figB16_residual",
    "figB18_finetuned_residual",
)

RunRecord = dict[str, Any]  # an entry of provenance.yaml


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=".", type=Path, help="where the study ran")
    parser.add_argument("--preset", default="reference", help="the run's preset")
    parser.add_argument("--configfile", nargs="+", default=[], type=Path, help="the run's further settings")
    parser.add_argument("--to", default=ROOT / "results/reference", type=Path, help="a folder to replace")
    parser.add_argument("--add", action="store_true", help="take what is finished, and keep the rest as published")
    args = parser.parse_args()
    target = args.to.resolve()
    further_configs = [path.resolve() for path in args.configfile]
    if target.exists() and not (target / "provenance.yaml").is_file():
        sys.exit(f"{target} holds something other than published results, and was left as it is.")
    os.chdir(args.folder)

    config_files = [ROOT / "config" / f"{args.preset}.yaml", *Path().glob("config.yaml"), *further_configs]
    study = Study(read_overrides(config_files))
    outputs = Outputs(study)
    planned = {AUDIT, *outputs.results, *files_of([*outputs.sources, *outputs.observed])}
    at_hand = finished_files(study, planned) if args.add else planned
    results = sorted(at_hand.intersection(outputs.results))
    if not results or AUDIT not in at_hand:
        sys.exit(f"There is nothing to add: it takes {AUDIT} and a finished result of a model.")
    require_current(sorted(at_hand), config_files)

    adding = args.add and target.exists()
    this_run = provenance(results)
    settings = study.report_settings()
    runs = [this_run]
    if adding:
        settings = joint_settings(target / "config.yaml", settings)
        runs = [*earlier_runs(target, this_run), this_run]
    if study.config.patching.pairs < settings["patching"]["pairs"]:
        this_run["fewer_pairs"] = study.config.patching.pairs

    merged = MergedResults(study, outputs, at_hand, published=target if adding else None)
    with atomic(target) as scratch:
        write_all(merged, runs, settings, scratch)
        # The whole folder is replaced, so what the other scripts have published is carried over.
        for path in (*target.glob(f"{CONCLUSIONS}*"), *target.glob(f"{SURVEY}*")):
            if path.is_dir():
                shutil.copytree(path, scratch / path.name)
            else:
                shutil.copy(path, scratch / path.name)
    print(f"Wrote {target}")


def finished_files(study: Study, planned: set[str]) -> set[str]:
    """The planned files that exist.

    A finetune counts whole or not at all: trained again, it is other weights under the same name.
    """
    existing = {path for path in planned if Path(path).exists()}
    for model in study.models:
        for variant in study.every_finetune(model):
            variant_files = {path for path in planned if f"/{variant}" in path}
            missing = variant_files - existing
            if missing and missing != variant_files:
                print(f"Leaving out {variant}, which still lacks {min(missing)}")
                existing -= variant_files
    return existing


def require_current(targets: list[str], config_files: list[Path]) -> None:
    """Exit unless a dry run has nothing to do, so that the results stand for this code and these settings."""
    command = [sys.executable, "-P", "-m", "snakemake", *targets, "-n", f"--snakefile={ROOT / 'Snakefile'}"]
    dry_run = subprocess.run(
        [*command, "--configfile", *config_files], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if dry_run.returncode or "Nothing to be done" not in dry_run.stdout:
        sys.exit(f"{dry_run.stdout[-3000:]}\nThe run is unfinished, or was made with other code or settings.")


def provenance(results: list[str]) -> RunRecord:
    """The commit, the models' revisions and the packages' versions that made these result files."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", "-C", ROOT, *arguments], text=True).strip()

    revisions, versions = revisions_and_versions(results)
    return {
        "commit": git("log", "-1", "--format=%H", "--", *CODE_PATHS),
        "uncommitted_changes": bool(git("status", "--porcelain", "--", *CODE_PATHS)),
        "models": dict(revisions),
        "packages": versions,
        "results": results,
    }


def joint_settings(published_file: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings of the whole study, from the published ones and those of a part. Exits if they do not agree.

    A part may bring further models and finetunes, and may stop short of the study's number of pairs.
    """
    # Keys that were added since have their defaults.
    published = Config.model_validate(read_yaml(published_file)).model_dump()
    pairs = max(settings["patching"]["pairs"], published["patching"]["pairs"])
    settings = settings | {"patching": settings["patching"] | {"pairs": pairs}}
    ours = Config.model_validate(settings).model_dump()

    # Take over the differences that are allowed, so that any which remain are not.
    for before, now in ((published, ours), (published["patching"], ours["patching"])):
        if isinstance(now["models"], list) and all(model in now["models"] for model in before["models"]):
            before["models"] = now["models"]
    if _finetunes_of(ours | {"finetune": published["finetune"]}) <= _finetunes_of(ours):
        published["finetune"]["leave_out"] = ours["finetune"]["leave_out"]
    for key in ("models", "on_family"):  # which decide only conclusions
        published["depth"][key] = ours["depth"][key]
    differing = [key for key in ours if key != "preset" and ours[key] != published[key]]
    if differing:
        sys.exit(f"Nothing was added: {published_file} has other settings for {', '.join(differing)}.")
    return settings


def _finetunes_of(settings: dict[str, Any]) -> set[Variant]:
    study = Study(settings)
    return {variant for model in study.models for variant in study.every_finetune(model)}


def earlier_runs(target: Path, this_run: RunRecord) -> list[RunRecord]:
    """The published runs whose results this run does not all replace. Exits if one has another revision of a model."""
    runs: list[RunRecord] = read_yaml(target / "provenance.yaml")["runs"]
    for run in runs:
        for model, revision in run["models"].items():
            if this_run["models"].get(model, revision) != revision:
                sys.exit(f"Nothing was added: what is published is of another revision of {model}, {revision}.")
    return [run for run in runs if not set(run["results"]) <= set(this_run["results"])]


def write_all(merged: MergedResults, runs: list[RunRecord], settings: dict[str, Any], folder: Path) -> None:
    """Write the tables, the figures, the settings and the provenance into the folder."""
    overall, by_hops = merged.perplexities()
    depths, verdicts = merged.depths_and_verdicts()
    observations, checks = merged.observations(verdicts, depths)
    paper: Any = read_yaml(ROOT / "reproduction/paper.yaml")
    tables = {
        "table2": beside_paper(overall, paper),
        "answers_by_hops": by_hops,
        "verdicts": verdicts,
        "observations": observations,
        "observation_checks": checks,
    }
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table)
    write_table(folder / "depths.parquet", depths, {"runs": runs})
    shutil.copy(AUDIT, folder)
    for name, spec in merged.outputs.figures.items():
        if name in FIGURES:
            merged.write_figure(spec, folder / "figures", depths=depths, verdicts=verdicts)
    write_text(folder / "config.yaml", yaml.safe_dump(settings, sort_keys=False, default_flow_style=None))
    write_text(folder / "provenance.yaml", yaml.safe_dump({"runs": runs}, sort_keys=False))


if __name__ == "__main__":
    try:
        main()
    except HopdepthError as error:
        sys.exit(str(error))
