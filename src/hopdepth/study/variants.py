"""Loading a model variant from what earlier jobs left under results/."""

from pathlib import Path
from typing import Any

from hopdepth.engine.model import Model
from hopdepth.errors import HopdepthError
from hopdepth.finetuning.store import RECORD, epoch_folder, has_base
from hopdepth.loading.manifests import folders, require_unchanged
from hopdepth.loading.weights import load_folder
from hopdepth.runtime.files import read_json


def load_variant(manifest: Path, finetune: Path | None, epoch: int | None = None, **options: Any) -> Model:
    """`epoch` is one before the finetune's last."""
    record = read_json(manifest)
    require_unchanged(record)
    weights, *adapters = folders(record)
    seed = record["random_seed"]
    if finetune:
        if not has_base(read_json(finetune / RECORD), record):
            raise HopdepthError(
                f"{finetune} was trained from another revision of {record['name']}. If it came from the "
                "between-workflow cache, name the model with its revision (NAME@COMMIT) or run without --cache."
            )
        if epoch is not None and not (finetune := finetune / epoch_folder(epoch)).is_dir():
            raise HopdepthError(f"Epoch {epoch} was not kept. List it in finetune.analyse_epochs.")
        if (finetune / "adapter_config.json").exists():
            adapters.append(finetune)
        else:
            weights, adapters, seed = finetune, [], None
    return load_folder(
        record["name"], weights, adapters=adapters, revision=record["revision"], random_seed=seed, **options
    )
