"""A loaded model and its parts. Whatever differs between architectures is settled here."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hopdepth.errors import HopdepthError

# GPT-2 and Pythia follow the paper's Appendix A; the others take all of their attention projections.
_LORA_TARGETS = {
    "gpt2": ["c_attn"],
    "gpt_neox": ["query_key_value", "dense"],
    "phi": ["q_proj", "k_proj", "v_proj", "dense"],
    "phi3": ["qkv_proj", "o_proj"],
}
# For feed-forward parts in which a linear layer's output goes to the activation and nowhere else.
FEEDS_ACTIVATION = {
    "GPT2MLP": ("c_fc", "act"),
    "GPTNeoXMLP": ("dense_h_to_4h", "act"),
    "PhiMLP": ("fc1", "activation_fn"),
}
# Past any of these lengths, attention or rotary angles depend on more than a token's place in its prompt.
_WINDOWS = ("sliding_window", "window_size", "attention_chunk_size", "original_max_position_embeddings")


@dataclass
class Model:
    """What `load_model` returns. `network` and `tokenizer` are transformers' own objects."""

    name: str
    network: Any
    tokenizer: Any
    revision: str | None = None
    chunk_rows: int = 2048  # how many tokens the fast engine takes at once
    fast_length: int = 0  # the longest prompt that the fast engine may take; 0 if it declined the model
    declined: str | None = None  # and why

    def __post_init__(self) -> None:
        parts = dict(self.network.base_model.named_modules())
        stacks = [
            name
            for name, part in parts.items()
            if isinstance(part, nn.ModuleList) and len(part) == getattr(self.config, "num_hidden_layers", -1)
        ]
        if not stacks:
            raise HopdepthError(f"{self.name} cannot be analysed: it has no list of transformer blocks.")
        self.blocks: Any = parts[stacks[0]]
        trunk = parts[stacks[0].rpartition(".")[0]]
        norms = [part for part in trunk.children() if "Norm" in type(part).__name__]
        if not norms:
            raise HopdepthError(f"{self.name} cannot be analysed: it has no final norm for the lens to use.")
        self.final_norm: nn.Module = norms[-1]
        self.head: nn.Linear = self.network.get_output_embeddings()

    @property
    def config(self) -> Any:
        return self.network.config.get_text_config()

    @property
    def layers(self) -> int:
        return len(self.blocks)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    @property
    def context(self) -> int:
        return getattr(self.config, "max_position_embeddings", None) or self.tokenizer.model_max_length

    @property
    def plain_attention_length(self) -> int:
        """The longest prompt in which each token attends to all before it, as it would in a shorter one."""
        stated = vars(self.config) | (getattr(self.config, "rope_parameters", None) or {})
        return min([self.context, *(stated[key] for key in _WINDOWS if stated.get(key))])

    @property
    def lora_targets(self) -> list[str]:
        return _LORA_TARGETS.get(self.config.model_type, ["q_proj", "k_proj", "v_proj", "o_proj"])

    @property
    def absent_lora_targets(self) -> list[str]:
        """PEFT passes over a target that matches nothing, so long as another one matches."""
        present = [{name.rpartition(".")[2] for name, _ in block.named_modules()} for block in self.blocks]
        return [target for target in self.lora_targets if not all(target in names for names in present)]

    def logits(self, states: Tensor) -> Tensor:
        """Read raw residual states through the final norm and the head."""
        return self._capped(self.head(self.final_norm(states)))

    def token_logits(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Logits of `tokens[i]` alone for `states[i]`, which spares the rest of the head."""
        logits = torch.einsum("nd,ntd->nt", self.final_norm(states), self.head.weight[tokens])
        return self._capped(logits if self.head.bias is None else logits + self.head.bias[tokens])

    def _capped(self, logits: Tensor) -> Tensor:
        cap = getattr(self.config, "final_logit_softcapping", None)
        return (torch.tanh(logits / cap) * cap if cap else logits).float()

    def require_finite(self, values: Tensor) -> Tensor:
        if not torch.isfinite(values).all():
            raise HopdepthError(
                f"{self.name} gave values that are not finite, in {self.head.weight.dtype}. "
                "Its weights are damaged or its training diverged, or it needs float32."
            )
        return values
