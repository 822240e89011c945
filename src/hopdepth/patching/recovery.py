"""Recovery scores for the cells of a pair."""

import logging
from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np
import pandas as pd

from hopdepth.engine.model import Model
from hopdepth.engine.tokens import encode_prompts, replaced_position, token_texts
from hopdepth.errors import HopdepthError
from hopdepth.patching import fast, reference
from hopdepth.patching.cells import Cells

log = logging.getLogger(__name__)
ENGINES = {"fast": fast.logit_diffs, "nnsight": reference.logit_diffs}


class NoFlip(HopdepthError):
    """Both prompts have the same top token, so there is nothing to recover."""


def patch(
    model: Model,
    source: str,
    target: str,
    positions: Iterable[int] | None = None,
    *,
    engine: str = "fast",
    candidates: Sequence[str] = (),
) -> pd.DataFrame:
    """Put the state of `source` into the run of `target`, at each layer and position in turn.

    The prompts must differ in exactly one token and have different top tokens. `positions` count tokens from
    0, a BOS included; None means all. What all `candidates` begin with is added to the prompts.
    """
    prompts = encode_prompts(model, [source, target], candidates)
    length, replaced = len(prompts[0]), replaced_position(*prompts)
    if replaced is None:
        raise HopdepthError(
            "The two prompts must have equal length and differ in exactly one token. For "
            f"{model.name} they are {token_texts(model, prompts[0])} and {token_texts(model, prompts[1])}."
        )
    if not isinstance(positions, Iterable | None):
        raise HopdepthError(f"positions must be a list of token indices, such as [{positions}], not {positions!r}.")
    chosen = list(range(length) if positions is None else positions)
    if not chosen or not all(isinstance(place, Integral) and place in range(length) for place in chosen):
        raise HopdepthError(f"positions must be token indices from 0 to {length - 1}, not {chosen}.")
    chosen = list(dict.fromkeys(map(int, chosen)))
    layer, position = np.repeat(np.arange(model.layers + 1), len(chosen)), np.tile(chosen, model.layers + 1)
    table = score(model, Cells(prompts, np.array([replaced]), np.zeros_like(layer), layer, position), engine)
    if table.empty:
        raise NoFlip(
            f"{model.name} has the same top token for both prompts, so recovery is not defined. Try another pair."
        )
    table.insert(3, "token", token_texts(model, [prompts[1][place] for place in table.position]))
    return table.drop(columns="source")


def score(model: Model, cells: Cells, engine: str) -> pd.DataFrame:
    """A row for each cell of the pairs whose top tokens differ."""
    if engine not in list(ENGINES):
        raise HopdepthError(f"Unknown engine {engine!r}. Choose from: {', '.join(ENGINES)}.")
    if engine == "fast" and not model.packs(longest := max(map(len, cells.prompts))):
        if longest <= model.fast_length:
            log.warning("%s has hooks or modules that are not its own; using nnsight.", model.name)
        elif model.fast_length:
            log.warning("The fast engine takes %d tokens of %s; using nnsight.", model.fast_length, model.name)
        engine = "nnsight"
    diffs = ENGINES[engine](model, cells)
    clean, patched = (model.require_finite(part).double().numpy() for part in (diffs.clean, diffs.patched))
    top, source, target = diffs.top.numpy(), cells.source, cells.source ^ 1
    top_text = np.array(token_texts(model, top.tolist()), dtype=object)
    table = pd.DataFrame(
        {
            "source": source,
            "layer": cells.layer,
            "position": cells.position,
            "logit_diff": patched,
            "source_logit_diff": clean[source],
            "target_logit_diff": -clean[target],
            "source_top": top_text[source],
            "target_top": top_text[target],
        }
    )
    gap = table.source_logit_diff - table.target_logit_diff
    table.insert(4, "recovery", ((table.logit_diff - table.target_logit_diff) / gap).clip(lower=0))
    return table[(top[source] != top[target]) & (gap > 0)].reset_index(drop=True)
