"""Reference computations that use transformers alone, and none of the code under test."""

import numpy as np
import torch

from hopdepth.tasks.family.pairs import generate_pairs
from hopdepth.tasks.family.relations import FAMILY_ANSWERS
from hopdepth.tasks.registry import tasks
from hopdepth.tasks.task import training_counts

# Blocks and final norm, by name.
_LLAMA = ("model.layers", "model.norm")
PARTS = {
    "gpt2": ("transformer.h", "transformer.ln_f"),
    "gpt_neox": ("gpt_neox.layers", "gpt_neox.final_layer_norm"),
    "phi": ("model.layers", "model.final_layernorm"),
    "phi3": _LLAMA,
    "qwen2": _LLAMA,
    "llama": _LLAMA,
}
ARCHITECTURES = list(PARTS)


def training_stories(max_hops, examples, *, seed):
    return tasks()["clutrr"].generate(training_counts(max_hops, examples), seed=seed, split="train")


def ids(model, text):
    return model.tokenizer(text, return_tensors="pt").input_ids.to(model.device)


def first_token(model, word):
    return model.tokenizer(" " + word, add_special_tokens=False).input_ids[0]


@torch.no_grad()
def final_logits(model, text):
    return model.network(ids(model, text)).logits[0, -1]


@torch.no_grad()
def raw_states(model, text):
    """[layer, position, width]"""
    _, norm = PARTS.get(model.network.config.model_type, _LLAMA)
    last = []
    with model.network.get_submodule(norm).register_forward_pre_hook(lambda _, args: last.append(args[0])):
        hidden = model.network(ids(model, text), output_hidden_states=True).hidden_states
    return torch.cat([*hidden[:-1], last[0]])


@torch.no_grad()
def lens_probabilities(model, text):
    """[layer, vocabulary]. The last layer is the model's own output."""
    norm = model.network.get_submodule(PARTS.get(model.network.config.model_type, _LLAMA)[1])
    early = model.network.get_output_embeddings()(norm(raw_states(model, text)[:-1, -1]))
    if cap := getattr(model.network.config, "final_logit_softcapping", None):
        early = cap * torch.tanh(early / cap)
    return torch.cat([early, final_logits(model, text)[None]]).double().softmax(-1).cpu().numpy()


def assert_lens_is_right(model, stories, table, tolerance):
    family = [first_token(model, word) for word in FAMILY_ANSWERS]
    for story in stories:
        rows, p = table[table.story_id == story.id], lens_probabilities(model, story.prompt)
        answer = first_token(model, story.answer)
        assert rows.layer.tolist() == list(range(model.network.config.num_hidden_layers + 1))
        assert set(rows.hops) == {story.hops}
        np.testing.assert_allclose(rows.p_family, p[:, family].sum(1), atol=tolerance)
        np.testing.assert_allclose(rows.p_answer, p[:, answer], atol=tolerance)
        np.testing.assert_allclose(rows.answer_loss, -np.log(p[:, answer]), atol=10 * tolerance)
        np.testing.assert_allclose(rows.entropy, -(p * np.log(p + 1e-300)).sum(1), atol=10 * tolerance)
        assert rows.correct.tolist() == (p.argmax(1) == answer).tolist()
        assert rows.constrained_correct.tolist() == [family[i] == answer for i in p[:, family].argmax(1)]
        assert rows.top_token.tolist() == [model.tokenizer.decode([token]) for token in p.argmax(1)]


def patched_difference(model, source, target, layer, position):
    state = raw_states(model, source)[layer, position]
    o, c = (final_logits(model, prompt).argmax() for prompt in (source, target))

    def overwrite(_, args):
        args[0][0, position] = state

    blocks = model.network.get_submodule(PARTS.get(model.network.config.model_type, _LLAMA)[0])
    with blocks[layer].register_forward_pre_hook(overwrite):
        logits = final_logits(model, target)
    return float(logits[o] - logits[c])


def flips(model, pair):
    return final_logits(model, pair.original).argmax() != final_logits(model, pair.counterfactual).argmax()


def flipping_pair(model, hops=2):
    """Source, target and the replaced position."""
    for pair in generate_pairs("siblings", [hops], 200, seed=1):
        first, second = ids(model, pair.original)[0], ids(model, pair.counterfactual)[0]
        if len(first) == len(second) and flips(model, pair):
            return pair.original, pair.counterfactual, int((first != second).nonzero())
    raise AssertionError("no pair flips")
