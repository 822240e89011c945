"""Loading a model by name."""

import json
from collections.abc import Sequence
from pathlib import Path

from hopdepth.architecture import Model
from hopdepth.catalogue import find_entry, hub_reference
from hopdepth.errors import HopdepthError
from hopdepth.files import PathLike
from hopdepth.hub import download_model
from hopdepth.tasks import FAMILY_ANSWERS
from hopdepth.tokens import answer_tokens
from hopdepth.weights import load_folder

__all__ = ["Model", "load_model"]


def load_model(
    name: PathLike,
    *,
    answers: Sequence[str] = FAMILY_ANSWERS,
    dtype: str = "float32",
    device: str | None = None,
    memory_mb: int | None = None,
    allow_pickle: bool = False,
) -> Model:
    """Load and check a catalogue name, a Hub id (either may end in `@revision`), a folder or a PEFT adapter.

    The `answers` must begin with different tokens. `device` is CUDA where present. `memory_mb` is the budget
    for activations.
    """
    folder, revision = _locate(str(name), allow_pickle)
    adapter = None
    if (folder / "adapter_config.json").is_file():
        adapter = folder
        folder, revision = _locate(_base_of(adapter), allow_pickle)
    model = load_folder(
        str(name),
        folder,
        adapter=adapter,
        revision=revision,
        dtype=dtype,
        device=device,
        memory_mb=memory_mb,
        allow_pickle=allow_pickle,
    )
    answer_tokens(model, answers)
    return model


def _locate(name: str, allow_pickle: bool) -> tuple[Path, str | None]:
    # A folder that happens to be called "gpt2" must not stand in for GPT-2; "./gpt2" names the folder.
    if not find_entry(name) and Path(name).expanduser().is_dir():
        return Path(name).expanduser(), None
    folder = download_model(*hub_reference(name), allow_pickle=allow_pickle)
    return folder, folder.name


def _base_of(adapter: Path) -> str:
    config = json.loads((adapter / "adapter_config.json").read_text(encoding="utf-8"))
    if not (base := config.get("base_model_name_or_path")):
        raise HopdepthError(f"{adapter}/adapter_config.json does not name its base model.")
    if base.startswith("..") and (adapter / base).is_dir():
        return str(adapter / base)
    return f"{base}@{config['revision']}" if config.get("revision") and not Path(base).is_dir() else base
