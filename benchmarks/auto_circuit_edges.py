"""A sample of GPT-2's edges, each patched alone by auto-circuit. It runs in an environment without hopdepth."""

from typing import Any

import torch
from auto_circuit.utils.ablation_activations import src_ablations
from auto_circuit.utils.graph_utils import patch_mode, patchable_model
from timing import serve, timed
from transformer_lens import HookedTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer


def its_name(ours: str) -> str:
    if ours in (ends := {"embedding": "Resid Start", "logits": "Resid End"}):
        return ends[ours]
    layer, *rest = ours.upper().split(".")
    return f"MLP {int(layer) - 1}" if rest == ["MLP"] else ".".join([f"A{int(layer) - 1}", *rest])


@torch.no_grad()
def edges(task: dict[str, Any]) -> dict[str, Any]:
    """The time is an edge's."""
    network, tokenizer = (
        kind.from_pretrained("openai-community/gpt2") for kind in (AutoModelForCausalLM, AutoTokenizer)
    )
    hooked = HookedTransformer.from_pretrained("gpt2", hf_model=network, tokenizer=tokenizer, device="cpu")
    hooked.cfg.use_attn_result = hooked.cfg.use_split_qkv_input = hooked.cfg.use_hook_mlp_in = True
    model = patchable_model(hooked.eval(), factorized=True, slice_output="last_seq", separate_qkv=True)
    source, target = (torch.tensor([tokenizer.encode(task[side])]) for side in ("source", "target"))
    right, wrong = (tokenizer.encode(f" {word}")[0] for word in task["answers"])
    written = src_ablations(model, source)

    def one(sender: str, receiver: str) -> float:
        with patch_mode(model, written, [f"{its_name(sender)}->{its_name(receiver)}"]):
            logits = model(target)[0, -1]
        return float(logits[right] - logits[wrong])

    seconds, values = timed(lambda: [one(sender, receiver) for sender, receiver, _ in task["sample"]])
    return {"seconds": seconds / len(values), "values": values}


if __name__ == "__main__":
    serve({"edges": edges})
