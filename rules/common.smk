import runpy
from dataclasses import asdict

from snakemake.exceptions import WorkflowError

runpy.run_path(f"{workflow.basedir}/workflow/scripts/bootstrap.py")

from hopdepth.catalogue import catalogue
from hopdepth.errors import HopdepthError
from hopdepth.study import naming, summaries
from hopdepth.study.fingerprints import code_digest
from hopdepth.study.naming import Variant
from hopdepth.study.plan import Study

try:
    STUDY = Study(config)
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


def model_threads(wildcards):
    return max(1, workflow.cores // 2)
