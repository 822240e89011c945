"""Reading a model or a PEFT adapter from a folder, and refusing one that loads only in part."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from hopdepth.architecture import Model
from hopdepth.engine.chunks import rows_within
from hopdepth.errors import HopdepthError
from hopdepth.selfcheck import check

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def load_folder(
    name: str,
    folder: Path,
    *,
    adapters: Sequence[Path] = (),
    revision: str | None = None,
    random_seed: int | None = None,
    dtype: str = "float32",
    device: str | None = None,
    memory_mb: int | None = None,
    allow_pickle: bool = False,
) -> Model:
    if dtype not in DTYPES:
        raise HopdepthError(f"dtype must be one of {list(DTYPES)}, not {dtype!r}.")
    _require_files(name, folder, "config.json", allow_pickle or random_seed is not None)
    try:
        # An adapter merged in a lower precision would be another model.
        network, missing = _network(folder, torch.float32 if adapters else DTYPES[dtype], random_seed, allow_pickle)
        holders = [folder, *(adapter for adapter in adapters if (adapter / "tokenizer_config.json").exists())]
        tokenizer = AutoTokenizer.from_pretrained(holders[-1], trust_remote_code=False)
    except Exception as error:
        raise HopdepthError(f"Could not load {name} as a causal language model: {error}") from error
    if missing:
        raise HopdepthError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    for adapter in adapters:
        _require_files(name, adapter, "adapter_config.json", allow_pickle)
        network = _merged(name, network, adapter)
    if adapters:
        for weight in network.parameters():  # not `.to`, which would round the rotary frequencies too
            weight.data = weight.data.to(DTYPES[dtype])

    network.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval().requires_grad_(False)
    model = Model(name, network, tokenizer, revision)
    model.chunk_rows = rows_within(model, memory_mb)
    check(model)
    return model


def _network(folder: Path, dtype: torch.dtype, random_seed: int | None, allow_pickle: bool) -> tuple[Any, list[str]]:
    """The network, and the weights that its files lack."""
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    options: dict[str, Any] = {"dtype": dtype, "trust_remote_code": False}
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        options["attn_implementation"] = "eager"  # the default, sdpa, leaves the cap out
    if random_seed is not None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(random_seed)
            return AutoModelForCausalLM.from_config(config, **options), []
    options["use_safetensors"] = None if allow_pickle else True
    network, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True, **options)
    return network, sorted(report["missing_keys"])


def _require_files(name: str, folder: Path, config: str, allow_pickle: bool) -> None:
    if not (folder / config).is_file():
        raise HopdepthError(f"{name} is not a model: {folder} has no {config}.")
    if not allow_pickle and not any(folder.glob("*.safetensors")):
        raise HopdepthError(
            f"{name} has no weights in safetensors format. If it has them as a pickle (.bin) and you trust "
            "its source, set `allow_pickle` to true."
        )


def _merged(name: str, network: Any, adapter: Path) -> Any:
    from peft import PeftModel  # seconds to import

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=".*missing adapter keys.*")
            return PeftModel.from_pretrained(network, str(adapter)).merge_and_unload(safe_merge=True)
    except Exception as error:
        raise HopdepthError(f"Could not merge the adapter {name} into its base model: {error}") from error
