"""Publish the conclusions on each finetune that a run has finished, and keep the others as they are published."""

import argparse
import os
import shutil
import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import yaml
from following import judge, questions
from growth import compare_fits
from publish import CONCLUSIONS, ROOT, RunRecord, provenance, require_current
from repeats import run_repeat

from hopdepth.depth.counting import Performance
from hopdepth.depth.summaries import ConclusionInputs, VariantLabels, assess_from_files, conclusion_tables
from hopdepth.errors import HopdepthError
from hopdepth.io.files import atomic, write_text
from hopdepth.lens import logit_lens
from hopdepth.models import load_model
from hopdepth.pipeline.naming import StorySet, Variant
from hopdepth.pipeline.outputs import conclusion_cases, files_of
from hopdepth.pipeline.plan import Study
from hopdepth.pipeline.settings.files import read_overrides, read_yaml
from hopdepth.plots.kinds.conclusions import draw_mean_depths, draw_shares
from hopdepth.plots.render import save
from hopdepth.plots.spec import Spec
from hopdepth.plots.style import theme
from hopdepth.tables import write_csv
from hopdepth.tasks.records import load_stories
from hopdepth.tasks.registry import tasks
from hopdepth.tasks.sets import Stories

FINETUNE_COLUMNS = ["model", "regime", "seed"]
FAMILY_TASKS = ["paper", "siblings"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the study ran")
    parser.add_argument("configfile", nargs="+", type=Path, help="all of its settings, its preset's file included")
    parser.add_argument("--to", default=ROOT / "results/reference", type=Path)
    parser.add_argument("--keep", nargs="+", default=[], metavar="VARIANT", help="publish their weights too")
    parser.add_argument("--repeat", action="store_true", help="repeat their conclusions on new stories")
    args = parser.parse_args()
    target = args.to.resolve()
    config_files = [path.resolve() for path in args.configfile]
    os.chdir(args.folder)

    study = Study(read_overrides(config_files))
    finetunes = finished_finetunes(study)
    if not finetunes:
        sys.exit("No finetune has all of its results yet.")
    unknown = set(args.keep) - set(map(str, finetunes))
    if unknown:
        sys.exit(f"{min(unknown)} is not among the finished finetunes: {', '.join(map(str, finetunes))}.")
    all_cases = [case for cases in finetunes.values() for case in cases]
    require_current(files_of(all_cases), config_files)

    folder = target / CONCLUSIONS
    tables = conclusion_tables(all_cases, study.config.depth.margin)
    update_csv(target / f"{CONCLUSIONS}.csv", tables["conclusions"])
    update_csv(folder / "story_depths.csv", column_per_measure(tables["story_depths"]))
    for name, table in accuracy_and_growth(all_cases).items():
        update_csv(folder / f"{name}.csv", table)
    if len(tables["comparisons"]):
        update_csv(folder / "comparisons.csv", tables["comparisons"], keys=["first", "second"])
    all_means = update_csv(folder / "means.csv", tables["means"])
    all_shares = update_csv(folder / "shares.csv", tables["shares"])
    save_figures(all_means, all_shares, folder)

    provenance_file = folder / "provenance.yaml"
    runs = read_yaml(provenance_file) if provenance_file.exists() else {}
    settings = read_overrides(config_files)
    for variant, cases in finetunes.items():
        results = [study.plan_result("training", variant), *sorted(set(files_of(cases)) & set(study.jobs))]
        runs[str(cases[0].who)] = provenance(results) | {"config": settings}
        siblings = next((case for case in cases if case.task == "siblings"), None)
        if siblings:
            update_csv(folder / "following.csv", following_row(variant, siblings.who, Path(siblings.stories)))
        if args.repeat:
            repeats, runs[f"{cases[0].who}, repeated"] = repeat_finetune(study, variant, cases)
            update_csv(folder / "repeats.csv", repeats)
            if siblings:
                new_stories = repeat_folder(variant) / StorySet.of(tasks()["siblings"], "test", finetuned=False).path
                update_csv(folder / "following_repeats.csv", following_row(variant, siblings.who, new_stories))
        if str(variant) in args.keep:
            publish_weights(variant, cases, study.config.seed, folder / "weights")
    write_text(provenance_file, yaml.safe_dump(runs, sort_keys=False, default_flow_style=None))
    print(f"Wrote the conclusions on {len(finetunes)} finetune(s) to {target}")


def finished_finetunes(study: Study) -> dict[Variant, list[ConclusionInputs]]:
    """The finetunes that have all results on the task that they were trained on, each with its finished tasks."""
    finished = defaultdict(list)
    for case in conclusion_cases(study):
        if all(Path(path).exists() for path in case.files):
            variant = study.jobs[case.tables["lens"]].variant
            finished[variant].append(case)
    return {
        variant: cases
        for variant, cases in finished.items()
        if variant.task and any(case.task == variant.task.name for case in cases)
    }


def update_csv(path: Path, table: pd.DataFrame, keys: list[str] = FINETUNE_COLUMNS) -> pd.DataFrame:
    """Write the table's rows in place of those with the same keys in the file. Returns the file's new table."""
    if path.exists():
        published = pd.read_csv(path)
        is_replaced = pd.MultiIndex.from_frame(published[keys]).isin(pd.MultiIndex.from_frame(table[keys]))
        table = pd.concat([published[~is_replaced], table])
    table = table.sort_values(keys, kind="stable", ignore_index=True)
    write_csv(path, table)
    return table


def column_per_measure(depths: pd.DataFrame) -> pd.DataFrame:
    """A row for each finetune and story, with a column for each measure's depth, empty if the story is not solved."""
    depths = depths.assign(depth=depths.depth.where(depths.solved))
    story_columns = [*FINETUNE_COLUMNS, "task", "story_id", "hops"]
    return depths.pivot(index=story_columns, columns="measure", values="depth").reset_index()


def accuracy_and_growth(cases: list[ConclusionInputs]) -> dict[str, pd.DataFrame]:
    """The tables `accuracy`, at each difficulty, and `growth`, with `compare_fits` of each measure that has a slope.

    A table without rows is left out.
    """
    accuracy_rows = []
    growth_rows = []
    for case in cases:
        assessment = assess_from_files(case)
        if not assessment:
            continue
        task = tasks()[case.task]
        labels = asdict(case.who) | {"task": task.label or case.task}
        accuracies = assessment.measured.stories.groupby("difficulty").right.mean()
        for difficulty, accuracy in accuracies.items():
            accuracy_rows.append(labels | {"difficulty": difficulty, "candidate_accuracy": accuracy})
        if not task.arm_of:
            for measure in assessment.slopes.slope.dropna().index:
                growth_rows.append(labels | {"measure": measure} | compare_fits(assessment.measured.counted(measure)))
    tables = {"accuracy": accuracy_rows, "growth": growth_rows}
    return {name: pd.DataFrame(rows) for name, rows in tables.items() if rows}


def following_row(variant: Variant, labels: VariantLabels, sibling_stories: Path) -> pd.DataFrame:
    """Whether the finetune follows the chains of the stories in this file, or counts their links."""
    stories = load_stories(sibling_stories)
    asked = questions(stories)
    lens = logit_lens(load_model(weights_of(variant)), asked)
    is_top_candidate = Performance.of(Stories.of(asked), lens).stories.right
    return pd.DataFrame([asdict(labels) | judge(is_top_candidate, stories)])


def repeat_finetune(study: Study, variant: Variant, cases: list[ConclusionInputs]) -> tuple[pd.DataFrame, RunRecord]:
    """The finetune's conclusions on as many new stories of its tasks, apart from controls, and their provenance.

    A repeat's family stories have first names, where the finetune's own have Person1, Person2 and so on.
    """
    settings = study.config.model_dump(include={"stories", "depth", "pointer"}, exclude_defaults=True)
    settings["models"] = [str(weights_of(variant))]
    settings["survey"] = {"tasks": [case.task for case in cases if not tasks()[case.task].arm_of]}
    conclusions, run_record = run_repeat(study, settings, repeat_folder(variant))
    run_record["config"]["models"] = [str(variant)]  # in place of a path on this machine
    return conclusions.assign(**asdict(cases[0].who)), run_record


def repeat_folder(variant: Variant) -> Path:
    return Path("repeats", str(variant))


def weights_of(variant: Variant) -> Path:
    return Path("results/finetunes", str(variant)).resolve()


def save_figures(means: pd.DataFrame, shares: pd.DataFrame, folder: Path) -> None:
    """Draw the depths on `pointer`, and the depths and shares on family stories. Controls are left to the tables."""
    on_pointer = means[means.task == "pointer"].sort_values("layers", kind="stable")
    on_pointer = on_pointer.assign(regime=on_pointer.regime.str.removesuffix(" on pointer"), seed=None)
    figures = (
        (draw_mean_depths, on_pointer, Spec("depths", "Depth in models that were trained to follow a chain")),
        (draw_mean_depths, means[means.task.isin(FAMILY_TASKS)], Spec("family_depths", "Depth on family stories")),
        (draw_shares, shares[shares.task.isin(FAMILY_TASKS)], Spec("family_shares", "Each block's share")),
    )
    with theme():
        for draw, table, spec in figures:
            if len(table):
                save(draw(table, spec), [folder / f"{spec.name}.png"], dpi=130)


def publish_weights(variant: Variant, cases: list[ConclusionInputs], seed: int, folder: Path) -> None:
    """Copy a finetune's final weights with the stories of its own task, so that check.py needs nothing else."""
    assert variant.task
    case = next(case for case in cases if case.task == variant.task.name)
    with atomic(folder / f"{case.who.model}-{variant.regime}-{case.task}-seed{variant.seed}") as scratch:
        skipped = shutil.ignore_patterns(".*", "epoch-*")
        shutil.copytree(weights_of(variant), scratch, ignore=skipped, copy_function=shutil.copyfile)
        shutil.copyfile(case.stories, scratch / "stories.jsonl")
        row = asdict(case.who) | {"task": variant.task.label or case.task}
        write_text(scratch / "published.yaml", yaml.safe_dump({"row": row, "seed": seed}, allow_unicode=True))


if __name__ == "__main__":
    try:
        main()
    except HopdepthError as error:
        sys.exit(str(error))
