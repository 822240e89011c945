"""Attention, MLPs and heads, pairs that differ in several tokens, and named answers: all against plain hooks."""

import byhand
import numpy as np
import pytest

from hopdepth.errors import HopdepthError
from hopdepth.models import load_model
from hopdepth.patching import patch, patch_heads
from hopdepth.patching.curves import recovery_curves
from hopdepth.tasks import Pair

ANSWERS = ("son", "aunt")
SOURCE = "So Amy is a sister of Paul. Paul is"
# With the source's position for each of the target's that has one.
TARGETS = {
    "So Ann is a mother of Paul. Paul is": dict(zip(range(11), range(11), strict=True)),
    "So Amy is the red blue niece of Paul. Paul is": {**{n: n for n in range(4)}, **{n + 2: n for n in range(5, 11)}},
    "So Amy is Mark of Paul. Paul is": {**{n: n for n in range(4)}, **{n - 1: n for n in range(5, 11)}},
}
PATHS = {
    "gpt2": ({}, "transformer.h.{}", "attn", "attn.c_proj"),
    "gpt_neox": ({}, "gpt_neox.layers.{}", "attention", "attention.dense"),  # parallel blocks
    "llama": ({}, "model.layers.{}", "self_attn", "self_attn.o_proj"),  # grouped queries
    "mixtral": ({"num_local_experts": 4}, "model.layers.{}", "self_attn", "self_attn.o_proj"),
    "gemma2": ({"head_dim": 16}, "model.layers.{}", "self_attn", "self_attn.o_proj"),  # not packed
}


def hooked(model, target, path, places, *, before, columns=slice(None)):
    """The logit difference with the source's values at a module's input or output."""
    module, kept = model.network.get_submodule(path), []

    def hook(_, args, output=None):
        value = args[0] if before else output[0] if isinstance(output, tuple) else output
        if kept:
            value[0, list(places), columns] = kept[0][0, list(places.values()), columns]
        kept.append(value.clone())

    with (module.register_forward_pre_hook if before else module.register_forward_hook)(hook):
        byhand.final_logits(model, SOURCE)
        logits = byhand.final_logits(model, target)
    return float(logits[byhand.first_token(model, ANSWERS[0])] - logits[byhand.first_token(model, ANSWERS[1])])


@pytest.mark.parametrize(
    ("kind", "target"), [*((kind, list(TARGETS)[1]) for kind in PATHS), *(("llama", t) for t in list(TARGETS)[::2])]
)
def test_every_site_equals_plain_hooks(tiny_folder, kind, target):
    (options, block, attention, projection), places = PATHS[kind], TARGETS[target]
    model = load_model(tiny_folder(kind, layers=3, **options))
    model.chunk_rows = 90
    for site, part in (("residual", None), ("attention", attention), ("mlp", "mlp")):
        table = patch(model, SOURCE, target, site=site, answers=ANSWERS)
        table = table if part else table[table.layer < 3]
        assert set(table.position) == set(places) and table.layer.min() == (site != "residual")
        expected = [
            hooked(
                model,
                target,
                f"{block.format(layer - 1)}.{part}" if part else block.format(layer),
                {at: places[at]},
                before=not part,
            )
            for layer, at in zip(table.layer, table.position, strict=True)
        ]
        np.testing.assert_allclose(table.logit_diff, expected, atol=1e-4)
    heads, width = patch_heads(model, SOURCE, target, answers=ANSWERS), options.get("head_dim", 8)
    expected = [
        hooked(
            model,
            target,
            f"{block.format(layer)}.{projection}",
            places,
            before=True,
            columns=slice(head * width, (head + 1) * width),
        )
        for layer in range(3)
        for head in range(4)
    ]
    assert (
        list(heads)[:4] == ["layer", "head", "logit_diff", "recovery"]
        and heads.layer.tolist() == np.repeat([1, 2, 3], 4).tolist()
    )
    np.testing.assert_allclose(heads.logit_diff, expected, atol=1e-4)
    assert np.ptp(expected) > 1e-3


@pytest.mark.parametrize("target", list(TARGETS))
def test_nnsight_agrees_on_such_pairs(tiny_gpt2, target):
    fast, reference = (
        patch(tiny_gpt2, SOURCE, target, answers=ANSWERS, engine=engine) for engine in ("fast", "nnsight")
    )
    np.testing.assert_allclose(fast.logit_diff, reference.logit_diff, atol=1e-4)
    assert fast.recovery.iloc[-1] == pytest.approx(1)


def test_curves_take_the_last_replaced_token_and_count_the_pairs_that_cannot_be_aligned(tiny_gpt2):
    tops = [tiny_gpt2.tokenizer.decode(byhand.final_logits(tiny_gpt2, text).argmax()) for text in (SOURCE, *TARGETS)]
    target = next(
        text
        for text, top in zip(TARGETS, tops[1:], strict=True)
        if top != tops[0] and len(TARGETS[text]) != len(byhand.ids(tiny_gpt2, text)[0])
    )
    others = [SOURCE, "So Ann Amy is a sister of Mark. Paul is", target]
    pairs = [Pair(str(n), "s", 1.5, 1, SOURCE, other, details={"any_length": True}) for n, other in enumerate(others)]
    curves, flips = recovery_curves(tiny_gpt2, pairs, 5)
    assert flips.skipped_because.item() == "1 are the same tokens; 1 differ in length and in more than one place"
    for direction, prompts, position in (("original", (SOURCE, target), 7), ("counterfactual", (target, SOURCE), 5)):
        found = curves[(curves.source == direction) & (curves.site == "replaced")]
        np.testing.assert_allclose(found.logit_diff, patch(tiny_gpt2, *prompts, [position]).logit_diff, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"site": "head"}, "Unknown site"),
        ({"answers": "son"}, "must be a list"),
        ({"answers": ["son", "son"]}, "two different texts"),
        ({"answers": ["son", "son red"]}, "one begins the other"),
        ({"positions": [4], "answers": ANSWERS}, r"but \[4, 5, 6\], which the source lacks"),
    ],
)
def test_what_cannot_be_patched_is_refused(tiny_gpt2, options, message):
    with pytest.raises(HopdepthError, match=message):
        patch(tiny_gpt2, SOURCE, list(TARGETS)[1], **options)
