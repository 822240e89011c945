"""The network that is analysed is the one that the user would call, and a site is what its name says."""

import copy

import byhand
import numpy as np
import pytest
import torch
from peft import LoraConfig, XLoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

from hopdepth.depth import story_depths
from hopdepth.errors import HopdepthError
from hopdepth.lens import logit_lens
from hopdepth.models import load_model, wrap_model
from hopdepth.patching import patch, patch_heads
from hopdepth.stories import Story, generate_stories

PAIR, ANSWERS = ("Amy is a son, so", "Paul is a son, so"), ("son", "aunt")
STORY = Story("s", PAIR[0], "son", 1)
GEMMA = {"head_dim": 8, "global_head_dim": 16, "hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 4096}
GEMMA["layer_types"] = ["sliding_attention", "full_attention"] * 2


@pytest.fixture
def parts(tiny_folder):
    folder = tiny_folder("llama")
    return AutoModelForCausalLM.from_pretrained(folder, use_cache=False), AutoTokenizer.from_pretrained(folder)


def assert_analyses(model, network):
    with torch.no_grad():
        logits = network(input_ids=byhand.ids(model, STORY.prompt)).logits[0, -1].float()
    expected = -float(logits.log_softmax(-1)[byhand.first_token(model, "son")])
    assert logit_lens(model, [STORY]).answer_loss.iloc[-1] == pytest.approx(expected, abs=1e-4)


def patched(model, site):
    return patch(model, *PAIR, site=site, answers=ANSWERS).logit_diff


def test_a_model_follows_its_network_through_adapters_a_merge_and_a_removed_block(parts):
    network, tokenizer = parts
    model = wrap_model(network, tokenizer)
    adapted = get_peft_model(network, LoraConfig(target_modules="all-linear", init_lora_weights=False))
    outer, expected = wrap_model(adapted, tokenizer), patched(wrap_model(adapted, tokenizer), "attention")
    np.testing.assert_allclose(patched(model, "attention"), expected, atol=1e-4)
    adapted.merge_and_unload()
    np.testing.assert_allclose(patched(outer, "attention"), expected, atol=1e-3)
    assert np.ptp(expected) > 0.1
    del network.model.layers[2]
    assert_analyses(model, network)
    assert model.layers == wrap_model(network, tokenizer).layers == 3


def test_a_wrapper_that_changes_the_logits_is_refused(parts, tmp_path):
    network, tokenizer = parts
    for name in "01":
        get_peft_model(copy.deepcopy(network), LoraConfig(init_lora_weights=False)).save_pretrained(tmp_path / name)
    config = XLoraConfig(task_type="CAUSAL_LM", hidden_size=32, adapters={one: str(tmp_path / one) for one in "01"})
    with pytest.raises(HopdepthError, match="mixture of adapters"):
        wrap_model(get_peft_model(network, config), tokenizer)


def test_compiling_and_mixed_precision_are_looked_through(parts, tmp_path):
    network, tokenizer = parts
    assert_analyses(wrap_model(torch.compile(network, backend="eager"), tokenizer), network)
    options = TrainingArguments(tmp_path, max_steps=1, use_cpu=True, bf16=True, report_to=[], save_strategy="no")
    Trainer(network, options, train_dataset=[{"input_ids": [5, 6, 7], "labels": [5, 6, 7]}]).train()
    forward, model = network.forward, wrap_model(network, tokenizer)
    assert_analyses(model, network._original_forward)
    with torch.autocast("cpu"):
        inside = logit_lens(model, [STORY])
    assert model.fast_length and network.forward is forward and inside.equals(logit_lens(model, [STORY]))


@pytest.mark.parametrize("made_inside", [False, True])
def test_inference_mode(tiny_folder, made_inside):
    folder = tiny_folder("mixtral", num_local_experts=4)
    with torch.inference_mode(made_inside):
        network = AutoModelForCausalLM.from_config(AutoModelForCausalLM.from_pretrained(folder).config).eval()
    with torch.inference_mode():
        assert_analyses(model := wrap_model(network, AutoTokenizer.from_pretrained(folder)), network)
        assert len(patched(model, "mlp")) and len(story_depths(model, generate_stories([2, 3], 2, seed=0)))


@pytest.mark.parametrize(
    ("kind", "options", "names"),
    [
        ("gemma4_text", GEMMA, ["mlp"]),  # a further projection follows its MLP
        ("granitemoeshared", {"shared_intermediate_size": 16}, ["block_sparse_moe", "shared_mlp"]),
    ],
)
def test_the_site_mlp_is_all_of_the_mlp_and_nothing_else(tiny_folder, kind, options, names):
    model, kept = load_model(tiny_folder(kind, **options)), {}

    def carry(part, _, output):
        rows = (output[0] if isinstance(output, tuple) else output).view(-1, 32)
        rows[-1] = kept.setdefault(part, rows[-1].clone())

    found = patched(model, "mlp").iloc[-1]
    for name in names:
        model.blocks[-1].get_submodule(name).register_forward_hook(carry)
    son, aunt = [byhand.final_logits(model, text) for text in PAIR][1][[byhand.first_token(model, w) for w in ANSWERS]]
    assert found == pytest.approx(float(son - aunt), abs=1e-4)


def test_attention_that_calls_no_projection_and_adds_the_stream_itself(tiny_folder):
    usual, exact = (load_model(tiny_folder("bloom", slow_but_exact=slow, pretraining_tp=2)) for slow in (False, True))
    for block in (*usual.blocks, *exact.blocks):  # which the exact way leaves out
        block.self_attention.dense.bias.zero_()
        block.mlp.dense_4h_to_h.bias.zero_()
    for site in ("attention", "mlp"):
        np.testing.assert_allclose(patched(exact, site), patched(usual, site), atol=1e-4)
    with pytest.raises(HopdepthError, match=r"no site 'head'.*called as a module"):
        patch_heads(exact, *PAIR, answers=ANSWERS)


def test_each_block_has_its_own_number_of_heads(tiny_folder):
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
    model = load_model(tiny_folder("laguna", head_dim=8, num_attention_heads_per_layer=[4, 6, 6, 4], **experts))
    assert patch_heads(model, *PAIR, answers=ANSWERS).groupby("layer").size().tolist() == [4, 6, 6, 4]


@pytest.mark.parametrize(
    ("kind", "analysis", "message"),
    [
        ("diffllama", lambda model: patch_heads(model, *PAIR, answers=ANSWERS), "not its heads' outputs"),
        ("rwkv", lambda model: patched(model, "attention"), "other tokens reach a token"),
    ],
)
def test_a_site_that_is_not_what_it_is_called_is_refused(tiny_folder, kind, analysis, message):
    with pytest.raises(HopdepthError, match=message):
        analysis(load_model(tiny_folder(kind)))


def test_an_mlp_inside_a_norm_is_not_the_site_mlp(tiny_folder):
    class GatedNorm(torch.nn.Module):
        def __init__(self, norm):
            super().__init__()
            self.norm, self.gate = norm, torch.nn.Sequential(torch.nn.Linear(32, 4), torch.nn.Linear(4, 32))

        def forward(self, state):
            return self.norm(state) * self.gate(state).sigmoid()

    model = load_model(tiny_folder("llama"))
    for block in model.blocks:
        block.input_layernorm = GatedNorm(block.input_layernorm)
    patched(model, "mlp")
    assert [tap.module for tap in model.taps(1, "mlp")] == [model.blocks[0].mlp.down_proj]
