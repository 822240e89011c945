import logging
import re
import runpy
import sys
from dataclasses import asdict
from pathlib import Path

from pydantic_core import to_jsonable_python as plain
from snakemake.exceptions import WorkflowError
from snakemake.settings.enums import RerunTrigger

runpy.run_path(f"{workflow.basedir}/workflow/scripts/bootstrap.py")

from hopdepth.analyses.registry import analyses, jobs, measure_settings, module_of
from hopdepth.errors import HopdepthError
from hopdepth.finetuning import store
from hopdepth.finetuning.recipe import TRAINING_VERSION
from hopdepth.loading import manifests
from hopdepth.loading.catalogue import catalogue
from hopdepth.report.closing import closing_words
from hopdepth.report.terms import glossary
from hopdepth.runtime import ledger, locks, slurm
from hopdepth.runtime.fingerprints import code_digest
from hopdepth.settings.files import BASE, merged, read_overrides, tidied
from hopdepth.study import naming, targets
from hopdepth.study import resources as sizing
from hopdepth.study.figures import audit_files
from hopdepth.study.naming import StorySet, Variant, Work
from hopdepth.study.outputs import Outputs, files_of
from hopdepth.study.plan import Study
from hopdepth.study.sets import GeneratedSets
from hopdepth.tasks import registry
from hopdepth.tasks.records import records_digest

# How users' files were read is said once, and not again by each job on a cluster.
NOTES = logging.StreamHandler()
NOTES.setFormatter(logging.Formatter("hopdepth: %(message)s"))
logging.getLogger("hopdepth").addHandler(NOTES)
logging.getLogger("hopdepth").setLevel("INFO" if workflow.is_main_process else "ERROR")
logging.getLogger("hopdepth").propagate = False
logging.raiseExceptions = (
    False  # a log on a full disk would bury the message that says so
)

try:
    # Snakemake's own reading takes `010` for 8, and lets a repeated key through.
    files = [BASE, *map(Path, workflow.config_settings.configfiles)]
    given = tidied(dict(workflow.config_settings.config))
    STUDY = Study(merged(read_overrides(files), given), files)
    OUTPUTS = Outputs(STUDY)
    FIGURES = OUTPUTS.figures | OUTPUTS.on_request
    if workflow.is_main_process:
        targets.require_known(STUDY, FIGURES, sys.argv[1:])
        for sentence in sizing.without_gpu(STUDY, OUTPUTS.jobs):
            logging.getLogger("hopdepth").warning(sentence)
        locks.announce_run()
        store.safeguard()
        for key in STUDY.models:
            manifests.hold_commits(key)
        if {"--forceall", "-F"}.isdisjoint(sys.argv):
            locks.require_records()
except HopdepthError as error:
    raise WorkflowError(str(error)) from None
GENERATED = GeneratedSets(STUDY.config)
MEASURE_CODE = [*map(module_of, analyses()), *registry.modules()]
config = {
    "config": STUDY.config.model_dump(),
    "finetuning": STUDY.finetuning,
    "own_task": STUDY.own
    and [records_digest(STUDY.own.files.records(one.split)) for one in STUDY.own.all],
    "training_code": code_digest("run_finetune", "models"),
}


wildcard_constraints:
    model=naming.MODEL,
    variant=naming.VARIANT,
    stories=naming.STORY_SET,
    figure=r"\w+",


def base_files(wildcards):
    model = Variant.parse(wildcards.variant).model
    return {"manifest": f"results/models/{model}.json"}


def own_records(wildcards):
    """As read, so that saving the file in another way, or editing another split, reruns nothing."""
    try:
        keys, records = STUDY.own_records(wildcards.split)
    except HopdepthError as error:
        raise WorkflowError(str(error)) from None
    return {"content": records_digest(records)} | (
        {"keys": plain(keys)} if keys else {}
    )


def any_of(names):
    return "(" + "|".join(filter(None, names)) + ")"


def task_of(wildcards):
    return StorySet.parse(wildcards.stories).task


def task_code(script):
    return lambda wildcards: code_digest(
        script, "tables", type(task_of(wildcards)).__module__
    )


def generation(wildcards):
    return plain(GENERATED.generation(StorySet.parse(wildcards.stories)))


def as_generated(wildcards):
    stories = StorySet.parse(wildcards.stories)
    return StorySet(stories.task, stories.split).path


def variant_files(wildcards):
    variant = Variant.parse(wildcards.variant)
    files = base_files(wildcards)
    if variant.finetuned:
        files["finetune"] = f"results/finetunes/{variant.finished}"
    return files


def training_stories(wildcards):
    return Variant.parse(wildcards.variant).training_set.path


def route_files(wildcards):
    if "route" not in FIGURES:
        raise WorkflowError(
            "The target `route` needs pairs: a `counterfactual` column in task.file, "
            "or a model in patching.models and a kind in patching.kinds."
        )
    return expand(rules.figure.output, figure="route")


def on_cluster():
    return workflow.non_local_exec or workflow.remote_exec


def work_of(kind, wildcards):
    stories = wildcards.get("stories")
    return Work(
        kind, Variant.parse(wildcards.variant), stories and StorySet.parse(stories)
    )


def threads_for(kind):
    def threads(wildcards):
        if on_cluster():
            return STUDY.config.cluster.threads
        cores = workflow.resource_settings.cores or 1
        return sizing.local_threads(STUDY, work_of(kind, wildcards), cores)

    return threads


GPU_KEYS = {"partition": "slurm_partition", "constraint": "constraint", "qos": "qos"}


def resources_for(kind):
    def resource(name):
        def value(wildcards, attempt):
            lacked = sizing.shortages(kind, wildcards, attempt)
            asked = sizing.request(STUDY, work := work_of(kind, wildcards), lacked)
            if workflow.non_local_exec:
                usual = {"slurm_partition": default_resource("slurm_partition")}
                asked = slurm.trimmed(usual | asked, sizing.needed_mb(STUDY, work))
            # None would take the place of the profile's default.
            return asked.get(name, default_resource(name))

        return value

    names = ["mem_mb", "runtime"]
    names += ["gpu", "gpu_model", "gres", "nodes"] if STUDY.config.cluster.gpus else []
    for key, name in GPU_KEYS.items():
        names += [name] * any(getattr(gpu, key) for gpu in STUDY.config.cluster.gpus)
    return {name: resource(name) for name in names}


def default_resource(name):
    default = (workflow.resource_settings.default_resources or {}).get(name)
    return default and str(default.raw).strip("\"'")


def prepare_cluster():
    if "slurm" not in type(workflow.executor_settings).__module__:
        return
    slurm.resubmit_when_preempted()
    for job in workflow.dag.needrun_jobs():
        asked = dict(job.resources.items())
        if not job.is_local and (why := slurm.refusal(asked, job.threads)):
            name = " ".join([job.rule.name, *job.wildcards])
            raise WorkflowError(f"The job {name} can never start. It asks for {why}.")


def doubt_about(step, wildcards, outputs):
    settings, code = (
        value(wildcards) if callable(value) else value
        for value in (step.params.settings, step.params.code)
    )
    if step.name != "finetune":
        counted = RerunTrigger.PARAMS in workflow.rerun_triggers
        return ledger.doubt(outputs, [settings, code] if counted else None)
    # It may have come from the cache, and says itself what it is.
    files = base_files(wildcards)["manifest"], training_stories(wildcards)
    return store.doubt(Path(outputs[0]), *files, store.Order(**settings))


def remake_doubtful_outputs():
    """Give each rule an input function that names no file, but forces its job if need be."""
    seen = set()

    def check(step, wildcards):
        outputs = step.expand_output(dict(wildcards.items()))[0]
        if (paths := tuple(map(str, outputs))) not in seen:
            seen.add(paths)
            if reason := doubt_about(step, wildcards, paths):
                # Snakemake also asks a rule that it then passes over, whose first outputs are another's.
                workflow.dag.forcefiles.add(outputs[-1])
                if Path(paths[-1]).exists():
                    logging.getLogger("hopdepth").info("Out of date: %s.", reason)
        return []

    for step in workflow.rules if workflow.is_main_process else ():
        if step.output:
            step.set_input(lambda wildcards, step=step: check(step, wildcards))


def light_memory(wildcards, attempt):
    return 3000 * attempt


def light_runtime(wildcards, attempt):
    return 15 * attempt
