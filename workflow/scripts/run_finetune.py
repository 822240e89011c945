from pathlib import Path

from job import log, running
from model_job import load

from hopdepth.files import atomic, digest, file_digest, remove_leftovers, write_json
from hopdepth.finetuning.recipe import Recipe
from hopdepth.finetuning.train import finetune, save
from hopdepth.study.checkpoints import CURVE, RECORD, publish
from hopdepth.study.manifests import as_base
from hopdepth.tables import write_table
from hopdepth.tasks import load_stories

with running() as job:
    kept = Path("results/checkpoints", job.wildcards.variant, job.key)
    if kept.is_dir():
        log.info("Already trained: %s", kept)
    else:
        remove_leftovers(kept)
        model, provenance = load(job), job.provenance
        stories, recipe = load_stories(job.input.stories), Recipe(**job.settings["recipe"])
        seconds = job.compute["checkpoint_seconds"]
        network, curve = finetune(model, stories, recipe, job.partial_folder, save_seconds=seconds)
        base, revision = as_base(provenance["model"])
        with atomic(kept) as scratch:
            save(network, model, scratch, base=base, base_revision=revision)
            write_table(scratch / CURVE, curve, provenance)
            weights = digest([file_digest(path) for path in sorted(scratch.glob("*.safetensors"))] + [job.key])
            write_json(scratch / RECORD, {"base": provenance["model"]["identity"], "weights": weights, **provenance})
    publish(kept, Path(job.output[0]))
