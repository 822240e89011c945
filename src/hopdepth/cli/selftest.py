"""`hopdepth selftest`: every analysis against plain forward passes, on random weights and without a download."""

import copy
import gc
import platform
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata, util
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from hopdepth.analyses.passes.examples import attention_to
from hopdepth.analyses.passes.lens import logit_lens
from hopdepth.analyses.passes.perplexity import text_perplexity
from hopdepth.analyses.passes.trial import tables_of
from hopdepth.engine.model import Model
from hopdepth.loading.tiny import story_tokenizer
from hopdepth.loading.weights import DTYPES, usable_device
from hopdepth.loading.wrapping import wrap_model
from hopdepth.patching import patch, patch_heads
from hopdepth.runtime.files import write_json
from hopdepth.stories import generate_stories
from hopdepth.tasks.sets import Stories

Row = dict[str, Any]
_KEYS = (
    "num_hidden_layers",
    "hidden_size",
    "num_attention_heads",
    "vocab_size",
    "intermediate_size",
    "num_key_value_heads",
)
_SIZES: dict[str, dict[str, tuple[int, ...]]] = {
    "gpt2": {"real": (36, 1280, 20, 50257), "toy": (3, 32, 4, 4096)},  # gpt2-large
    "qwen2": {"real": (28, 3584, 28, 152064, 18944, 4), "toy": (3, 32, 4, 4096, 64, 2)},  # Qwen2.5-7B
}
_STORIES = generate_stories([2, 4, 6], 6, seed=0)
_PAIR, _ANSWERS = (_STORIES[-1].prompt, _STORIES[-1].prompt.replace(" is ", " has ", 1)), ("son", "aunt")
# The mean difference from plain passes, in logits or nats; of the cutoff, the share of cells that differ.
_TOLERANCE = {"float32": 5e-3, "bfloat16": 0.15}


def selftest(device: str | None, output: Path) -> bool:
    """Whether all that could be run agreed. A check that fails stops no other."""
    target, rows = usable_device(device), []
    for kind, dtype in ((kind, dtype) for kind in _SIZES for dtype in DTYPES):
        for row in _checks(kind, dtype, target):
            rows.append({"model": kind, "dtype": dtype, **row})
            print(
                ", ".join(
                    f"{value:.3g} {key}" if isinstance(value, float) else value for key, value in rows[-1].items()
                )
            )
        gc.collect()
        torch.cuda.empty_cache()
    names = ("hopdepth", "torch", "transformers", "peft", "trl", "accelerate")
    about = {
        "device": torch.cuda.get_device_name(target) if target.type == "cuda" else f"{target.type}, at toy sizes",
        "cuda": torch.version.cuda,
        "python": platform.python_version(),
        "packages": {found.name: found.version for name in names for found in metadata.distributions(name=name)},
    }
    write_json(output, about | {"checks": rows})
    return not any(row["result"].startswith("FAILED") for row in rows)


def _checks(kind: str, dtype: str, device: torch.device) -> Iterator[Row]:
    made: list[Model] = []

    def load() -> Row:
        shape = dict(zip(_KEYS, _SIZES[kind]["real" if device.type == "cuda" else "toy"], strict=False))
        torch.manual_seed(0)
        with device:
            network = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **shape), dtype=DTYPES[dtype])
        made.append(wrap_model(network.eval().requires_grad_(False), story_tokenizer(), name=kind))
        return {"result": f"FAILED: the fast engine declines it, as {made[0].declined}" if made[0].declined else "ok"}

    yield _tried("load", load)
    if not made:
        return
    model, plain = made[0], made[0].without_the_fast_pass()
    for name, analysis in _ANALYSES.items():
        yield _tried(name, partial(_compared, analysis, model, plain, _TOLERANCE[dtype]))
    yield _tried("perplexity and attention", partial(_against_transformers, model, _TOLERANCE[dtype]))
    yield _tried("out of memory", partial(_out_of_memory, model, _TOLERANCE[dtype]))
    if dtype == "float32":
        yield _tried("training step", partial(_training_step, model))


def _tried(name: str, check: Callable[[], Row]) -> Row:
    try:
        return {"check": name, **check()}
    except torch.OutOfMemoryError:
        return {"check": name, "result": "not run: the device is too small"}
    except Exception as error:  # whatever it is belongs in the file
        return {"check": name, "result": f"FAILED: {error!r:.300}"}


def _patched(model: Model, site: str) -> Any:
    return patch(model, *_PAIR, range(2, 40, 6), site=site, answers=_ANSWERS).logit_diff


def _table(model: Model, name: str) -> Any:
    return tables_of(model, Stories.of(_STORIES[:: 3 if name == "skipping" else 1]), [name])[name]


_ANALYSES: dict[str, Callable[[Model], Any]] = {
    "lens and residual": lambda model: [*_table(model, "lens").answer_loss, *_table(model, "residual").cosine_all],
    "cutoff": lambda model: _table(model, "cutoff").right.astype(float),
    "skipping": lambda model: np.log(_table(model, "skipping").p_skipped),
    **{f"patching, {site}": partial(_patched, site=site) for site in ("residual", "attention", "mlp")},
    "patching, heads": lambda model: patch_heads(model, *_PAIR, answers=_ANSWERS).logit_diff,
}


def _judged(found: Any, expected: Any, tolerance: float) -> Row:
    difference = float(np.abs(np.subtract(found, expected)).mean())
    return {"result": "ok" if difference <= tolerance else "FAILED: it differs", "difference": difference}


def _compared(analysis: Callable[[Model], Any], model: Model, plain: Model, tolerance: float) -> Row:
    analysis(model)  # the first call sets up kernels
    start = time.perf_counter()
    found, middle = analysis(model), time.perf_counter()
    expected = analysis(plain)
    return _judged(found, expected, tolerance) | {"times faster": (time.perf_counter() - middle) / (middle - start)}


@torch.no_grad()
def _against_transformers(model: Model, tolerance: float) -> Row:
    ids = model.tokenizer(_PAIR[0], return_tensors="pt").input_ids.to(model.device)
    loss = np.log(text_perplexity(model, _PAIR[0], window=128, stride=64))
    to_itself = attention_to(model, _PAIR[0], 0).query("position == 0").attention.mean()
    return _judged([loss, to_itself], [float(model.network(ids, labels=ids).loss), 1], tolerance)


def _out_of_memory(model: Model, tolerance: float) -> Row:
    if model.device.type != "cuda":
        return {"result": "not run: only CUDA reports it"}
    stories, greedy = generate_stories([10], 200, seed=0), copy.copy(model)
    expected, greedy.chunk_rows = logit_lens(model, stories).answer_loss, 10**6
    torch.cuda.empty_cache()
    room = (torch.cuda.memory_reserved(model.device) + 400e6) / torch.cuda.mem_get_info(model.device)[1]
    torch.cuda.set_per_process_memory_fraction(min(1.0, room), model.device)
    try:
        found = logit_lens(greedy, stories).answer_loss
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, model.device)
    return _judged(found, expected, tolerance) if greedy.chunk_rows < 10**6 else {"result": "FAILED: none came about"}


def _training_step(model: Model) -> Row:
    """It comes last, since it changes the model."""
    if not (util.find_spec("trl") and util.find_spec("datasets")):
        return {"result": "not run: TRL is not installed"}
    from hopdepth.finetuning.recipe import Recipe
    from hopdepth.finetuning.train import finetune

    for part in model.network.modules():
        if isinstance(part, torch.nn.Dropout):
            part.p = 0.0
    before = logit_lens(model, _STORIES[:8]).groupby("layer").answer_loss.mean().iloc[-1]
    with TemporaryDirectory() as folder:
        losses = finetune(model, _STORIES[:8], Recipe("lora", epochs=2, warmup_steps=0), Path(folder))[1].loss
    return _judged(losses[0], before, 5e-3) if losses[1] < losses[0] else {"result": "FAILED: the loss did not fall"}
