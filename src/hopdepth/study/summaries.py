"""The plan of each figure and table: which results it reads, and how they are labelled."""

import re
from collections.abc import Iterator
from typing import Any

from hopdepth.runtime.locations import WORKFLOW
from hopdepth.settings.files import read_yaml
from hopdepth.study import questions
from hopdepth.study.naming import Variant, result_path
from hopdepth.study.plan import Study
from hopdepth.study.subjects import STAND_IN, Subject

Spec = dict[str, Any]
_OWN_WORDING = {
    ", sibling stories": "",
    "the family relations": "the candidate answers",
    "hop count": "difficulty",
    r"(\d+) hops": r"difficulty \1",
}
_PAIR_TABLES = ("patching", "flips", "patching_grid", "lens_grid", "attention")
_DEPTH_TABLES = ("verdicts", "slopes", "depths")


def figure_specs(study: Study) -> dict[str, Spec]:
    """The figures of config/figures.yaml that this study's models and settings allow."""
    listed = read_yaml(WORKFLOW / "config" / "figures.yaml")
    specs = {name: _figure(study, name, entry) for name, entry in listed.items()}
    return {name: spec for name, spec in sorted(specs.items()) if spec}


def _figure(study: Study, name: str, entry: dict[str, Any]) -> Spec | None:
    task, as_paper = study.task, study.config["plots"]["selection"] == "paper"
    on_pairs = entry["reads"][0] in _PAIR_TABLES
    if entry.get("paper_only") and not as_paper:
        return None
    if on_pairs and not task.pair_set(entry.get("pairs", "siblings"), beside_finetunes=False):
        return None
    spec = {key: value for key, value in entry.items() if key not in ("paper_models", "paper_only", "any_hops")}
    if "hops" in entry and entry["hops"] not in task.pair_hops:
        if not entry.get("any_hops"):
            return None
        spec["hops"] = max(task.pair_hops)

    wanted = entry.get("paper_models") if as_paper else None
    models = [
        model
        for key, model in study.models.items()
        if (not wanted or model.name in wanted or model.family in wanted) and (not on_pairs or key in study.patched)
    ]
    if entry["reads"][0] in _DEPTH_TABLES:
        if not _has(study, entry.get("needs")):
            return None
        files = {table: [f"results/depth/{table}.parquet"] for table in entry["reads"]}
        spec |= {"panels": [{"files": files}], "notes": list(_notes(study, entry, models))}
    elif "variants" not in entry:
        (table,) = entry["reads"]
        paths = audit_files(study) if table == "audit" else [f"results/stories/{_test_set(study)}.jsonl"]
        spec |= {"panels": [{"files": {table: paths}}], "notes": []}
    elif panels := [panel for model in models for panel in _panels(study, model, entry)]:
        spec |= {"panels": panels, "notes": list(_notes(study, entry, models))}
    else:
        return None
    title = entry["title"].format(hops=spec.get("hops"))
    if study.own_task:
        spec["levels"] = study.own_task.levels
        for family_words, own_words in _OWN_WORDING.items():
            title = re.sub(family_words, own_words, title)
    return spec | {"name": name, "title": title}


def _has(study: Study, need: str | None) -> bool:
    sources = questions.depth_sources(study)
    if need == "family":
        return not study.own_task
    if need == "epochs":
        return not all(source["labels"]["finished"] for source in sources)
    return not need or any(need in source["files"] for source in sources)


def _panels(study: Study, model: Subject, entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    which, task = entry["variants"], study.task
    variants, beside = [Variant(model.key)], which != "pretrained"
    if beside:
        finetunes = study.finetunes(model.key, longest_only=which != "every")
        with_base = finetunes and which != "finetuned" and entry["reads"] != ["training"]
        variants = [*variants, *finetunes] if with_base else finetunes
    sets = task.test_sets(beside_finetunes=beside, long=entry.get("long_stories", False))
    if entry["reads"][0] in _PAIR_TABLES:
        sets = [str(task.pair_set(entry.get("pairs", "siblings"), beside_finetunes=beside))]
    for variant in variants:
        files = {table: [result_path(table, variant, stories) for stories in sets] for table in entry["reads"]}
        yield {"model": model.label, "family": model.family, "regime": variant.regime_label, "files": files}


def _test_set(study: Study, variant: Variant | None = None) -> str:
    return study.task.test_sets(beside_finetunes=bool(variant and variant.finetuned))[0]


def audit_files(study: Study) -> list[str]:
    return [f"results/audit/{name}.parquet" for name in study.task.test_sets(beside_finetunes=False, long=True)]


def _notes(study: Study, entry: dict[str, Any], models: list[Subject]) -> Iterator[str]:
    """Whatever sets this figure apart from the paper's, for its caption."""
    stories, finetune, patching = (study.config[key] for key in ("stories", "finetune", "patching"))
    reads, on_depth = entry["reads"][0], "variants" not in entry
    finetuned = bool(study.finetuned and finetune["regimes"]) if on_depth else entry["variants"] != "pretrained"
    if any(model.revision == STAND_IN for model in models):
        yield "RANDOM STAND-IN MODELS: this shows a layout, and no result."
    if study.config["compute"]["dtype"] != "float32" and reads != "training":
        yield f"Computed in {study.config['compute']['dtype']}."
    if own := study.own_task:
        test, train = len(own.files.test), len(own.files.train)
        yield f"Task: {own.name}, with {test:,} stories to test on and {train:,} to train on."
        return
    if on_depth and finetuned:
        yield "Finetuned models read anonymised people, and pretrained ones real names."
    elif reads != "training" and entry.get("pairs") != "binding":
        yield "People are anonymised." if finetuned else "People have real names."
    if stories["shuffle"]:
        yield "Sentences are shuffled, except in pairs."
    reduced = []
    if reads in ("lens", "residual", *_DEPTH_TABLES) and stories["per_hop"] < 100:
        reduced.append(f"{stories['per_hop']} stories a hop count (paper: 100)")
    if reads == "patching" and patching["pairs"] < 30:
        reduced.append(f"up to {patching['pairs']} pairs a link (paper: 30)")
    longest = max(finetune["max_hops"])
    if finetuned and (finetune["epochs"] < 20 or finetune["examples"] < 1000 or longest < 10):
        epochs = "1 epoch" if finetune["epochs"] == 1 else f"{finetune['epochs']} epochs"
        reduced.append(
            f"finetuned for {epochs} on {finetune['examples']:,} stories of up to {longest} hops "
            "(paper: 20, 1,000 and 10)"
        )
    if reduced:
        yield f"Reduced size: {'; '.join(reduced)}."


def files_read(spec: Spec) -> list[str]:
    return [path for panel in spec["panels"] for paths in panel["files"].values() for path in paths]


def table2_rows(study: Study) -> list[dict[str, Any]]:
    """Pretrained models read real names, as in the paper; finetuned ones have only seen anonymised people."""
    return [
        {
            **_about(study, variant),
            "story_set": _test_set(study, variant),
            "lens": result_path("lens", variant, _test_set(study, variant)),
            "text": f"results/perplexity/{variant}.parquet" if key in study.scored else None,
        }
        for key in study.models
        if key in study.scored or study.finetunes(key)
        for variant in [Variant(key), *study.finetunes(key)]
    ]


def table2_files(study: Study) -> list[str]:
    return [row[key] for row in table2_rows(study) for key in ("lens", "text") if row[key]]


def all_results(study: Study) -> list[str]:
    """Every result that took a model to make."""
    drawn = {path for spec in figure_specs(study).values() if "variants" in spec for path in files_read(spec)}
    asked = questions.files_named([questions.depth_sources(study), questions.observation_plans(study)])
    return sorted(drawn | set(table2_files(study)) | {path for path in asked if "+" in path})


def _about(study: Study, variant: Variant) -> dict[str, Any]:
    model = study.subject(variant.model)
    return {
        "model": model.name,
        "revision": model.revision,
        "regime": variant.regime,
        "max_hops": variant.max_hops,
        "training_set": variant.training_set,
    }
