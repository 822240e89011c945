"""Edges, heads at a token, knockouts and sets, each against hooks that name the architecture's own modules."""

import logging
from contextlib import ExitStack
from functools import partial

import byhand
import numpy as np
import pandas as pd
import pytest
import torch

from hopdepth.engine import warning
from hopdepth.errors import HopdepthError
from hopdepth.lens import logit_lens
from hopdepth.models import load_model
from hopdepth.patching import knock_out, mean_effects, patch, patch_edges, patch_heads, patch_together
from hopdepth.plots import plot_edges, plot_heads, plot_knockouts, plot_patching, plot_together
from hopdepth.stories import generate_stories

SOURCE, TARGET, ANSWERS = (
    "Amy is Paul's sister. Paul has a son",
    "Amy is Paul's mother. Paul has a son",
    ("son", "aunt"),
)
_LLAMA = {"blocks": "model.layers", "attention": "self_attn", "out": "o_proj", "last": "model.norm"}
# `reads` is the module into which the MLP's stream goes, and `after` the norms that follow attention and the MLP.
MODULES = {
    "llama": _LLAMA | {"norm": "input_layernorm", "reads": "post_attention_layernorm"},
    "granite": _LLAMA | {"norm": "input_layernorm", "reads": "post_attention_layernorm", "factor": 0.3},
    "olmo2": _LLAMA | {"reads": "mlp", "after": ("post_attention_layernorm", "post_feedforward_layernorm")},
    "gemma2": _LLAMA
    | {"norm": "input_layernorm", "reads": "pre_feedforward_layernorm"}
    | {"after": ("post_attention_layernorm", "post_feedforward_layernorm")},
    "phi": _LLAMA | {"out": "dense", "last": "model.final_layernorm", "norm": "input_layernorm", "parallel": True},
    "gpt2": {"blocks": "transformer.h", "attention": "attn", "out": "c_proj", "last": "transformer.ln_f"}
    | {"norm": "ln_1", "reads": "ln_2"},
}
OPTIONS = {"granite": {"residual_multiplier": 0.3}, "gemma2": {"head_dim": 8}}


class ByHooks:
    def __init__(self, model, source=SOURCE, target=TARGET, answers=ANSWERS):
        self.model, self.names, self.target = model, MODULES[model.config.model_type], target
        self.blocks = model.network.get_submodule(self.names["blocks"])
        self.answers = [byhand.first_token(model, word) for word in answers]
        (self.theirs, _), (self.ours, self.states) = self.outputs(source), self.outputs(target)

    def part(self, layer, *names):
        return self.blocks[layer - 1].get_submodule(".".join(self.names.get(name, name) for name in names))

    @torch.no_grad()
    def outputs(self, text):
        seen, found = {}, {}
        with ExitStack() as hooks:
            for module in self.blocks.modules():
                keep = lambda own, args, output: seen.update({own: (args[:1], output)})  # noqa: E731
                hooks.enter_context(module.register_forward_hook(keep))
            states = self.model.network(byhand.ids(self.model, text), output_hidden_states=True).hidden_states
        for layer in range(1, len(self.blocks) + 1):
            out, heads = self.part(layer, "attention", "out"), self.model.config.num_attention_heads
            (mixed,), whole = seen[out]
            weight = out.weight.T if isinstance(out, torch.nn.Linear) else out.weight
            after = [self.part(layer, name) for name in self.names.get("after", ())]
            scale, factor = seen[after[0]][1] / whole if after else 1, self.names.get("factor", 1)
            for head, (own, rows) in enumerate(zip(mixed.chunk(heads, -1), weight.chunk(heads), strict=True)):
                found[f"{layer}.{head}"] = own @ rows * scale * factor
            found[f"{layer}.mlp"] = seen[after[1] if after else self.part(layer, "mlp")][1] * factor
        return found | {"embedding": states[0]}, states

    def difference(self, *hooks, **options):
        with ExitStack() as stack:
            for hook in hooks:
                stack.enter_context(hook)
            logits = self.model.network(byhand.ids(self.model, self.target), **options).logits[0, -1]
        found = logits[self.answers[0]] - logits[self.answers[1]]
        return found if torch.is_grad_enabled() else found.item()

    def edge(self, sender, receiver, size=1.0):
        change = size * (self.theirs[sender] - self.ours[sender])

        def shifted(module):
            return self.difference(module.register_forward_pre_hook(lambda _, args: args[0] + change))

        if receiver == "logits":
            return shifted(self.model.network.get_submodule(self.names["last"]))
        layer, *head, kind = receiver.split(".")
        layer, stream = int(layer), self.states[int(layer) - 1] + change
        if kind == "mlp" and "reads" in self.names:
            return shifted(self.part(layer, "reads"))
        stream = self.part(layer, "norm")(stream) if "norm" in self.names else stream
        if kind == "mlp":
            return self.difference(self.part(layer, "mlp").register_forward_pre_hook(lambda *_: stream))
        attention = self.part(layer, "attention")
        module = getattr(attention, "c_attn", None) or getattr(attention, f"{kind}_proj")
        new = module(stream)
        if norm := getattr(attention, f"{kind}_norm", None):
            module, new = norm, norm(new)
        start = int(head[0]) * attention.head_dim + "qkv".index(kind) * stream.shape[-1] * hasattr(attention, "c_attn")
        own = (torch.arange(new.shape[-1]) - start) // attention.head_dim == 0
        return self.difference(module.register_forward_hook(lambda _, __, old: torch.where(own, new, old)))


@pytest.fixture(params=MODULES)
def model(request, tiny_folder):
    return load_model(tiny_folder(request.param, layers=3, **OPTIONS.get(request.param, {})))


def test_edges_and_their_estimate_equal_plain_hooks(model):
    hooks, table = ByHooks(model), patch_edges(model, SOURCE, TARGET, ANSWERS)
    estimate, shared = (
        patch_edges(model, SOURCE, TARGET, ANSWERS, method="gradient"),
        4 if model.config.model_type == "gpt2" else 2,
    )
    assert len(table) == (5 + 2 * shared) * (1 + 6 + 11) + 12 * ("parallel" not in hooks.names) + 16
    assert estimate[["sender", "receiver"]].equals(table[["sender", "receiver"]])
    sample = table.groupby(table.receiver.str[-1]).sample(8, random_state=0)
    for row in sample.itertuples():
        size = torch.zeros((), requires_grad=True)
        (slope,) = torch.autograd.grad(intact := hooks.edge(row.sender, row.receiver, size), size)
        assert row.logit_diff == pytest.approx(hooks.edge(row.sender, row.receiver).item(), abs=2e-4), row
        assert estimate.logit_diff[row.Index] == pytest.approx((intact + slope).item(), abs=2e-4), row
    assert (sample.logit_diff - sample.target_logit_diff).abs().median() > 2e-3
    again = patch_edges(model, SOURCE, TARGET, ANSWERS, edges=sample).merge(sample, on=["sender", "receiver"])
    assert len(again) == len(sample) and np.allclose(again.logit_diff_x, again.logit_diff_y, atol=1e-4)


@torch.no_grad()
def test_a_head_at_a_token_and_a_set_of_heads_equal_plain_hooks(model):
    hooks, seen = ByHooks(model), {}
    outs = [hooks.part(layer, "attention", "out") for layer in (1, 2, 3)]
    with ExitStack() as stack:
        for out in outs:
            stack.enter_context(out.register_forward_pre_hook(lambda own, args: seen.update({own: args[0]})))
        byhand.final_logits(model, SOURCE)

    def copied(layer, head, position):
        def copy(own, args):
            args[0][0, position, 8 * head : 8 * head + 8] = seen[own][0, position, 8 * head : 8 * head + 8]

        return outs[layer - 1].register_forward_pre_hook(copy)

    for row in patch_heads(model, SOURCE, TARGET, ANSWERS, [4, 9]).itertuples():
        assert row.logit_diff == pytest.approx(hooks.difference(copied(row.layer, row.head, row.position)), abs=2e-4)
    table = patch_together(model, SOURCE, TARGET, ANSWERS, heads=["1.2", "3.0"], controls=3)
    assert table.control.tolist() == [False, True, True, True] and table.patched[0] == "1.2 3.0"
    for row in table.itertuples():
        heads = [copied(*map(int, name.split(".")), slice(None)) for name in row.patched.split()]
        assert len(heads) == 2 and row.logit_diff == pytest.approx(hooks.difference(*heads), abs=2e-4)


@torch.no_grad()
def test_a_knockout_equals_a_mask_on_those_layers(model):
    hooks, count = ByHooks(model), byhand.ids(model, TARGET).shape[1]

    def masked(layer, queries):
        mask = torch.full((count, count), -1e30).triu(1)
        mask[queries, 2:5] = -1e30
        return hooks.part(layer, "attention").register_forward_pre_hook(
            lambda _, args, kwargs: (args, kwargs | {"attention_mask": mask[None, None]}), with_kwargs=True
        )

    for queries, rows in ((None, slice(5, None)), ([count - 1], -1)):
        table = knock_out(model, TARGET, [2, 3, 4], queries, [3, (1, 2), 1], answers=ANSWERS)
        expected = [hooks.difference(*(masked(one, rows) for one in own)) for own in ([3], [1, 2], [1])]
        assert table.layer.tolist() == [3, (1, 2), 1] and np.allclose(table.logit_diff, expected, atol=2e-4)
        assert np.allclose(table.intact_logit_diff, hooks.difference(), atol=2e-4)
        assert mean_effects(table)["mean"].abs().min() > 1e-3


def test_the_lens_reads_any_token(tiny_gpt2):
    (story,) = generate_stories([3], 1, seed=0)
    states, inner = byhand.raw_states(tiny_gpt2, story.prompt), tiny_gpt2.network
    for position in (0, 5, -3):
        p = inner.lm_head(inner.transformer.ln_f(states[:, position])).softmax(-1).detach()
        expected = p[:, byhand.first_token(tiny_gpt2, story.answer)]
        np.testing.assert_allclose(logit_lens(tiny_gpt2, [story], position=position).p_answer, expected, rtol=1e-3)
    with pytest.raises(HopdepthError, match="shortest prompt"):
        logit_lens(tiny_gpt2, [story], position=500)


def flipping_answers(model, source):
    """The two whole words that flip most widely between `source` and TARGET."""
    tokens = {token: model.tokenizer.decode(token) for token in range(len(model.tokenizer))}
    words = {token: text[1:] for token, text in tokens.items() if text[0] == " " and text[1:].isalpha()}
    words = {token: word for token, word in words.items() if model.tokenizer(" " + word).input_ids == [token]}
    own, other = (byhand.final_logits(model, prompt)[list(words)] for prompt in (source, TARGET))
    narrower_lead = torch.minimum(own[:, None] - own, other - other[:, None])
    assert narrower_lead.max() > 0
    return tuple(list(words.values())[index] for index in divmod(int(narrower_lead.argmax()), len(words)))


@pytest.mark.parametrize("function", [patch, patch_heads, patch_edges, partial(patch_together, layer=1, positions=[6])])
def test_many_pairs_are_the_single_tables_with_their_means(tiny_gpt2, function):
    sources = [SOURCE, SOURCE.replace("Amy", "Paul"), SOURCE.replace("sister", "aunt")]
    answers = [flipping_answers(tiny_gpt2, source) for source in sources]
    table = function(tiny_gpt2, sources, [TARGET] * 3, answers=answers, hops=[1, 2, 1])
    singles = [function(tiny_gpt2, one, TARGET, answers=own) for one, own in zip(sources, answers, strict=True)]
    pd.testing.assert_frame_equal(table.drop(columns=["pair", "hops"]), pd.concat(singles, ignore_index=True))
    means, rows = mean_effects(table), pd.DataFrame([one.iloc[0] for one in singles[::2]])
    weights = (rows.source_logit_diff - rows.target_logit_diff).abs()
    assert means["mean"][0] == pytest.approx(np.average(rows.recovery, weights=weights))
    assert means.groupby("hops").pairs.max().tolist() == [2, 1] and means.low.notna().equals(means.hops == 1)


@pytest.mark.parametrize("count", [1, 3])
def test_every_plot_takes_one_pair_or_many(tiny_gpt2, count):
    sources = [SOURCE, SOURCE.replace("Amy", "Paul"), SOURCE.replace("sister", "aunt")]
    pairs = (tiny_gpt2, sources, [TARGET] * 3) if count > 1 else (tiny_gpt2, SOURCE, TARGET)
    answers = [flipping_answers(tiny_gpt2, source) for source in sources]
    options = {"answers": answers, "hops": [1, 2, 1]} if count > 1 else {"answers": ANSWERS}
    heads = patch_heads(*pairs, **options)
    drawn = plot_heads(heads).axes[0].collections[0].get_array().ravel()
    np.testing.assert_allclose(drawn, mean_effects(heads)["mean"][:16])
    for figure in (
        plot_patching(patch(*pairs, **options)),
        plot_heads(patch_heads(*pairs, positions=[4, 6], **options)),
        plot_edges(patch_edges(*pairs, into=["logits"], **options)),
        plot_knockouts(knock_out(*pairs[:2], [2], layers=[1, (1, 2)], controls=2, **options)),
        plot_together(patch_together(*pairs, heads=["1.0"], **options)),
    ):
        assert figure._repr_png_() and sum("Difficulty" in axes.get_title() for axes in figure.axes) == count - 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: patch_edges(m, SOURCE, TARGET, ANSWERS, ["0.1.q"]), "layers count from 1"),
        (lambda m: patch_edges(m, SOURCE, TARGET, ANSWERS, method="fast"), "Unknown method"),
        (
            lambda m: patch_edges(
                m, SOURCE, TARGET, ANSWERS, edges=pd.DataFrame({"sender": ["2.0"], "receiver": ["2.1.q"]})
            ),
            "no edge from",
        ),
        (lambda m: patch(m, [SOURCE] * 2, [TARGET]), "source has 2, target has 1"),
        (lambda m: patch(m, [SOURCE] * 2, [TARGET, SOURCE], answers=ANSWERS), "Pair 1: The two prompts are the same"),
        (lambda m: knock_out(m, TARGET, [0], [0], answers=ANSWERS), "nothing left"),
        (lambda m: knock_out(m, TARGET, [1], layers=[0], answers=ANSWERS), "count from 1"),
        (lambda m: patch_together(m, SOURCE, TARGET, ANSWERS, heads=[1.1]), "must be texts"),
    ],
)
def test_bad_requests_name_their_cause(tiny_gpt2, call, message):
    with pytest.raises(HopdepthError, match=message):
        call(tiny_gpt2)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("bloom", {}),
        ("mamba", {}),
        ("opt", {"do_layer_norm_before": False, "word_embed_proj_dim": 32, "ffn_dim": 32}),
    ],
)
def test_an_architecture_without_edges_is_refused_by_name(tiny_folder, kind, options):
    with pytest.raises(HopdepthError, match=rf"\({kind}\) has no edges"):
        patch_edges(load_model(tiny_folder(kind, **options)), SOURCE, TARGET, ANSWERS)


def test_a_very_long_request_says_so_first(tiny_gpt2, monkeypatch, caplog):
    patch_edges(tiny_gpt2, SOURCE, TARGET, ANSWERS, ["2.mlp"])
    assert not [record for record in caplog.records if "will take" in record.message]
    monkeypatch.setattr(warning, "_SURELY_SHORT", 0)
    monkeypatch.setattr(warning, "_LONG", 0)
    with caplog.at_level(logging.WARNING):
        patch_edges(tiny_gpt2, SOURCE, TARGET, ANSWERS, ["2.mlp"])
    assert "will take about" in caplog.text
