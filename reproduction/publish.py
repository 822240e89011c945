"""Copy a finished run's tables and main figures to results/reference/, with a record of what made them."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from comparison import beside_paper

from hopdepth.files import atomic, write_text
from hopdepth.study.plan import Study
from hopdepth.study.report import made_with
from hopdepth.study.settings import read_overrides, read_yaml
from hopdepth.study.summaries import all_results, figure_specs
from hopdepth.tables import write_csv

ROOT = Path(__file__).resolve().parents[1]
CODE = ("Snakefile", "config", "envs", "rules", "src", "workflow")
TABLES = ("verdicts", "observations", "observation_checks", "answers_by_hops", "audit")
FIGURES = (
    *("depth_answer", "depth_by_hops", "depth_plausibility", "depth_patching"),
    *("fig02_family_probability", "fig03_lens_by_hops", "fig04_recovery_by_hops", "fig05_finetuned_accuracy"),
    *("fig06_patching_grid", "fig07_recovery_by_hops", "figB16_residual", "figB18_finetuned_residual"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=".", type=Path, help="where the study ran")
    parser.add_argument("--preset", default="reference", help="the run's preset")
    parser.add_argument("--configfile", nargs="+", default=[], type=Path, help="the run's further settings")
    parser.add_argument("--to", default=ROOT / "results/reference", type=Path, help="a folder to replace")
    args = parser.parse_args()
    target, given = args.to.resolve(), [path.resolve() for path in args.configfile]
    if target.exists() and not (target / "provenance.yaml").is_file():
        sys.exit(f"{target} holds something other than published results, and was left as it is.")
    os.chdir(args.folder)
    files = [ROOT / "config" / f"{args.preset}.yaml", *Path().glob("config.yaml"), *given]
    require_current(files)
    study = Study(read_overrides(files))

    with atomic(target) as scratch:
        (scratch / "figures").mkdir(parents=True)
        for name in TABLES:
            shutil.copy(f"results/tables/{name}.csv", scratch)
        shutil.copy("results/depth/depths.parquet", scratch)
        for name in figure_specs(study).keys() & FIGURES:
            for ending in ("png", "csv"):
                shutil.copy(f"results/figures/{name}.{ending}", scratch / "figures")
        paper: Any = read_yaml(ROOT / "reproduction/paper.yaml")
        write_csv(scratch / "table2.csv", beside_paper(pd.read_csv("results/tables/table2.csv"), paper))
        for name, record in {"config": study.report_settings(), "provenance": provenance(study)}.items():
            write_text(scratch / f"{name}.yaml", yaml.safe_dump(record, sort_keys=False, default_flow_style=None))
    print(f"Wrote {target}")


def require_current(files: list[Path]) -> None:
    """So that this checkout's code, with these settings, is what the results stand for."""
    command = [sys.executable, "-P", "-m", "snakemake", "-n", f"--snakefile={ROOT / 'Snakefile'}", "--configfile"]
    plan = subprocess.run([*command, *files], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if plan.returncode or "Nothing to be done" not in plan.stdout:
        sys.exit(f"{plan.stdout[-3000:]}\nThe run is unfinished, or was made with other code or settings.")


def provenance(study: Study) -> dict[str, Any]:
    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", "-C", ROOT, *arguments], text=True).strip()

    revisions, versions = made_with(all_results(study))
    return {
        "commit": git("log", "-1", "--format=%H", "--", *CODE),
        "uncommitted_changes": bool(git("status", "--porcelain", "--", *CODE)),
        "models": dict(revisions),
        "packages": versions,
    }


if __name__ == "__main__":
    main()
