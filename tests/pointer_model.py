"""A Llama with weights set by hand, which follows one assignment of a binding story in each block.

Each assignment is one token, holding its two sides. The question's token holds a pointer. A block's only head
looks for the assignment whose left side is the pointer, and moves the pointer to its right side.
"""

import string

import torch
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

VALUES = ["red", "green", "blue"]
SYMBOLS = [*VALUES, *string.ascii_lowercase]
N = len(SYMBOLS)
LEFT, RIGHT, POINTER = (slice(start, start + N) for start in (0, N, 2 * N))


@torch.no_grad()
def save_pointer_model(folder, layers):
    one_hot, states = dict(zip(SYMBOLS, torch.eye(N), strict=True)), {}
    any_value = sum(one_hot[value] for value in VALUES)
    for name in string.ascii_lowercase:
        # As "red = red" and so on, the question's own token holds a pointer that has arrived.
        states[f"So {name} ="] = torch.cat([any_value, any_value, one_hot[name]])
        for other in SYMBOLS:
            states[f"{name} = {other}."] = torch.cat([one_hot[name], one_hot[other], torch.zeros(N)])
    words = ["?", "It", "is", "a", *VALUES]
    tokenizer = Tokenizer(models.WordLevel({token: i for i, token in enumerate([*words, *states])}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"So \w =|\w = \w+\.|\w+"), "removed", invert=True)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="?").save_pretrained(folder)

    network = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=tokenizer.get_vocab_size(),
            hidden_size=3 * N,
            intermediate_size=1,
            num_hidden_layers=layers,
            num_attention_heads=1,
            head_dim=128,
            rms_norm_eps=1e6,  # with weights of 1000, the norms do nothing
            rope_parameters={"rope_type": "default", "rope_theta": 1e30},  # all but the first dimensions stand still
        )
    )
    for weight in network.parameters():
        weight.fill_(1000.0 if weight.ndim == 1 else 0.0)
    generator, eye, still = torch.Generator().manual_seed(0), torch.eye(N), slice(32, 32 + N)
    network.model.embed_tokens.weight[:] = torch.cat(
        [torch.rand(len(words), 3 * N, generator=generator), torch.stack(list(states.values()))]
    )
    for block in network.model.layers:
        attention = block.self_attn
        attention.q_proj.weight[still, POINTER] = 300 * eye
        attention.k_proj.weight[still, LEFT] = eye
        attention.v_proj.weight[:N, RIGHT], attention.v_proj.weight[:N, LEFT] = eye, -eye
        attention.o_proj.weight[POINTER, :N] = eye
    # Until the pointer is at a value, the head guesses.
    guesses = torch.randn(len(VALUES), N, generator=generator)
    network.lm_head.weight[len(words) - len(VALUES) : len(words), POINTER] = guesses + 20 * eye[: len(VALUES)]
    network.save_pretrained(folder)
