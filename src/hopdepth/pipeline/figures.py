"""The plan of each figure: which results it reads, and how they are labelled."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby

from pydantic import TypeAdapter

from hopdepth.depth.summaries import ConclusionInputs
from hopdepth.depth.verdicts import VerdictInputs, measures_with_verdicts
from hopdepth.io.files import WORKFLOW
from hopdepth.measures.registry import analysis_writing, measures
from hopdepth.pipeline.model_specs import STAND_IN, ModelSpec
from hopdepth.pipeline.naming import StorySet, Variant
from hopdepth.pipeline.plan import Study
from hopdepth.pipeline.settings.files import read_yaml
from hopdepth.plots.spec import Part, Spec
from hopdepth.tasks.registry import OWN, PAPER, pair_kinds, tasks

# The tables in results/depth/, by the rule that writes them.
_VERDICT_TABLES = ("verdicts", "slopes", "depths")
_CONCLUSION_TABLES = ("conclusions", "means", "shares", "windows")
_OF_CANDIDATES = ("p_family", "constrained_correct", "plausibility")  # measures that open answers lack


@dataclass(frozen=True)
class FigureTemplate:
    """A figure as config/figures.yaml lists it, for any study. That file explains the fields."""

    kind: str
    reads: tuple[str, ...]
    title: str
    letter: str = ""
    first_panel: str = ""
    variants: str = ""
    measures: tuple[str, ...] = ()
    terms: tuple[str, ...] = ("hops",)
    meaning: str = ""
    by: str = ""
    hops: float | None = None
    any_hops: bool = False
    pairs: str = "siblings"
    long_stories: bool = False
    during_training: bool = False
    paper_models: tuple[str, ...] = ()
    paper_only: bool = False

    @property
    def main_table(self) -> str:
        return self.reads[0]

    @property
    def on_pairs(self) -> bool:
        analysis = analysis_writing(self.main_table)
        return analysis is not None and analysis.reads == "pairs"

    @property
    def shows_conclusions(self) -> bool:
        return self.main_table in _CONCLUSION_TABLES


def figure_specs(study: Study, sources: Sequence[VerdictInputs]) -> dict[str, Spec]:
    """The figures that this study's models and settings allow, by name."""
    specs = {}
    for name, template in _templates().items():
        if not _applies(study, template):
            continue
        if template.hops and template.hops not in study.sets.pair_hops:
            template = replace(template, hops=max(study.sets.pair_hops))
        if study.own_task and study.own_task.are_open and template.measures:
            template = replace(
                template, measures=tuple(name for name in template.measures if name not in _OF_CANDIDATES)
            )
            if not template.measures:
                continue
        models = _models_shown(study, template)
        parts = _parts(study, template, models, sources)
        if parts:
            specs[name] = _figure_spec(study, name, template, models, parts)
    return {name: specs[name] for name in sorted(specs)}


def audit_files(study: Study) -> list[str]:
    return [f"results/audit/{stories}.parquet" for stories in study.sets.test_sets(finetuned=False, long=True)]


def _templates() -> dict[str, FigureTemplate]:
    """Those of config/figures.yaml, and a forest plot for each measure that gets verdicts, or each group of them."""
    listed = read_yaml(WORKFLOW / "config" / "figures.yaml")
    templates = TypeAdapter(dict[str, FigureTemplate]).validate_python(listed)
    judged = [measure for measure in measures().values() if measure.verdicts]
    for name, group in groupby(judged, lambda measure: measure.figure or measure.name):
        shown = list(group)
        templates[f"depth_{name}"] = FigureTemplate(
            kind="forest",
            reads=("verdicts",),
            title=f"Slope of {shown[0].title} on {{difficulty}}",
            measures=tuple(measure.name for measure in shown),
            meaning=" ".join(measure.meaning for measure in shown),
        )
    return templates


def _applies(study: Study, template: FigureTemplate) -> bool:
    """Whether the study is of the kind that this figure is for, and has the pairs that it shows."""
    if template.kind == "survey" and not study.survey:
        return False
    if study.survey and not template.shows_conclusions:
        return False
    if template.kind == "bridge" and not (study.own_task and study.own_task.bridged):
        return False
    if template.paper_only and study.config.plots.selection != "paper":
        return False
    if template.on_pairs and template.pairs not in study.sets.pair_sets(finetuned=False):
        return False
    return not template.hops or template.hops in study.sets.pair_hops or template.any_hops


def _models_shown(study: Study, template: FigureTemplate) -> list[ModelSpec]:
    models = [spec for key, spec in study.models.items() if not template.on_pairs or key in study.patched]
    panels = template.paper_models  # names of models, or of their families
    if study.config.plots.selection != "paper" or not panels:
        return models
    in_paper = [spec for spec in models if spec.name in panels or spec.family in panels]
    return sorted(in_paper, key=lambda spec: panels.index(spec.name if spec.name in panels else spec.family))


def _parts(
    study: Study, template: FigureTemplate, models: list[ModelSpec], sources: Sequence[VerdictInputs]
) -> list[Part]:
    """The files that a figure reads: a part for each variant, or one for the whole study. Empty if it has no data."""
    if template.variants:
        return [part for model in models for part in _parts_of_model(study, template, model)]
    table = template.main_table
    if table in _VERDICT_TABLES and not any(_has_slopes_for(source, template) for source in sources):
        return []
    if table in _VERDICT_TABLES or table in _CONCLUSION_TABLES:
        paths = [f"results/depth/{table}.parquet"]
    elif table == "audit":
        paths = audit_files(study)
    else:
        paths = [study.sets.test_sets(finetuned=False)[0].path]
    return [Part({table: paths})]


def _has_slopes_for(source: VerdictInputs, template: FigureTemplate) -> bool:
    if template.during_training and source.labels.finished:
        return False
    has_term = any(term in template.terms for term, _ in source.fits)
    measured = [measure.name for table in source.tables for measure in measures_with_verdicts(table)]
    return has_term and any(name in template.measures for name in measured)


def _parts_of_model(study: Study, template: FigureTemplate, model: ModelSpec) -> Iterator[Part]:
    finetuned = template.variants != "pretrained"  # beside its finetunes, a base model reads the same stories
    if template.on_pairs:
        _, pairs = study.sets.pair_sets(finetuned=finetuned)[template.pairs]
        story_sets = [pairs]
    elif study.own_task and template.kind == "bridge":
        story_sets = study.own_task.bridged
    else:
        story_sets = study.sets.test_sets(finetuned=finetuned, long=template.long_stories)
    for variant in _variants_shown(study, template, model):
        files = {}
        for table in template.reads:
            files[table] = [study.plan_result(table, variant, stories) for stories in story_sets]
        yield Part(files, model.family, model.label, variant.regime_label)


def _variants_shown(study: Study, template: FigureTemplate, model: ModelSpec) -> list[Variant]:
    base = Variant(model.key)
    if template.variants == "pretrained":
        return [base]
    finetunes = study.finetunes(model.key, longest_only=template.variants != "every")
    if template.kind == "bridge":
        return [base, *finetunes]
    if not finetunes or template.variants == "finetuned" or template.reads == ("training",):
        return finetunes
    return [base, *finetunes]


def _figure_spec(study: Study, name: str, template: FigureTemplate, models: list[ModelSpec], parts: list[Part]) -> Spec:
    wording = tasks()[OWN].wording if study.survey else study.sets.main.wording
    pair_label = ""
    meaning = template.meaning
    if study.own_task and study.own_task.are_open:
        meaning = meaning.replace(wording.first_choice, "top token")
        wording = replace(wording, first_choice="top token")
    on_papers_pairs = False
    pair_set = study.sets.pair_sets(finetuned=False).get(template.pairs)
    if pair_set:
        kind, pairs = pair_set
        pair_label = "" if study.own_task else kind.label
        if template.on_pairs:
            meaning = kind.replacement
            on_papers_pairs = pairs.task.name == PAPER

    level = wording.level.format(_level_name(study, template.hops or 0))
    title_words = vars(wording) | {"level": level, "pairs": pair_label}
    has_notes = template.variants or template.main_table in _VERDICT_TABLES
    spec = Spec(
        name,
        template.title.format(**title_words).removesuffix(", "),
        kind=template.kind,
        letter=template.letter,
        first_panel=template.first_panel,
        reads=template.reads,
        parts=tuple(parts),
        notes=tuple(_notes(study, template)) if has_notes else (),
        wording=wording,
        stand_ins=any(model.revision == STAND_IN for model in models),
        as_the_paper=on_papers_pairs,
        variants=template.variants,
        measures=template.measures,
        terms=template.terms,
        meaning=meaning,
        by=template.by,
        hops=template.hops,
    )
    return _with_levels(study, spec)


def _level_name(study: Study, level: float) -> str:
    names = study.own_task.level_names if study.own_task else {}
    return names.get(level, f"{level:g}")


def _with_levels(study: Study, spec: Spec) -> Spec:
    """The spec with the difficulties of the user's task, if there is one, and their names."""
    if not study.own_task:
        return spec
    levels = tuple(study.own_task.levels)
    names = tuple(_level_name(study, level) for level in levels)
    one_link = len({pair.link for pair in study.own_task.files.pairs}) == 1
    return replace(spec, levels=levels, level_names=names, one_link=one_link)


def _notes(study: Study, template: FigureTemplate) -> Iterator[str]:
    """Sentences for the caption, on whatever sets this figure apart from the paper's."""
    config = study.config
    is_training_curve = template.main_table == "training"
    if config.compute.dtype != "float32" and not is_training_curve:
        yield f"Computed in {config.compute.dtype}."
    if study.own_task:
        test_count = len(study.own_task.files.test)
        train_count = len(study.own_task.files.train)
        training = f" and {train_count:,} to train on" if train_count and study.finetuning else ""
        yield f"Task: {study.own_task.name}, with {test_count:,} stories to test on{training}."
        return

    shows_finetunes = template.variants != "pretrained" if template.variants else study.finetuning
    task, _ = pair_kinds()[template.pairs]
    if shows_finetunes and not template.variants:
        yield "Finetuned models read anonymised people, and pretrained ones real names."
    elif task.finetuned_prefix and not is_training_curve:
        yield "People are anonymised." if shows_finetunes else "People have real names."
    if config.stories.shuffle:
        yield "The sentences of family and binding stories are shuffled, except in pairs."
    reductions = list(_reduced_sizes(study, template.main_table, shows_finetunes))
    if reductions:
        yield f"Reduced size: {'; '.join(reductions)}."


def _reduced_sizes(study: Study, table: str, shows_finetunes: bool) -> Iterator[str]:
    per_hop = study.config.stories.per_hop
    if table in ("lens", "residual", *_VERDICT_TABLES) and per_hop < 100:
        yield f"{per_hop} stories a hop count (paper: 100)"
    pairs = study.config.pairs
    if table == "patching" and pairs < 30:
        yield f"up to {pairs} pairs a link (paper: 30)"
    finetune = study.config.finetune
    longest = max(finetune.max_hops)
    if shows_finetunes and (finetune.epochs < 20 or finetune.examples < 1000 or longest < 10):
        epochs = "1 epoch" if finetune.epochs == 1 else f"{finetune.epochs} epochs"
        yield (
            f"finetuned for {epochs} on {finetune.examples:,} stories of up to {longest} hops (paper: 20, 1,000 and 10)"
        )


def route_spec(study: Study, cases: Sequence[ConclusionInputs]) -> Spec:
    """The figure of the routes: of the models that are trained from scratch or patched, each on its own task."""
    conclusion_labels = {case.tables["steps"]: asdict(case.who) | {"task": case.label} for case in cases}
    parts = []
    for variant in _variants_with_routes(study):
        pairs = _pairs_for_route(study, variant)
        if not pairs:
            continue
        files = {table: [study.plan_result(table, variant, pairs)] for table in ("routes", "route_edges")}
        steps_path = study.plan_result("steps", variant, replace(pairs, split="test"))
        labels = conclusion_labels.get(steps_path, {})
        if labels:
            files["story_depths"] = ["results/depth/story_depths.parquet"]
        regime = variant.regime_label
        if variant.seed:
            regime += f", seed {variant.seed}"
        parts.append(Part(files, "", study.model_spec(variant.model).label, regime, labels))
    spec = Spec(
        "route",
        "The edges that carry a change",
        kind="route",
        parts=tuple(parts),
        wording=study.sets.main.wording,
        stand_ins=study.config.stand_ins,
    )
    return _with_levels(study, spec)


def _variants_with_routes(study: Study) -> list[Variant]:
    patched = []
    for model in study.patched:
        patched += [Variant(model), *study.finetunes(model, longest_only=True)]
    with_curriculum = [
        variant
        for model in study.patched
        for variant in study.every_finetune(model)
        if variant not in patched and variant.task and variant.task.has_curriculum
    ]
    return [*study.from_scratch, *patched, *with_curriculum]


def _pairs_for_route(study: Study, variant: Variant) -> StorySet | None:
    """The first set of pairs of a task that the variant is tested on."""
    if variant.task and variant.task.has_curriculum:
        candidates = [StorySet(variant.task, variant.task.pair_kinds[-1].split)]
    else:
        candidates = [pairs for _, pairs in study.sets.pair_sets(finetuned=variant.finetuned).values()]
    return next((pairs for pairs in candidates if pairs.task in study.sets.tested_on(variant)), None)
