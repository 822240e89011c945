"""Where a model's files come from: the Hub or a folder, and for an adapter, its base model's too."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hopdepth.errors import HopdepthError
from hopdepth.loading.catalogue import find_entry, hub_reference
from hopdepth.loading.hub import download_model

_MOST_ADAPTERS = 8


@dataclass(frozen=True)
class Source:
    folder: Path
    hub_id: str | None = None
    commit: str | None = None
    random_seed: int | None = None  # if set, only the configuration and the tokenizer are used


def twin_of(name: str) -> tuple[str, int | None]:
    """`random:NAME` and `random-SEED:NAME` are NAME with fresh random weights. Gives NAME, and the seed."""
    twin = re.fullmatch(r"random(?:-([0-9]{1,9}))?:(.+)", name)
    return (twin[2], int(twin[1] or 0)) if twin else (name, None)


def local_folder(name: str) -> Path | None:
    # A folder that happens to be called "gpt2" must not stand in for GPT-2; "./gpt2" names the folder.
    folder = Path(name).expanduser()
    return folder if name and not find_entry(name) and folder.is_dir() else None


def locate(name: str, *, allow_pickle: bool = False, commits: Mapping[str, str] | None = None) -> list[Source]:
    """The full weights, then any adapters on top of them. Downloads what is not cached.

    `commits` holds a Hub id at the commit that its branch stood for earlier.
    """
    sources: list[Source] = []
    wanted: str | None = name
    while wanted is not None:
        if len(sources) > _MOST_ADAPTERS:
            raise HopdepthError(f"The adapter {name} is its own base model. Correct its adapter_config.json.")
        wanted, seed = twin_of(wanted)
        if folder := local_folder(wanted):
            sources.insert(0, Source(folder, random_seed=seed))
        else:
            try:
                hub_id, revision = hub_reference(wanted)
                revision = (commits or {}).get(hub_id, revision)
                folder = download_model(hub_id, revision, allow_pickle=allow_pickle, weights=seed is None)
            except HopdepthError as error:
                if not sources:
                    raise
                raise HopdepthError(
                    f"{sources[0].folder / 'adapter_config.json'} names '{wanted}' in `base_model_name_or_path`, "
                    "and there is no such folder. If the base model has moved, correct that entry."
                    + (f" Taken as a Hub id: {error}" if error.__cause__ else "")
                ) from error
            sources.insert(0, Source(folder, hub_id, folder.name, seed))
        if (wanted := base_of(folder)) and seed is not None:
            raise HopdepthError(f"{name} is an adapter, which has no random twin. Use random:{wanted}.")
        require_files(name, folder, allow_pickle=allow_pickle, weights=seed is None)
    return sources


def require_files(name: str, folder: Path, *, allow_pickle: bool, weights: bool = True) -> None:
    if not any((folder / config).is_file() for config in ("config.json", "adapter_config.json")):
        raise HopdepthError(f"{name} is not a model: {folder} has no config.json.")
    if not weights or any(folder.glob("*.safetensors")):
        return
    if not allow_pickle:
        raise HopdepthError(
            f"{name} has no weights in safetensors format. If it has them as a pickle (.bin) and you trust "
            "its source, set `allow_pickle` to true (`compute.allow_pickle` in a config)."
        )
    if not any(folder.glob("*.bin")):
        raise HopdepthError(f"{name} has no weights: {folder} has no .safetensors or .bin file.")


def base_of(folder: Path) -> str | None:
    """The name of an adapter's base model; None if the folder holds no adapter."""
    path = folder / "adapter_config.json"
    if not path.is_file():
        return None
    try:
        config = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise HopdepthError(f"{path} is not JSON: {error}") from error
    if not (isinstance(config, dict) and isinstance(base := config.get("base_model_name_or_path"), str) and base):
        raise HopdepthError(f"{path} does not name its base model in `base_model_name_or_path`.")
    on_hub = not local_folder(twin_of(base)[0])
    return f"{base}@{config['revision']}" if config.get("revision") and on_hub else base
