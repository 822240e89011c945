"""The cutoff against plain hooks, and the probe against a plain ridge fit."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import combinations

import byhand
import numpy as np
import pytest
import tabled
import torch

from hopdepth.analyses.passes.probe import FOLDS, PENALTY, folds_of, probe
from hopdepth.models import load_model
from hopdepth.stories import Story, generate_stories
from hopdepth.tasks.sets import Stories

SHARED_KEYS = {"head_dim": 8, "global_head_dim": 16, "hidden_size_per_layer_input": 8, "num_kv_shared_layers": 2}
SHARED_KEYS |= {"layer_types": ["sliding_attention", "full_attention"] * 2, "vocab_size_per_layer_input": 4096}
MIXERS = {
    "gpt2": ({}, "transformer.h.{}.attn"),
    "gpt_neox": ({}, "gpt_neox.layers.{}.attention"),
    "llama": ({}, "model.layers.{}.self_attn"),
    "gemma2": ({"head_dim": 8}, "model.layers.{}.self_attn"),
    "bloom": ({}, "transformer.h.{}.self_attention.dense"),  # its attention adds the residual stream itself
    "gemma4_text": (SHARED_KEYS, "model.layers.{}.self_attn"),
    "mamba": ({"state_size": 4, "initializer_range": 0.5}, "backbone.layers.{}.mixer"),
}


def close_calls(model):
    """Stories that choose between the two relations on which this model is the most divided."""
    stories = generate_stories([3, 2], 6, seed=0)
    logits = torch.stack([byhand.final_logits(model, story.prompt) for story in stories])

    def lead(words):
        difference = logits[:, byhand.first_token(model, words[0])] - logits[:, byhand.first_token(model, words[1])]
        return abs(difference.mean()) / difference.std()

    words = min(combinations(stories[0].candidates, 2), key=lead)
    return [replace(story, answer=words[number % 2], candidates=words) for number, story in enumerate(stories)]


def cut_by_hooks(model, stories, path):
    """[story, cut]"""
    words = stories[0].candidates
    parts, seen = [model.network.get_submodule(path.format(block)) for block in range(4)], []

    def hooked(hook, chosen):
        stack = ExitStack()
        for part in chosen:
            stack.enter_context(
                part.register_forward_hook(lambda p, _, out: hook(p, out[0] if type(out) is tuple else out))
            )
        return stack

    def replace_final(part, output):
        output[0, -1] = means[parts.index(part)]

    with hooked(lambda _, output: seen.append(output[0, -1].clone()), parts):
        for story in stories:
            byhand.final_logits(model, story.prompt)
    means, tokens = torch.stack(seen).view(len(stories), 4, -1).mean(0), [byhand.first_token(model, w) for w in words]
    right = []
    for cut in range(5):
        with hooked(replace_final, parts[cut:]):
            right.append([words[byhand.final_logits(model, s.prompt)[tokens].argmax()] == s.answer for s in stories])
    return np.transpose(right)


@pytest.mark.parametrize("kind", MIXERS)
def test_the_cutoff_is_what_plain_hooks_give(tiny_folder, kind):
    options, path = MIXERS[kind]
    model = load_model(tiny_folder(kind, **options))
    model.chunk_rows, stories = 120, close_calls(model)
    expected = cut_by_hooks(model, stories, path)
    assert tabled.table("cutoff", model, stories).right.tolist() == expected.ravel().tolist()
    assert (expected[:, 0] != expected[:, -1]).any(), "the cut must have had something to do"


def test_a_users_hook_is_followed_in_the_cutoff_too(tiny_folder):
    def boost(_, args):
        args[0][:, 3:] *= 2

    model = load_model(tiny_folder("llama"))
    with model.blocks[2].register_forward_pre_hook(boost):
        stories = close_calls(model)
        found = tabled.table("cutoff", model, stories)
        assert found.right.tolist() == cut_by_hooks(model, stories, MIXERS["llama"][1]).ravel().tolist()


@pytest.mark.parametrize("width", [5, 90])  # fewer dimensions than stories, and more
def test_the_probe_is_a_ridge_fit_on_other_clusters_whatever_the_scale(width):
    rng, words = np.random.default_rng(0), ("a", "b", "c")
    labels, clusters = rng.integers(3, size=80), [str(number // 2) for number in range(80)]
    states = rng.normal(size=(80, width)) + 0.8 * np.eye(3, width)[labels]
    stories = [Story(str(number), clusters[number], words[label], 1, words) for number, label in enumerate(labels)]
    folds, expected = folds_of(clusters, seed=0), np.empty(80)
    assert (folds[::2] == folds[1::2]).all() and np.bincount(folds).tolist() == [16] * FOLDS
    for held in (folds == fold for fold in range(FOLDS)):
        inputs = np.column_stack([(states - states[~held].mean(0)) / states[~held].std(0), np.ones(80)])
        rows = np.vstack([inputs[~held], np.sqrt(PENALTY * width) * np.eye(width, width + 1)])
        weights = np.linalg.lstsq(rows, np.vstack([np.eye(3)[labels[~held]], np.zeros((width, 3))]))[0]
        expected[held] = (inputs[held] @ weights).argmax(1) == labels[held]
    layers = torch.tensor(np.stack([states, 1e-4 * states], axis=1))
    assert (
        probe(layers, Stories.of(stories), seed=0).T.tolist() == [expected.tolist()] * 2 and 0.3 < expected.mean() < 1
    )
