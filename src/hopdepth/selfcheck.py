"""What a model must show, against its own forward pass, before any of its numbers are believed."""

import logging

import numpy as np
import torch
from torch import Tensor

from hopdepth.architecture import Model
from hopdepth.engine.kernels import fast_kernels
from hopdepth.engine.pack import add_patches, pack_prompts
from hopdepth.engine.packed import PackedPass, Unsupported
from hopdepth.engine.plain import states_and_logits
from hopdepth.errors import HopdepthError
from hopdepth.tokens import Tokens, encode_texts

log = logging.getLogger(__name__)
_PROBE = "Anna is Tom's sister. Anna has a son called Carl. Therefore, Carl is Tom's"


@torch.no_grad()
def check(model: Model) -> None:
    """Refuse a model whose lens is wrong, and set how long a prompt the fast engine may take."""
    tokens = encode_texts(model, [_PROBE])[0][: min(model.context, 24)]
    if len(tokens) < 4 or max(tokens) >= model.network.get_input_embeddings().weight.shape[0]:
        raise HopdepthError(f"{model.name} has no tokenizer, or one that does not fit its weights.")
    states, logits = states_and_logits(model, tokens)
    model.require_finite(logits)
    if len(states) != model.layers + 1 or not _close(model, model.logits(states[-1]), logits):
        raise HopdepthError(
            f"{model.name} cannot be analysed: its final norm and head, applied to the last block's output, "
            "do not give its logits, so the logit lens would be wrong."
        )
    cut = len(tokens) // 2
    if not _close(model, states_and_logits(model, tokens[:cut])[1], logits[:cut]):
        raise HopdepthError(f"{model.name} cannot be analysed: later tokens change earlier ones' predictions.")

    try:
        _prove_fast_engine(model, tokens[: model.plain_attention_length])
    except Exception as error:  # An unknown architecture can fail in any way, and the answer is the same.
        model.declined = str(error) if isinstance(error, Unsupported) else f"it fails with {error!r}"
        log.warning("The fast engine declines %s (%s); plain passes and nnsight take over.", model.name, model.declined)
    else:
        model.fast_length = model.plain_attention_length


def _prove_fast_engine(model: Model, source: Tokens) -> None:
    position, layer = len(source) // 2, model.layers // 2
    other = next(token for token in source if token != source[position])
    target = [*source[:position], other, *source[position + 1 :]]
    prompts = [source, target, source[::-1][1:]]
    plain = [states_and_logits(model, tokens)[0] for tokens in prompts]
    expected = [states[-1, -1] for states in plain]
    pack = pack_prompts(prompts)

    if layer:

        def patch(_: object, args: tuple[Tensor, ...]) -> None:
            args[0][0, position] = plain[0][layer, position]

        with model.blocks[layer].register_forward_pre_hook(patch):
            expected.append(states_and_logits(model, target)[0][-1, -1])
        pack = add_patches(pack, *np.array([[0], [1], [layer], [position]]))

    with fast_kernels(model.network):
        found = PackedPass(model, pack).final_states()
    if not _close(model, found, torch.stack(expected)):
        raise Unsupported("its results differ from a plain forward pass")


def _close(model: Model, found: Tensor, expected: Tensor) -> bool:
    tolerance = 1e-3 if model.head.weight.dtype == torch.float32 else 5e-2
    error = (found.float() - expected.float()).norm(dim=-1) / expected.float().norm(dim=-1)
    return bool((error <= tolerance).all())
