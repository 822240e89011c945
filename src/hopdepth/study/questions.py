"""The plan of the verdicts: which variant is measured on which stories, and where its results lie."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hopdepth.study.naming import Variant, result_path
from hopdepth.study.plan import Study

Source = dict[str, Any]
_PAIR_LABELS = {"siblings": "sibling pairs", "mixed": "mixed pairs", "binding": "binding pairs"}


def depth_sources(study: Study) -> list[Source]:
    sources: list[Source] = []
    for model in study.models:
        for variant in [Variant(model), *study.every_finetune(model)]:
            sources += [_on_stories(study, variant, control) for control in study.task.controls(variant)]
            sources += _on_pairs(study, variant)
            sources += _during_training(study, variant)
    return sources


def _labels(study: Study, variant: Variant, control: str) -> dict[str, Any]:
    return {
        "model": study.subject(variant.model).label,
        "regime": variant.regime_label,
        "control": control,
        "seed": variant.seed if variant.finetuned else None,
        "epoch": variant.epoch if variant.finetuned else None,
        "finished": not variant.out_of,
    }


def _on_stories(study: Study, variant: Variant, control: str, *, skipping: bool = True) -> Source:
    stories = study.task.control_set(control, beside_finetunes=variant.finetuned)
    reader = variant if variant.epoch else Variant(variant.model)  # before its first epoch, a finetune is its base
    files = {"stories": f"results/stories/{stories}.jsonl", "lens": result_path("lens", reader, stories)}
    if control == "entailed":
        files["audit"] = f"results/audit/{study.task.control_set(control, beside_finetunes=False)}.parquet"
    if skipping and study.config["depth"]["skipping"]:
        files["skipping"] = result_path("skipping", reader, stories)
    return {"labels": _labels(study, variant, control), "files": files}


def _on_pairs(study: Study, variant: Variant) -> Iterator[Source]:
    if variant.model not in study.patched or variant.max_hops not in (None, study.task.longest_trained):
        return
    for kind, label in _PAIR_LABELS.items():
        pairs = study.task.pair_set(kind, beside_finetunes=variant.finetuned)
        control = "own" if study.own_task else "binding" if kind == "binding" else "paper"
        if pairs and control in study.task.controls(variant):
            files = _on_stories(study, variant, control, skipping=False)["files"]  # for the accuracy
            files |= {"pairs": f"results/pairs/{pairs}.jsonl", "patching": result_path("patching", variant, pairs)}
            yield {
                "labels": _labels(study, variant, "own pairs" if study.own_task else label),
                "files": files,
                "directions": ["original", "counterfactual"] if variant.finetuned else ["original"],
            }


def _during_training(study: Study, variant: Variant) -> Iterator[Source]:
    if variant.finetuned and study.earlier_epochs:
        control = "paper" if variant.style == "clutrr" else variant.style
        for epoch in [0, *study.earlier_epochs]:
            yield _on_stories(study, replace(variant, epoch=epoch, out_of=variant.epoch), control, skipping=False)


def observation_plans(study: Study) -> list[dict[str, Any]]:
    """For each model, the results that the paper's own figures show. None, if the task is another."""
    return [] if study.own_task else [_observed(study, model) for model in study.models]


def _observed(study: Study, key: str) -> dict[str, Any]:
    model, task = study.subject(key), study.task
    lowest_seed = min((variant.seed for variant in study.every_finetune(key)), default=None)
    finetunes = [
        variant for variant in study.finetunes(key, longest_only=True, seed=lowest_seed) if variant.style == "clutrr"
    ]
    sets = task.test_sets(beside_finetunes=bool(finetunes), long=bool(finetunes))
    plan: dict[str, Any] = {
        "model": model.label,
        "manifest": f"results/models/{key}.json",
        "max_hops": task.longest_trained,
        "stories": [f"results/stories/{name}.jsonl" for name in sets],
    }
    for variant in [Variant(key), *finetunes]:
        sets = task.test_sets(beside_finetunes=variant.finetuned, long=variant.finetuned)
        files = {name: result_path("lens", variant, one) for name, one in zip(("lens", "long"), sets, strict=False)}
        if key in study.patched and (pairs := task.pair_set("siblings", beside_finetunes=variant.finetuned)):
            files["patching"], plan["pairs"] = result_path("patching", variant, pairs), f"results/pairs/{pairs}.jsonl"
        if finetunes and key in study.scored:  # The text is read only to compare finetunes with their base.
            files["text"] = f"results/perplexity/{variant}.parquet"
        plan[variant.regime] = {"regime": variant.regime_label, **files}
    return plan


def files_named(plan: Any) -> list[str]:
    """Every path in a plan, at any depth."""
    if isinstance(plan, dict | list):
        parts = (
            [part for key, part in plan.items() if key not in ("labels", "model")] if isinstance(plan, dict) else plan
        )
        return sorted({path for part in parts for path in files_named(part)})
    return [plan] if isinstance(plan, str) and plan.startswith("results/") else []
