"""What `hopdepth check` says about a model."""

from collections.abc import Sequence

from hopdepth.engine.model import Model
from hopdepth.engine.tokens import answer_tokens, continuations, shared_start, token_texts


def describe(model: Model, answers: Sequence[str]) -> str:
    """For a model that has passed its checks at load."""
    answer_tokens(model, answers)
    paths = {module: path for path, module in model.network.named_modules()}
    start, pieces = shared_start(model, answers), continuations(model, answers)
    split = [f"{answer} {token_texts(model, ids)}" for answer, ids in pieces.items() if len(ids) > len(start) + 1]
    if model.declined:
        engine = f"declined, as {model.declined}; nnsight and plain passes take over"
    else:
        engine = "equals a plain forward pass"
        if model.fast_length < model.context:
            engine += f"; prompts past its window of {model.fast_length} tokens go to nnsight and plain passes"
    readout = model.readout
    head = paths[model.head] + (f", scaled by {readout.scale:.4g}" if readout.scale != 1 else "")
    lora = dict.fromkeys(path.rpartition(".")[2] for path in model.lora_targets)
    lines = {
        "Revision": model.revision or "a local folder",
        "Architecture": f"{model.config.model_type}, {model.network.num_parameters():,} parameters",
        "Blocks": f"{model.layers}, at {paths[model.blocks]}",
        "Final norm": ", ".join(paths[step.module] for step in readout.norms) or "none",
        "Head": head + (f", capped at {readout.cap:.4g}" if readout.cap else ""),
        "Context": f"{model.context} tokens" + ("" if model.limit else ", assumed: the model states none"),
        "Lens": "equals the model's logits at the last layer",
        "Fast engine": engine,
        "LoRA": ", ".join(lora) or "unavailable: its blocks call no linear layer",
        "Answers": f"{len(answers)}, with different first tokens"
        + (f" after {token_texts(model, start)}, which moves into the prompt" if start else ""),
        "Split answers": "; ".join(split) + " (read by their first token)" if split else "none",
    }
    return "\n".join([f"{model.name} can be analysed.", *(f"  {key + ':':15}{text}" for key, text in lines.items())])
