"""What the scripts that load a model have in common."""

from collections.abc import Sequence
from pathlib import Path

from job import Job, log

import pandas as pd
import torch
import transformers

from hopdepth.engine.model import Model
from hopdepth.study.naming import Variant
from hopdepth.study.variants import load_variant
from hopdepth.tables import write_table

transformers.logging.disable_progress_bar()


def load(job: Job) -> Model:
    finetune, variant = job.input.get("finetune"), Variant.parse(job.wildcards.variant)
    model = load_variant(
        Path(job.input.manifest),
        Path(finetune) if finetune else None,
        variant.epoch if variant.out_of else None,
        dtype=job.settings.get("dtype", "float32"),
        memory_mb=job.compute["memory_mb"],
        allow_pickle=job.compute["allow_pickle"],
    )
    gpu = model.device.type == "cuda"
    log.info("Loaded on %s", torch.cuda.get_device_name() if gpu else f"{torch.get_num_threads()} CPU thread(s)")
    return model


def write(job: Job, tables: Sequence[pd.DataFrame]) -> None:
    provenance = job.provenance
    for path, table in zip(job.output, tables, strict=True):
        write_table(path, table, provenance)
