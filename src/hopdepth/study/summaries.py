"""The plan of each figure and table: which results it reads, and how they are labelled."""

from collections.abc import Iterator
from typing import Any

from hopdepth.locations import WORKFLOW
from hopdepth.study.naming import Variant, story_set
from hopdepth.study.plan import Study
from hopdepth.study.settings import read_yaml
from hopdepth.study.subjects import STAND_IN, Subject

Spec = dict[str, Any]
_PAIR_TABLES = ("patching", "flips", "patching_grid", "lens_grid", "attention")


def figure_specs(study: Study) -> dict[str, Spec]:
    """The figures of config/figures.yaml that this study's models and settings allow."""
    listed = read_yaml(WORKFLOW / "config" / "figures.yaml")
    specs = {name: _figure(study, name, entry) for name, entry in listed.items()}
    return {name: spec for name, spec in sorted(specs.items()) if spec}


def _figure(study: Study, name: str, entry: dict[str, Any]) -> Spec | None:
    patching = study.config["patching"]
    as_paper = study.config["plots"]["selection"] == "paper"
    on_pairs = entry["reads"][0] in _PAIR_TABLES
    if entry.get("paper_only") and not as_paper:
        return None
    if on_pairs and entry.get("pairs", "siblings") not in patching["kinds"]:
        return None
    spec = {key: value for key, value in entry.items() if key not in ("paper_models", "paper_only", "any_hops")}
    if "hops" in entry and entry["hops"] not in patching["hops"]:
        if not entry.get("any_hops"):
            return None
        spec["hops"] = max(patching["hops"])

    wanted = entry.get("paper_models") if as_paper else None
    models = [
        model
        for key, model in study.models.items()
        if (not wanted or model.name in wanted or model.family in wanted) and (not on_pairs or key in study.patched)
    ]
    if entry["reads"] == ["generator"]:
        spec |= {"panels": [], "notes": [], "seed": study.config["seed"]}
    elif panels := [panel for model in models for panel in _panels(study, model, entry)]:
        spec |= {"panels": panels, "notes": list(_notes(study, entry, models))}
    else:
        return None
    return spec | {"name": name, "title": entry["title"].format(hops=spec.get("hops"))}


def _panels(study: Study, model: Subject, entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    which = entry["variants"]
    if which == "pretrained":
        variants, naming = [Variant(model.key)], "named"
    else:
        variants, naming = study.finetunes(model.key, longest_only=which != "every"), "anonymous"
        if variants and which != "finetuned" and entry["reads"] != ["training"]:
            variants.insert(0, Variant(model.key))
    splits = ["test", "long"] if entry.get("long_stories") and study.long_hops else ["test"]
    for variant in variants:
        files = {}
        for table in entry["reads"]:
            sets = [entry.get("pairs", "siblings")] if table in _PAIR_TABLES else splits
            files[table] = [result_path(table, variant, story_set(naming, split)) for split in sets]
        yield {"model": model.label, "family": model.family, "regime": variant.regime_label, "files": files}


def result_path(table: str, variant: Variant, stories: str) -> str:
    return f"results/{table}/{variant}/{stories}.parquet" if table != "training" else f"results/finetunes/{variant}"


def _notes(study: Study, entry: dict[str, Any], models: list[Subject]) -> Iterator[str]:
    """Whatever sets this figure apart from the paper's, for its caption."""
    stories, finetune, patching = (study.config[key] for key in ("stories", "finetune", "patching"))
    reads, finetuned = entry["reads"][0], entry["variants"] != "pretrained"
    if any(model.revision == STAND_IN for model in models):
        yield "RANDOM STAND-IN MODELS: this shows a layout, and no result."
    if reads != "training":
        yield "People are anonymised." if finetuned else "People have real names."
    reduced = []
    if reads in ("lens", "residual") and stories["per_hop"] < 100:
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
    if study.config["compute"]["dtype"] != "float32" and reads != "training":
        yield f"Computed in {study.config['compute']['dtype']}."


def files_read(spec: Spec) -> list[str]:
    return [path for panel in spec["panels"] for paths in panel["files"].values() for path in paths]


def table2_rows(study: Study) -> list[dict[str, Any]]:
    """Pretrained models read real names, as in the paper; finetuned ones have only seen anonymised people."""
    return [
        {
            **_about(study, variant),
            "naming": (naming := "anonymous" if variant.finetuned else "named"),
            "lens": result_path("lens", variant, story_set(naming, "test")),
            "text": f"results/perplexity/{variant}.parquet" if key in study.scored else None,
        }
        for key in study.models
        if key in study.scored or study.finetunes(key)
        for variant in [Variant(key), *study.finetunes(key)]
    ]


def table2_files(study: Study) -> list[str]:
    return [row[key] for row in table2_rows(study) for key in ("lens", "text") if row[key]]


def all_results(study: Study) -> list[str]:
    drawn = {path for spec in figure_specs(study).values() for path in files_read(spec)}
    return sorted(drawn | set(table2_files(study)))


def _about(study: Study, variant: Variant) -> dict[str, Any]:
    model = study.subject(variant.model)
    return {
        "model": model.name,
        "revision": model.revision,
        "regime": variant.regime,
        "max_hops": variant.max_hops,
    }
