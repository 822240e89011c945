from pathlib import Path
from typing import Any

from job import log, running

from model_job import load

from hopdepth.files import atomic, digest, file_digest, remove_leftovers, write_json
from hopdepth.finetuning.recipe import Recipe
from hopdepth.finetuning.train import finetune, save
from hopdepth.study.checkpoints import CURVE, RECORD, epoch_folder, link_folder, publish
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
        base, revision = as_base(provenance["model"])
        earlier = {epoch: job.partial_folder / epoch_folder(epoch) for epoch in job.settings["keep_epochs"]}

        def keep(epoch: int, network: Any) -> None:
            if epoch in earlier and not earlier[epoch].is_dir():
                with atomic(earlier[epoch]) as scratch:
                    save(network, model, scratch, base=base, base_revision=revision)

        seconds = job.compute["checkpoint_seconds"]
        network, curve = finetune(model, stories, recipe, job.partial_folder, save_seconds=seconds, after_epoch=keep)
        with atomic(kept) as scratch:
            save(network, model, scratch, base=base, base_revision=revision)
            for folder in earlier.values():
                link_folder(folder, scratch / folder.name)
            write_table(scratch / CURVE, curve, provenance)
            weights = digest([file_digest(path) for path in sorted(scratch.glob("*.safetensors"))] + [job.key])
            write_json(scratch / RECORD, {"base": provenance["model"]["identity"], "weights": weights, **provenance})
    publish(kept, Path(job.output[0]))
