"""The whole patching grid, or all heads, by TransformerLens. It runs in an environment without hopdepth."""

from typing import Any

import torch
from timing import serve, timed
from transformer_lens import patching
from transformer_lens.model_bridge import TransformerBridge


@torch.no_grad()
def grid(task: dict[str, Any]) -> dict[str, Any]:
    model = TransformerBridge.boot_transformers(task["hub_id"], device=task["device"], dtype=torch.float32)
    source, target = (torch.tensor([task[side]], device=task["device"]) for side in ("source_ids", "target_ids"))
    model(source)

    def work() -> torch.Tensor:
        logits, cache = model.run_with_cache(source)
        o, c = logits[0, -1].argmax(), model(target)[0, -1].argmax()
        cells = patching.get_act_patch_attn_head_out_all_pos if task.get("heads") else patching.get_act_patch_resid_pre
        return cells(model, target, cache, lambda out: out[0, -1, o] - out[0, -1, c]).cpu()

    seconds, cells = timed(work)
    return {"seconds": seconds, "values": cells.flatten().tolist()}


if __name__ == "__main__":
    serve({"grid": grid})
