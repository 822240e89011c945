"""The fast kernels agree with the stock ones. Any one processor chooses either oneDNN or MKL, so both are forced."""

import platform

import pytest
import torch

from hopdepth.engine import kernels
from hopdepth.engine.kernels import dropout, fast_kernels, tanh_gelu, uses_onednn
from hopdepth.models import load_model

on_x86 = pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="oneDNN is for x86 alone")


@on_x86
@pytest.mark.parametrize("onednn", ["0", "1"])
@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "phi", "llama"])
def test_the_fast_kernels_give_the_stock_logits_and_gradients(tiny_folder, monkeypatch, architecture, onednn):
    monkeypatch.setenv("HOPDEPTH_ONEDNN", onednn)
    monkeypatch.setattr("hopdepth.engine.kernels._NARROW", 0)  # or a tiny model's gradients would not go by oneDNN
    network = load_model(tiny_folder(architecture), device="cpu").network.requires_grad_(True)
    tokens = torch.arange(40).reshape(2, 20)
    weights = list(network.parameters())
    assert uses_onednn(weights[0]) == (onednn == "1")

    expected = network(tokens, labels=tokens)
    with fast_kernels(network):
        gradients = torch.autograd.grad(network(tokens, labels=tokens).loss, weights)
    with torch.no_grad(), fast_kernels(network):
        logits = network(tokens).logits
    torch.testing.assert_close(logits, expected.logits, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected.loss, weights), atol=1e-4, rtol=1e-3)


@on_x86
@pytest.mark.parametrize(
    ("vendor", "capability", "chosen"),
    [("AuthenticAMD", "AVX512", True), ("AuthenticAMD", "AVX2", False), ("GenuineIntel", "AVX512", False)],
)
def test_onednn_is_chosen_on_amd_with_avx512_alone(monkeypatch, vendor, capability, chosen):
    monkeypatch.delenv("HOPDEPTH_ONEDNN", raising=False)
    monkeypatch.setattr(kernels, "_processor", lambda: f"vendor_id : {vendor}")
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    assert uses_onednn(torch.ones(1)) == chosen


@on_x86
@torch.no_grad()
def test_on_other_amd_processors_the_head_alone_takes_onednn_and_gives_the_stock_logits(tiny_folder, monkeypatch):
    monkeypatch.delenv("HOPDEPTH_ONEDNN", raising=False)
    monkeypatch.setattr(kernels, "_processor", lambda: "vendor_id : AuthenticAMD")
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    network = load_model(tiny_folder("gpt2"), device="cpu").network
    tokens = torch.arange(40).reshape(2, 20)
    expected = network(tokens).logits
    real_product = kernels.product
    onednn_weights = []

    def recording_product(inputs, weight, bias):
        onednn_weights.append(weight)
        return real_product(inputs, weight, bias)

    monkeypatch.setattr(kernels, "product", recording_product)
    with fast_kernels(network), kernels.fast_head(network.lm_head):
        torch.testing.assert_close(network(tokens).logits, expected, atol=1e-4, rtol=1e-4)
    assert len(onednn_weights) == 1
    assert onednn_weights[0] is network.lm_head.weight


@torch.no_grad()
def test_gelu_is_pytorchs_over_several_pieces_and_at_the_extremes():
    inputs = torch.cat([torch.linspace(-30, 30, 600_000), torch.tensor([-1e30, 0, 1e30])]).reshape(3, -1).T
    outputs = tanh_gelu(inputs)
    torch.testing.assert_close(outputs, torch.nn.functional.gelu(inputs, approximate="tanh"))
    assert torch.equal(tanh_gelu(inputs.contiguous(), in_place=True), outputs)


def test_dropout_drops_its_share_keeps_the_mean_and_follows_pytorchs_seed():
    torch.manual_seed(0)
    first = dropout(torch.ones(999, 301), 0.1)
    second = dropout(torch.ones(999, 301), 0.1)
    torch.manual_seed(0)
    assert torch.equal(first, dropout(torch.ones(999, 301), 0.1))
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert first.mean() == pytest.approx(1, abs=0.002)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.001)
