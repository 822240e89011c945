"""Recovery scores for the cells of a pair."""

import logging
from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np
import pandas as pd
import torch

from hopdepth.engine.model import Model, analysing
from hopdepth.engine.run import run
from hopdepth.engine.sites import ATTENTION, HEAD, MLP, RESIDUAL, Copy, Read, Run, Site
from hopdepth.errors import HopdepthError, listed
from hopdepth.patching import reference
from hopdepth.patching.alignment import Unaligned
from hopdepth.patching.pairs import EncodedPair, encode_pair
from hopdepth.prompts.joining import encode_prompts
from hopdepth.prompts.tokens import token_texts

log = logging.getLogger(__name__)

ENGINES = ("fast", "nnsight")
SITES = (RESIDUAL, ATTENTION, MLP)


class NoFlip(HopdepthError):
    """Both prompts have the same top token, so there is nothing to recover."""


@analysing
def patch(
    model: Model,
    source: str,
    target: str,
    positions: Iterable[int] | None = None,
    *,
    engine: str = "fast",
    candidates: Sequence[str] = (),
    site: str = "residual",
    answers: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Put the state of `source` into the run of `target`, at each layer and position in turn.

    `site` may instead be the output of `attention` or of the `mlp`, in the block that makes the layer. The two
    `answers`, the source's and the target's, are compared; by default the top tokens are, and must differ.
    `positions` count the target's tokens from 0, a BOS included; None means all that the source has too. What all
    `candidates` begin with is added to the prompts.
    """
    if site not in SITES:
        raise HopdepthError(f"Unknown site {site!r}. Choose from: {', '.join(SITES)}.")
    pair = _encoded(model, source, target, candidates, answers)
    partner = pair.alignment.partner[1]
    usable = np.flatnonzero(partner >= 0).tolist()
    if not isinstance(positions, Iterable | None):
        raise HopdepthError(f"positions must be a list of token indices, such as [{positions}], not {positions!r}.")
    chosen = list(usable if positions is None else positions)
    if not chosen or not all(
        isinstance(place, Integral) and 0 <= int(place) < len(partner) and partner[int(place)] >= 0 for place in chosen
    ):
        but = f" but {np.flatnonzero(partner < 0).tolist()}, which the source lacks" * (len(usable) < len(partner))
        raise HopdepthError(f"positions must be token indices from 0 to {len(partner) - 1}{but}, not {chosen}.")
    chosen = list(dict.fromkeys(map(int, chosen)))
    layers = range(model.layers + 1) if site == RESIDUAL else model.layers_with(site)
    copies = [Copy(Site(layer, site, [place]), 0, [partner[place]]) for layer in layers for place in chosen]
    table = _of_one_pair(model, pair, copies, engine)
    table.insert(1, "position", chosen * len(layers))
    table.insert(2, "token", token_texts(model, [pair.prompts[1][place] for place in table.position]))
    return table if len(partner) == len(pair.prompts[0]) else table.assign(source_position=partner[table.position])


@analysing
def patch_heads(model: Model, source: str, target: str, *, answers: Sequence[str] | None = None) -> pd.DataFrame:
    """Put one attention head's output in `source`, at every position, into the run of `target`, for each in turn."""
    pair = _encoded(model, source, target, (), answers)
    places = np.flatnonzero((partner := pair.alignment.partner[1]) >= 0).tolist()
    heads = [(layer, head) for layer in model.layers_with(HEAD) for head in range(model.parts[layer - 1].heads)]
    table = _of_one_pair(
        model, pair, [Copy(Site(layer, HEAD, places, head), 0, partner[places].tolist()) for layer, head in heads]
    )
    table.insert(1, "head", [head for _, head in heads])
    return table


def _encoded(
    model: Model, source: str, target: str, candidates: Sequence[str], answers: Sequence[str] | None
) -> EncodedPair:
    try:
        return encode_pair(model, source, target, listed("candidates", candidates), answers)
    except Unaligned as reason:
        first, second = (token_texts(model, tokens) for tokens in encode_prompts(model, [source, target]))
        raise HopdepthError(f"The two prompts {reason}. For {model.name} they are {first} and {second}.") from None


def _of_one_pair(model: Model, pair: EncodedPair, copies: list[Copy], engine: str = "fast") -> pd.DataFrame:
    table = score(model, [pair], copies, engine)
    if table.empty:
        raise NoFlip(
            f"{model.name} has the same top token for both prompts, or the same lead of one answer over the other, "
            "so recovery is not defined. Name the two `answers`, or try another pair."
        )
    if table.source_logit_diff[0] < table.target_logit_diff[0]:
        log.warning("%s favours the source's answer more in the target than in the source.", model.name)
    return table.drop(columns="source")


@analysing
def score(model: Model, pairs: Sequence[EncodedPair], copies: Sequence[Copy], engine: str) -> pd.DataFrame:
    """A row for each copy, under its number, of the pairs whose top tokens differ.

    The pairs' prompts are numbered in order, so a copy goes into the run of `source ^ 1`.
    """
    if engine not in ENGINES:
        raise HopdepthError(f"Unknown engine {engine!r}. Choose from: {', '.join(ENGINES)}.")
    prompts, named = [side for pair in pairs for side in pair.prompts], np.ravel([pair.answers for pair in pairs])
    runs = [*map(Run, range(len(prompts))), *(Run(copy.source ^ 1, [copy]) for copy in copies)]
    if engine == "nnsight" and copies[0].site.part == RESIDUAL:
        states = reference.last_states(model, prompts, runs)
    else:
        (states,) = run(
            model if engine == "fast" else model.without_the_fast_pass(), prompts, [Read(model.layers)], runs
        )
    tops = [model.logits(some).argmax(-1) for some in states[: len(prompts)].split(model.most_read_out)]
    top = np.where(named >= 0, named, torch.cat(tops).cpu())
    # For each run, the logit of its source's token less that of the other. A clean run is its own source.
    sources = np.array([*range(len(prompts)), *(copy.source for copy in copies)])
    compared = torch.as_tensor(np.column_stack([top[sources], top[sources ^ 1]]), device=model.device)
    logits = model.require_finite(model.token_logits(states, compared)).cpu().double().numpy()
    clean, patched = np.split(logits[:, 0] - logits[:, 1], [len(prompts)])
    source, top_text = sources[len(prompts) :], np.array(token_texts(model, top.tolist()), dtype=object)
    gap = clean[source] + clean[source ^ 1]
    table = pd.DataFrame(
        {
            "source": source,
            "layer": [copy.site.layer for copy in copies],
            "logit_diff": patched,
            "recovery": (patched + clean[source ^ 1]) / np.where(gap == 0, np.nan, gap),
            "source_logit_diff": clean[source],
            "target_logit_diff": -clean[source ^ 1],
            "source_top": top_text[source],
            "target_top": top_text[source ^ 1],
        }
    )
    return table[(top[source] != top[source ^ 1]) & (gap != 0)]
