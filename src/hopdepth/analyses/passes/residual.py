"""How much each block adds to the residual stream, and in which direction."""

import numpy as np
import torch
from torch import Tensor

from hopdepth.engine.pack import Pack

COLUMNS = tuple(
    f"{measure}_{tokens}" for measure in ("contribution", "cosine") for tokens in ("final", "all", "after_first")
)


class ResidualMeasures:
    def __init__(self, pack: Pack, device: torch.device) -> None:
        places, length = np.arange(pack.rows.shape[1]), pack.length[:, None]
        chosen = np.stack([places == length - 1, places < length, (places > 0) & (places < length)])
        self.chosen = torch.as_tensor(chosen, device=device)
        self.rows = torch.as_tensor(pack.rows, device=device)

    def __call__(self, before: Tensor, after: Tensor) -> Tensor:
        """[prompt, COLUMNS] for one block: ‖Δ‖/‖h‖ and cos(Δ, h) of each token first, their means second."""
        state = before.float()
        update = after.float() - state
        state_norm, update_norm = state.norm(dim=-1), update.norm(dim=-1)
        cosine = torch.linalg.vecdot(update, state) / (state_norm * update_norm)
        per_token = torch.stack([update_norm / state_norm, cosine])[:, None, self.rows]
        means = torch.where(self.chosen, per_token, 0).sum(-1) / self.chosen.sum(-1)
        return means.flatten(0, 1).T
