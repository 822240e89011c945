import runpy
import sys
from dataclasses import asdict
from pathlib import Path

from snakemake.exceptions import WorkflowError

runpy.run_path(f"{workflow.basedir}/workflow/scripts/bootstrap.py")

from hopdepth.catalogue import catalogue
from hopdepth.errors import HopdepthError
from hopdepth.study import locks, naming, summaries
from hopdepth.study import resources as sizing
from hopdepth.study.fingerprints import code_digest
from hopdepth.study.naming import Variant
from hopdepth.study.plan import Study
from hopdepth.study.settings import read_overrides
from hopdepth.study.work import Work

try:
    read_overrides(
        map(Path, workflow.configfiles)
    )  # for what Snakemake's own reading lets through
    STUDY = Study(config)
    if workflow.is_main_process:
        locks.announce_run()
        if {"--forceall", "-F"}.isdisjoint(sys.argv):
            locks.require_records()
except HopdepthError as error:
    raise WorkflowError(str(error)) from None
config = STUDY.config
FIGURES = summaries.figure_specs(STUDY)


wildcard_constraints:
    model=naming.MODEL,
    variant=naming.VARIANT,
    stories=naming.STORY_SET,
    figure=r"\w+",


def variant_files(wildcards):
    variant = Variant.parse(wildcards.variant)
    files = {"manifest": f"results/models/{variant.model}.json"}
    if variant.finetuned:
        files["finetune"] = f"results/finetunes/{variant}"
    return files


def training_stories(wildcards):
    return f"results/stories/{Variant.parse(wildcards.variant).training_set}.jsonl"


def on_cluster():
    return workflow.non_local_exec or workflow.remote_exec


def work_of(rule, wildcards):
    return Work(rule, Variant.parse(wildcards.variant), wildcards.get("stories", ""))


def threads_for(rule):
    def threads(wildcards):
        if on_cluster():
            return config["cluster"]["threads"]
        cores = workflow.resource_settings.cores or 1
        return sizing.local_threads(STUDY, work_of(rule, wildcards), cores)

    return threads


def resources_for(rule):
    def resource(name):
        return lambda wildcards, attempt: sizing.request(
            STUDY, work_of(rule, wildcards), attempt
        )[name]

    # A partition is named only for GPUs, so that a profile's default holds otherwise.
    gpus = config["cluster"]["gpus"]
    names = ["mem_mb", "runtime"]
    names += ["gpu", "gpu_model"] if gpus else []
    names += ["slurm_partition"] if any("partition" in gpu for gpu in gpus) else []
    return {name: resource(name) for name in names}


def light_memory(wildcards, attempt):
    return 3000 * attempt


def light_runtime(wildcards, attempt):
    return 15 * attempt
