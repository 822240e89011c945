"""Cutting the final token off from the rest of its prompt, from each layer up.

Above the cut, what attention hands to the final token is its mean over the stories, and the MLPs run as they are.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hopdepth.analyses.passes.trial import Trial
from hopdepth.engine.foreign import is_altered
from hopdepth.engine.model import Model
from hopdepth.engine.run import run
from hopdepth.engine.sites import ATTENTION, Put, Read, Run, Site
from hopdepth.prompts.tokens import Tokens


def cutoff_table(trial: Trial) -> pd.DataFrame:
    """For each story and cut, whether the answer is the top candidate, and by how much."""
    model, passes, choices, contests = trial.model, trial.all_unedited(), trial.choices, trial.choices.contests
    handed = {layer: [one[f"attention {layer}"] for one in passes] for layer in model.layers_with(ATTENTION)}
    means = {layer: torch.stack(own)[:, 1].sum(0) / len(trial.stories) for layer, own in handed.items()}
    # If the first story's final token, handed what it really was, needs nothing else, only final tokens are run.
    row, really = trial.scoring.parting_rows[0], {layer: own[0][0] for layer, own in handed.items()}
    first, tokens = passes[0]["states"][row : row + 1], trial.scoring[:1].rows[row]
    alone = not is_altered(model.network) and model.agree(
        _cut(model, [tokens], first, really, True)[:, 0], first[:, -1]
    )

    def table(chunk: range) -> list[pd.DataFrame]:
        states = trial.unedited(chunk)["states"]
        last = torch.cat([_cut(model, trial.encoded(chunk).rows, states, means, alone), states[:, -1:]], dim=1)
        right = trial.judged(chunk, last, lambda scores, one, _: scores.top_candidate_for(one))
        own = np.flatnonzero((chunk.start <= contests.story) & (contests.story < chunk.stop))
        at_contests = last[choices.rows[own] - trial.scoring.first_rows[chunk.start]].flatten(0, 1)
        logits = pd.DataFrame(choices.logits(own.repeat(model.layers + 1), at_contests))
        return [trial.by_layer(chunk).assign(right=right.ravel().numpy()), logits.rename(columns=str)]

    found, logits = trial.by_chunks("cutoff", table)
    by_cut = logits.to_numpy().reshape(len(choices.rows), model.layers + 1, -1).transpose(1, 0, 2)
    return found.assign(**{name: leads.ravel() for name, leads in contests.columns(by_cut).items()})


def _cut(model: Model, rows: list[Tokens], states: Tensor, handed: dict[int, Tensor], alone: bool) -> Tensor:
    """[row, cut, width]: the last states."""
    puts, cuts = [Put(Site(layer, ATTENTION), value) for layer, value in handed.items()], range(model.layers)
    above = [[put for put in puts if put.site.layer > cut] for cut in cuts]
    runs = [Run(row, [Put(Site(cut), own[cut])] * alone + above[cut]) for row, own in enumerate(states) for cut in cuts]
    (last,) = run(model, [tokens[-1:] for tokens in rows] if alone else rows, [Read(model.layers)], runs)
    return last.cpu().unflatten(0, (len(rows), -1))
