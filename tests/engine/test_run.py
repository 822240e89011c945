"""The one entry: any mix of edits and reads gives the same by both passes."""

import random

import byhand
import pytest
import torch

from hopdepth.engine import attention
from hopdepth.engine.run import run
from hopdepth.engine.sites import (
    ASKED,
    ATTENTION,
    BLOCK,
    EVERY,
    HEAD,
    MLP,
    OUTPUT,
    RESIDUAL,
    Add,
    Copy,
    CopyUpdate,
    KnownStates,
    Put,
    Read,
    Run,
    Site,
    Skip,
    side_by_side,
)
from hopdepth.models import load_model

KINDS = {"gpt2": {}, "gpt_neox": {}, "llama": {}, "olmo2": {}, "mixtral": {"num_local_experts": 4}}


def random_prompts(rng):
    """They begin alike in part, and some are one token apart."""
    base = rng.choices(range(300), k=rng.randint(4, 14))
    other = [*base[:2], 301, *base[3:]]
    return [base, other, base, [*base[: rng.randrange(4)], *rng.choices(range(300), k=rng.randint(4, 9))]]


def random_positions(rng):
    return rng.choice([(-1,), (-1,), rng.sample(range(4), rng.randint(1, 3)), EVERY])


def random_edit(rng, prompts, own):
    part, positions = rng.choice([RESIDUAL, RESIDUAL, ATTENTION, MLP, HEAD, OUTPUT, *ASKED]), random_positions(rng)
    site = Site(rng.randint(part != RESIDUAL, 4), part, positions, rng.randrange(2) if part in (HEAD, *ASKED) else None)
    as_long = [number for number, prompt in enumerate(prompts) if len(prompt) == len(prompts[own])]
    if part == OUTPUT:
        return rng.choice([Skip(site), CopyUpdate(site, rng.choice(as_long))])
    if rng.random() < 0.4:
        return rng.choice([Put, Add])(site, torch.randn(32 if site.head is None else 8))
    if positions is EVERY:
        return Copy(site, rng.choice(as_long))
    return Copy(site, rng.randrange(len(prompts)), rng.choice([None, rng.sample(range(4), len(positions))]))


def random_wiring(rng):
    return rng.choice([[], [], side_by_side(1, 2) + side_by_side(3, 4), side_by_side(rng.randint(1, 3), 4)])


def random_read(rng):
    part = rng.choice([RESIDUAL, RESIDUAL, ATTENTION, MLP, HEAD, BLOCK, rng.choice(ASKED)])
    layer = rng.choice([4, rng.randint(part != RESIDUAL, 4)])
    return Read(layer, part, random_positions(rng), rng.choice([None, 1]) if part == HEAD else None)


@pytest.mark.parametrize("kind", KINDS)
def test_the_fast_pass_equals_the_plain_one_for_random_mixes_of_edits(tiny_folder, monkeypatch, kind):
    model, moved = load_model(tiny_folder(kind, **KINDS[kind])), 0
    assert model.fast_length
    for seed in range(40):
        rng = random.Random(f"{kind}:{seed}")
        torch.manual_seed(seed)
        prompts, read = random_prompts(rng), [random_read(rng) for _ in range(rng.randint(1, 3))]
        owners = rng.choices(range(len(prompts)), k=6)
        wirings = [random_wiring(rng) for _ in range(2)]
        edits = ([random_edit(rng, prompts, own) for _ in range(rng.choice([0, 0, 1, 1, 2, 5]))] for own in owners)
        runs = [Run(own, some + rng.choice(wirings)) for own, some in zip(owners, edits, strict=True)]
        plain = model.without_the_fast_pass()
        singly = [run(plain, prompts, read, [one]) for one in runs]
        expected = [torch.cat(values) for values in zip(*singly, strict=True)]
        # Small chunks cut a block's rows into slices, and few scores send attention the way of long prompts.
        model.chunk_rows = rng.choice([2, 20, 4096])
        monkeypatch.setattr(attention, "_FEW_SCORES", rng.choice([20, 2**18]))
        monkeypatch.setattr(attention, "_SCORES_AT_ONCE", rng.choice([30, 2**22]))
        for found in (run(model, prompts, read, runs), run(plain, prompts, read, runs)):
            torch.testing.assert_close(found, expected, atol=2e-4, rtol=1e-4, msg=f"seed {seed}")
        moved += not torch.allclose(run(model, prompts, read, list(map(Run, owners)))[0], expected[0], atol=1e-2)
    assert moved > 25


@pytest.mark.parametrize("kind", KINDS)
def test_a_pass_that_starts_from_known_states_equals_one_from_the_tokens(tiny_folder, kind):
    model = load_model(tiny_folder(kind, **KINDS[kind]))
    for seed in range(12):
        rng = random.Random(f"{kind}:{seed}")
        prompts, layer = random_prompts(rng), seed % 4
        (states,) = run(model, prompts, [Read(layer, positions=EVERY)])
        known = KnownStates(layer, states.split(list(map(len, prompts))))
        read = [Read(rng.randint(layer + 1, 4), positions=random_positions(rng))]
        runs = [Run(number, side_by_side(layer + 1, rng.randint(layer + 1, 4))) for number in range(len(prompts))]
        model.chunk_rows = rng.choice([2, 20, 4096])
        expected = run(model.without_the_fast_pass(), prompts, read, runs)
        torch.testing.assert_close(run(model, prompts, read, runs, known=known), expected, atol=2e-4, rtol=1e-4)


@torch.no_grad()
def test_blocks_side_by_side_read_one_state_and_add_their_updates(tiny_gpt2):
    tokens, inner = byhand.ids(tiny_gpt2, "Amy is Paul's sister.")[0].tolist(), tiny_gpt2.network.transformer
    entering = byhand.raw_states(tiny_gpt2, "Amy is Paul's sister.")[1:2]
    joined = entering + sum(block(entering) - entering for block in inner.h[1:3])
    (found,) = run(tiny_gpt2, [tokens], [Read(4, positions=EVERY)], [Run(0, side_by_side(2, 3))])
    torch.testing.assert_close(found, inner.h[3](joined)[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("fast", [True, False])
def test_a_gradient_at_a_site_is_that_of_a_plain_hook(tiny_folder, fast):
    model = load_model(tiny_folder("llama"))
    tokens, shift = byhand.ids(model, "Amy is Paul's sister.")[0].tolist(), torch.zeros(32, requires_grad=True)

    def add(_, __, output):
        return output + shift * (torch.arange(len(tokens)) == 2)[:, None]

    with model.network.model.layers[1].mlp.register_forward_hook(add):
        (expected,) = torch.autograd.grad(model.network(torch.tensor([tokens])).logits[0, -1, 7], shift)
    subject = model if fast else model.without_the_fast_pass()
    (state,) = run(subject, [tokens], [Read(4)], [Run(0, [Add(Site(2, MLP, [2]), shift)])], grad=True)
    torch.testing.assert_close(torch.autograd.grad(model.logits(state)[0, 7], shift)[0], expected)
    assert expected.norm() > 1e-3


def test_a_long_prompt_makes_no_tensor_that_grows_with_its_square(tiny_folder):
    class Largest(torch.overrides.TorchFunctionMode):
        size = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    model = load_model(tiny_folder("llama", layers=2, max_position_embeddings=8192), memory_mb=1)
    tokens = random.Random(0).choices(range(300), k=6000)
    with Largest() as seen:
        (state,) = run(model, [tokens], [Read(2)])
    assert seen.size < 6000**2 / 8
    with torch.no_grad():
        expected = model.network(torch.tensor([tokens]), logits_to_keep=1).logits[0]
    torch.testing.assert_close(model.logits(state), expected, atol=1e-3, rtol=1e-3)
