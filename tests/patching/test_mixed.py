"""Mixed products must stay near the exact ones, or give way to them."""

import byhand
import numpy as np
import pytest
import torch

from hopdepth.engine import mixing
from hopdepth.lens import logit_lens
from hopdepth.models import load_model
from hopdepth.patching import patch, patch_edges, patch_heads
from hopdepth.stories import Story

PAIR = ("Amy is Paul's sister. Paul has a son", "Amy is Paul's mother. Amy has a sister")
ANSWERS = ("son", "aunt")
FUNCTIONS = [patch, patch_heads, patch_edges]


@pytest.fixture
def bfloat16_products(monkeypatch):
    monkeypatch.setattr(mixing, "multiplies_bfloat16", lambda device: True)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_the_table_is_the_exact_one_within_the_error_that_it_records(tiny_folder, bfloat16_products, kind, function):
    model = load_model(tiny_folder(kind, layers=3, initializer_range=0.1))
    exact = function(model, *PAIR, answers=ANSWERS, engine="fast")
    mixed = function(model, *PAIR, answers=ANSWERS, engine="mixed")
    error = (mixed.recovery - exact.recovery).abs().max()
    assert mixed.attrs["engine"] == "mixed"
    assert list(mixed) == list(exact)
    assert 1e-5 < mixed.attrs["largest_error"] <= error + 1e-5
    assert error < 0.02
    assert mixed.source_logit_diff[0] == pytest.approx(exact.source_logit_diff[0], abs=1e-5)


@pytest.mark.parametrize("onednn", ["0", "1"])
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_products_in_pieces_are_the_exact_ones_but_for_their_rounding(
    tiny_folder, bfloat16_products, monkeypatch, kind, onednn
):
    monkeypatch.setenv("HOPDEPTH_ONEDNN", onednn)
    monkeypatch.setattr(mixing, "_CPU_ROWS_AT_ONCE", 7)
    monkeypatch.setattr(mixing, "rounded_product", lambda inputs, weight: inputs @ weight.float().T)
    model = load_model(tiny_folder(kind, layers=3, initializer_range=0.1))
    for weight in model.network.parameters():
        weight.data = weight.data.bfloat16().float()
    exact = patch(model, *PAIR, answers=ANSWERS, engine="fast")
    mixed = patch(model, *PAIR, answers=ANSWERS, engine="mixed")
    assert mixed.attrs["engine"] == "mixed"
    np.testing.assert_allclose(mixed.logit_diff, exact.logit_diff, atol=1e-5)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_products_that_are_too_rough_give_way_to_exact_ones(
    tiny_gpt2, bfloat16_products, monkeypatch, caplog, function
):
    product = mixing.rounded_product
    monkeypatch.setattr(mixing, "rounded_product", lambda *args: 0.8 * product(*args))
    exact = function(tiny_gpt2, *PAIR, answers=ANSWERS, engine="fast")
    mixed = function(tiny_gpt2, *PAIR, answers=ANSWERS, engine="mixed")
    assert mixed.attrs["engine"] == "fast"
    assert mixed.attrs["largest_error"] > 0.01
    assert "exact engine" in caplog.text
    np.testing.assert_allclose(mixed.logit_diff, exact.logit_diff, atol=1e-5)


def test_a_processor_without_such_products_takes_the_exact_engine_and_says_so(tiny_gpt2, monkeypatch, caplog):
    monkeypatch.setattr(mixing, "multiplies_bfloat16", lambda device: False)
    table = patch(tiny_gpt2, [PAIR[0]] * 2, [PAIR[1]] * 2, answers=ANSWERS, engine="mixed")
    assert table.attrs["engine"] == "fast"
    assert "no bfloat16 products" in caplog.text


@torch.no_grad()
def test_logits_of_a_bfloat16_model_are_compared_in_fp32(tiny_folder):
    """GPT-2's logits lie near -100, where bfloat16 has steps of 0.5."""
    model = load_model(tiny_folder("phi"), dtype="bfloat16")
    model.network.lm_head.bias -= 100
    tokens = [byhand.first_token(model, word) for word in ANSWERS]
    final_state = byhand.raw_states(model, PAIR[1])[-1, -1].float()
    norm = model.network.model.final_layernorm
    head = model.network.lm_head
    normed = torch.nn.functional.layer_norm(final_state, [32], norm.weight.float(), norm.bias.float())
    logits = head.weight.float() @ normed + head.bias.float()
    difference = patch(model, *PAIR, [5], answers=ANSWERS).target_logit_diff[0]
    assert difference == pytest.approx(float(logits[tokens[0]] - logits[tokens[1]]), abs=0.06)
    assert difference % 0.5
    loss = logit_lens(model, [Story("s", PAIR[1], "son", 1, ANSWERS)]).answer_loss.iloc[-1]
    assert loss == pytest.approx(-float(logits.log_softmax(-1)[tokens[0]]), abs=0.06)
