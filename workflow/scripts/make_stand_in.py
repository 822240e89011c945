import zlib
from pathlib import Path

from job import running

import transformers

from hopdepth.loading.manifests import manifest, model_digest
from hopdepth.loading.sources import Source
from hopdepth.loading.tiny import save_tiny_model
from hopdepth.runtime.files import atomic, write_json

with running() as job:
    transformers.logging.disable_progress_bar()
    name, architecture, layers = (job.settings[key] for key in ("name", "architecture", "layers"))
    with atomic(job.output.folder) as scratch:
        save_tiny_model(scratch, architecture, layers=layers, seed=zlib.crc32(name.encode()))
    folder = Path(job.output.folder)
    write_json(job.output.manifest, manifest(name, [Source(folder)], f"stand-in-{model_digest(folder)}"))
