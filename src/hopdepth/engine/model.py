"""A loaded model and its parts. Whatever differs between architectures is settled here."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from torch import Tensor, nn

from hopdepth.engine.foreign import is_altered, is_spread
from hopdepth.engine.readout import find_readout
from hopdepth.engine.structure import Unfit, attention_parts, find_blocks, lora_layers, mixer_outputs, mlp_output, trace
from hopdepth.errors import HopdepthError
from hopdepth.prompts.prompting import Prompting
from hopdepth.prompts.tokens import stated_context
from hopdepth.runtime.text import require_text

# For feed-forward parts in which a linear layer's output goes to the activation and nowhere else.
FEEDS_ACTIVATION = {
    "GPT2MLP": ("c_fc", "act"),
    "GPTNeoXMLP": ("dense_h_to_4h", "act"),
    "PhiMLP": ("fc1", "activation_fn"),
}
# Past any of these lengths, attention or rotary angles depend on more than a token's place in its prompt.
_WINDOWS = ("sliding_window", "window_size", "attention_chunk_size", "original_max_position_embeddings")
_USUAL_CONTEXT = 2048
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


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
    prompting: Prompting = field(default_factory=Prompting)

    def __post_init__(self) -> None:
        try:
            with _evaluating(self.network):
                seen = trace(self.network)
        except Exception as error:  # An unknown architecture can fail in any way.
            raise HopdepthError(f"{self.name} cannot be analysed: its own forward pass fails: {error!r}") from error
        self.require_finite(seen.logits)
        try:
            self.blocks: Any = find_blocks(self.network, seen)
            with _evaluating(self.network):
                self.readout = find_readout(self.network, self.blocks, seen)
        except Unfit as reason:
            raise HopdepthError(f"{self.name} cannot be analysed: {reason}.") from None
        self.head: Any = self.readout.head.module
        self.mixers: list[list[Any]] = [mixer_outputs(block, seen) for block in self.blocks]
        self.mlps: list[Any] = [mlp_output(block, seen) for block in self.blocks]
        self.width: int = seen.width_of(self.blocks[0])
        self._returns_tuples = self.blocks[0] in seen.tuples
        layers = set(lora_layers(self.blocks, seen))
        paths = [path for path, part in self.network.named_modules() if part in layers]
        # The paper's Appendix A leaves out GPT-2's output projection.
        self.lora_targets = [path for path in paths if self.config.model_type != "gpt2" or path.endswith("c_attn")]

    def __repr__(self) -> str:
        return f"Model({self.name!r}, layers={self.layers})"

    def prompted(
        self, *, chat: bool = False, prefix: str = "", answer_space: bool | None = None, whole_answers: bool = False
    ) -> "Model":
        """The same network, to which every analysis puts its stories in this way."""
        twin = copy.copy(self)
        twin.prompting = Prompting(chat, require_text(prefix), answer_space, whole_answers)
        return twin

    @property
    def config(self) -> Any:
        return self.network.config.get_text_config()

    @property
    def layers(self) -> int:
        return len(self.blocks)

    @property
    def device(self) -> torch.device:
        weight = self.head.weight
        return torch.device("cpu") if weight.is_meta else weight.device  # one that is offloaded

    @property
    def vocabulary(self) -> int:
        return len(self.network.get_input_embeddings().weight)

    @property
    def limit(self) -> int | None:
        """The most tokens that the model takes, if it says."""
        return stated_context(self.config, self.tokenizer)

    @property
    def context(self) -> int:
        return self.limit or _USUAL_CONTEXT

    @property
    def plain_attention_length(self) -> int:
        """The longest prompt in which each token attends to all before it, as it would in a shorter one."""
        stated = vars(self.config) | (getattr(self.config, "rope_parameters", None) or {})
        return min([self.context, *(stated[key] for key in _WINDOWS if stated.get(key))])

    @property
    def readout_rows(self) -> float:
        """Reading a state out takes three tensors as wide as the vocabulary, worth this many rows of a block."""
        return self.head.weight.shape[0] / self.head.weight.shape[1] / 8

    @property
    def heads(self) -> int:
        return self.config.num_attention_heads

    def has_attention(self, block: int) -> bool:
        return bool(attention_parts(self.blocks[block]))

    def as_block_output(self, states: Tensor) -> Any:
        return (states, None) if self._returns_tuples else states

    def packs(self, length: int) -> bool:
        """Whether the fast engine may take prompts of this length."""
        return length <= self.fast_length and not is_altered(self.network)

    def logits(self, states: Tensor) -> Tensor:
        """Read raw residual states through the final norm and the head."""
        return self.readout(states).to(self.device)

    def token_logits(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Logits of `tokens[i]` alone for `states[i]`, which spares the rest of the head."""
        if type(self.head) is not nn.Linear or is_altered(self.head) or is_spread(self.network):
            return self.logits(states).gather(1, tokens)
        logits = torch.einsum("nd,ntd->nt", self.readout.features(states), self.head.weight[tokens])
        return self.readout.finished(logits if self.head.bias is None else logits + self.head.bias[tokens])

    def require_finite(self, values: Tensor) -> Tensor:
        if not torch.isfinite(values).all():
            raise HopdepthError(
                f"{self.name} gave values that are not finite, in {self.network.dtype}. "
                "Its weights are damaged or its training diverged, or it needs float32."
            )
        return values

    def agree(self, found: Tensor, expected: Tensor, *, exact: bool = False) -> bool:
        """Whether two ways to compute the same vectors differ by no more than rounding."""
        tolerance = 1e-3 if exact or self.head.weight.dtype == torch.float32 else 5e-2
        error = (found.float() - expected.float()).norm(dim=-1)
        return bool((error <= tolerance * expected.float().norm(dim=-1)).all())


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[None]:
    training = [part for part in network.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True


def analysing(function: Callable[Concatenate[Model, Arguments], Result]) -> Callable[..., Result]:
    """Runs it without gradients or dropout, and leaves the network in the mode that it was in."""

    @wraps(function)
    def guarded(model: Model, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if not isinstance(model, Model):
            raise HopdepthError(f"model must be what `load_model` or `wrap_model` gives, not {type(model).__name__}.")
        with torch.no_grad(), _evaluating(model.network):
            return function(model, *args, **kwargs)

    return guarded
