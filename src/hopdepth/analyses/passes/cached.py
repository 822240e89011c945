"""One pass over the stories, from which the lens, the cutoff and the probe all follow."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from hopdepth.analyses.passes.cutoff import cutoff
from hopdepth.analyses.passes.lens import Reading, by_layer, lens_table, read_out
from hopdepth.analyses.passes.probe import probe
from hopdepth.engine.chunks import by_stories
from hopdepth.engine.kernels import fast_kernels
from hopdepth.engine.model import Model, analysing
from hopdepth.engine.pack import Indices, Pack, pack_prompts
from hopdepth.engine.plain import states_and_logits
from hopdepth.engine.scores import Scores
from hopdepth.engine.states import final_states, final_token_states
from hopdepth.prompts.answers import Scoring, encode_stories
from hopdepth.tasks.records import Story
from hopdepth.tasks.registry import task_of


@analysing
def layer_tables(
    model: Model, stories: Sequence[Story], wanted: Collection[str], *, seed: int, readout: Reading | None = None
) -> dict[str, pd.DataFrame]:
    """Those `wanted` out of lens, cutoff and probe, each with a row for each story and layer."""
    scoring, parts = encode_stories(model, stories), [part for block in model.mixers for part in block]
    first_rows, shape = scoring.first_rows, (int(scoring.counts.sum()), model.layers + 1, model.width)
    states, sums = torch.empty(shape), dict[nn.Module, Tensor]()
    example: dict[nn.Module, Tensor] = {}  # what attention hands to the first story's final token

    def work(some: Scoring, chosen: Indices) -> Tensor:
        scores = Scores(some, model.device)
        found, handed = _final_token(model, pack_prompts(some.rows), parts)
        read = [
            read_out(model, found[:, layer], layer, scores, readout) for layer in range(shape[1] * ("lens" in wanted))
        ]
        rows = np.concatenate([first_rows[story] + np.arange(len(scoring.steps[story])) for story in chosen])
        states[rows] = found.float().cpu()
        for part, outputs in handed.items():
            sums[part] = sums.get(part, 0) + outputs[scores.first].cpu().double().sum(0)
            if 0 in rows:
                example[part] = outputs[rows.argmin()]
        return torch.stack(read, dim=1) if read else torch.empty(len(chosen))

    with fast_kernels(model.network):
        read = by_stories(model, scoring, work)
        model.require_finite(states)
        tables = {"lens": lens_table(model, stories, read)} if "lens" in wanted else {}
        if "cutoff" in wanted:
            means = {part: (total / len(stories)).to(example[part]) for part, total in sums.items()}
            tables["cutoff"] = by_layer(model, stories).assign(
                right=cutoff(model, scoring, states, means, example).ravel()
            )
    if "probe" in wanted:
        clusters = [about["cluster"] for about in map(task_of(stories).about, stories)]
        found = probe(states[first_rows], stories, clusters, seed=seed)
        tables["probe"] = by_layer(model, stories).assign(right=pd.array(found.ravel(), dtype="boolean"))
    return tables


@analysing
def top_candidates(model: Model, stories: Sequence[Story]) -> Tensor:
    """Whether each story's answer is the model's top candidate."""

    def work(some: Scoring, _: object) -> Tensor:
        return Scores(some, model.device).top_candidate_for(model, final_states(model, pack_prompts(some.rows)))

    with fast_kernels(model.network):
        return by_stories(model, encode_stories(model, stories), work)


def _final_token(model: Model, pack: Pack, parts: list[nn.Module]) -> tuple[Tensor, dict[nn.Module, Tensor]]:
    """Its states [run, layer, width], and each part's output there [run, width]."""
    if model.packs(pack.length.max()):
        # The last block works out the final tokens alone.
        rows = {part: slice(None) if part in model.mixers[-1] else pack.final_rows for part in parts}
        with _recorded(rows) as handed:
            states = torch.stack(list(final_token_states(model, pack)), dim=1)
    else:
        prompts = (pack.tokens[rows[:length]].tolist() for rows, length in zip(pack.rows, pack.length, strict=True))
        with _recorded(dict.fromkeys(parts, slice(-1, None))) as handed:
            states = torch.stack([states_and_logits(model, tokens)[0][:, -1] for tokens in prompts])
    return states, {part: torch.cat(outputs) for part, outputs in handed.items()}


@contextmanager
def _recorded(rows: dict[nn.Module, slice | Indices]) -> Iterator[dict[nn.Module, list[Tensor]]]:
    def keep(chosen: slice | Indices, part: nn.Module, _: object, output: Tensor) -> None:
        outputs[part].append(output.flatten(0, -2)[chosen].clone())

    outputs: dict[nn.Module, list[Tensor]] = {part: [] for part in rows}
    with ExitStack() as hooks:
        for part, chosen in rows.items():
            hooks.enter_context(part.register_forward_hook(partial(keep, chosen)))
        yield outputs
