"""A `Model` from a network that is in memory already."""

from numbers import Real
from typing import Any

from torch import nn
from transformers import PreTrainedModel

from hopdepth.engine.model import Model
from hopdepth.engine.selfcheck import check
from hopdepth.errors import HopdepthError
from hopdepth.loading.tokenizer import with_declared_bos


def wrap_model(network: Any, tokenizer: Any, *, name: str | None = None, memory_mb: int | None = None) -> Model:
    """Check a transformers or PEFT causal language model, for analysis as it is. Nothing is copied or merged.

    Its weights, device, dtype, hooks and training mode are the same after an analysis as before.
    """
    if memory_mb is not None and not (isinstance(memory_mb, Real) and 0 < memory_mb < float("inf")):
        raise HopdepthError(f"memory_mb must be a number above 0, not {memory_mb!r}.")
    network = _undressed(network)
    for config in getattr(network, "peft_config", {}).values():
        if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
            raise HopdepthError(
                "This adapter adds a learnt prompt, or acts on some tokens alone. Adapters that change weights, "
                "such as LoRA, can be analysed."
            )
    wrapper = None
    if isinstance(network, nn.Module) and not isinstance(network, PreTrainedModel) and hasattr(network, "peft_config"):
        # The network inside keeps the adapter's layers.
        wrapper, network = network, next(part for part in network.modules() if isinstance(part, PreTrainedModel))
    if not (isinstance(network, nn.Module) and hasattr(network, "get_output_embeddings")):
        raise HopdepthError(f"network must be a transformers causal language model, not {type(network).__name__}.")
    if not hasattr(tokenizer, "convert_ids_to_tokens"):
        raise HopdepthError(f"tokenizer must be a transformers tokenizer, not {type(tokenizer).__name__}.")
    name = name or getattr(network, "name_or_path", "") or type(network).__name__
    return Model(name, network, with_declared_bos(tokenizer), check, wrapper, memory_mb)


def _undressed(network: Any) -> Any:
    """Without what only compiles it or deals its batches out."""
    while isinstance(network, nn.Module):
        parallel = isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel)
        if (inner := network._modules.get("module" if parallel else "_orig_mod")) is None:
            break
        network = inner
    return network
