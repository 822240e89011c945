"""Merging a PEFT adapter into its base model, with proof that this changed nothing."""

import copy
import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from hopdepth.errors import HopdepthError

_PROBE_TOKENS = 16


def stored_shapes(name: str, adapter: Path) -> dict[str, torch.Size]:
    from peft import load_peft_weights  # seconds to import

    try:
        return {key: weight.shape for key, weight in load_peft_weights(str(adapter), device="cpu").items()}
    except (SafetensorError, OSError, RuntimeError, ValueError) as error:
        raise HopdepthError(f"The weights of the adapter {name}, in {adapter}, cannot be read: {error}") from error


@torch.no_grad()
def merged(name: str, network: Any, adapter: Path, shapes: dict[str, torch.Size]) -> Any:
    from peft import PeftConfig, PeftModel

    try:
        config = PeftConfig.from_pretrained(str(adapter))
        if config.is_prompt_learning or config.is_adaption_prompt:
            raise HopdepthError(
                f"{name} is a {config.peft_type.value} adapter. It adds a learnt prompt to every input, and so "
                "has no weights to merge. Adapters that change weights, such as LoRA, can be analysed."
            )
        _resize(network, shapes)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*tie_word_embeddings.*")  # `_untie` sees to it
            adapted = PeftModel.from_pretrained(network, str(adapter), strict_adapter_check="ignore").eval()
            # Only `load_adapter` says which weights found no place.
            report = adapted.load_adapter(str(adapter), "default", strict_adapter_check="ignore")
            _require_all_used(name, report, shapes)
            probe = _probe(network)
            unmerged = adapted(input_ids=probe, use_cache=False).logits
            _untie(network)
            network = adapted.merge_and_unload(safe_merge=True).eval()
            change = (network(input_ids=probe, use_cache=False).logits - unmerged).norm(dim=-1) / unmerged.norm(dim=-1)
    except HopdepthError:
        raise
    except Exception as error:
        raise HopdepthError(f"Could not merge the adapter {name} into its base model: {error}") from error
    if not change.max() <= 1e-3:
        raise HopdepthError(
            f"Merging the adapter {name} into its base model changes its logits, by {change.max():.1%}. What "
            "would be analysed is not the model that was trained."
        )
    return network


def _require_all_used(name: str, report: Any, shapes: dict[str, torch.Size]) -> None:
    if missing := report.missing_keys:
        raise HopdepthError(f"The adapter {name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    # After a resize PEFT stores the modules that it trains in full under a second name too.
    if unused := [key for key in report.unexpected_keys if not _is_second_name(key, shapes)]:
        raise HopdepthError(
            f"The adapter {name} has {len(unused)} weights that would not be used, such as {unused[0]}. Check "
            "`target_modules` and the base model in its adapter_config.json."
        )


def _is_second_name(key: str, shapes: dict[str, torch.Size]) -> bool:
    return ".modules_to_save." in key and key.replace(".modules_to_save.", ".") in shapes


def _resize(network: Any, shapes: dict[str, torch.Size]) -> None:
    """An adapter that was trained with added tokens stores whole embeddings, of the new size."""
    ends = (network.get_input_embeddings(), network.get_output_embeddings())
    paths = [f"base_model.model.{path}" for path, part in network.named_modules() if part in ends]
    keys = [path + ending for path in paths for ending in (".weight", ".base_layer.weight")]
    rows = next((shapes[key][0] for key in keys if key in shapes), None)
    if rows and rows != len(ends[0].weight):
        with torch.random.fork_rng(devices=[]):
            network.resize_token_embeddings(rows, mean_resizing=False)
        # New rows are random, so each matrix must come from the adapter, or be tied to one that does.
        stored = [any(key in shapes for key in keys if key.startswith(f"{path}.")) for path in paths]
        if not all(stored) and ends[0].weight is not network.get_output_embeddings().weight:
            raise ValueError(f"it has {rows} tokens, but stores only one of the embedding and the head.")


def _probe(network: Any) -> Tensor:
    """The last tokens are the likeliest to have been added."""
    weight = network.get_input_embeddings().weight
    return torch.linspace(len(weight) - 1, 4, _PROBE_TOKENS, device=weight.device).long()[None]


def _untie(network: Any) -> None:
    """Merged into a matrix that the embedding and the head share, an update to one would change both."""
    embedding, head = network.get_input_embeddings(), network.get_output_embeddings()
    if not any(type(end).__module__.startswith("peft.") for end in (embedding, head)):
        return
    shared = set(embedding.parameters())
    for layer in head.modules():
        if isinstance(layer, nn.Linear) and layer.weight in shared:
            layer.weight = copy.deepcopy(layer.weight)
    for config in (network.config, network.config.get_text_config()):
        config.tie_word_embeddings = False
