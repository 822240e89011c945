"""Recovery scores for the cells of a pair."""

import logging
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from numbers import Integral

import numpy as np
import pandas as pd

from hopdepth.engine.foreign import is_spread
from hopdepth.engine.model import Model, analysing
from hopdepth.errors import HopdepthError, listed
from hopdepth.patching import fast, hooks, reference
from hopdepth.patching.alignment import Unaligned
from hopdepth.patching.cells import Cells, site_modules
from hopdepth.patching.pairs import EncodedPair, encode_pair
from hopdepth.prompts.tokens import encode_prompts, token_texts

log = logging.getLogger(__name__)

ENGINES = {"fast": fast.logit_diffs, "nnsight": reference.logit_diffs, "hooks": hooks.logit_diffs}
SITES = ("residual", "attention", "mlp")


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
    if not chosen or not all(isinstance(place, Integral) and place in usable for place in chosen):
        but = f" but {np.flatnonzero(partner < 0).tolist()}, which the source lacks" * (len(usable) < len(partner))
        raise HopdepthError(f"positions must be token indices from 0 to {len(partner) - 1}{but}, not {chosen}.")
    chosen = list(dict.fromkeys(map(int, chosen)))
    layers = list(range(model.layers + 1)) if site == "residual" else _layers_with(model, site)
    layer, position = np.repeat(layers, len(chosen)), np.tile(chosen, len(layers))
    cells = Cells(
        list(pair.prompts), [pair.alignment], 0 * layer, layer, position, site, answers=np.array(pair.answers)
    )
    table = _of_one_pair(model, cells, engine)
    table.insert(2, "token", token_texts(model, [pair.prompts[1][place] for place in table.position]))
    return table if len(partner) == len(pair.prompts[0]) else table.assign(source_position=partner[table.position])


@analysing
def patch_heads(model: Model, source: str, target: str, *, answers: Sequence[str] | None = None) -> pd.DataFrame:
    """Put one attention head's output in `source`, at every position, into the run of `target`, for each in turn."""
    pair, layers = _encoded(model, source, target, (), answers), _layers_with(model, "head")
    layer, head = np.repeat(layers, model.heads), np.tile(np.arange(model.heads), len(layers))
    start = np.full(len(layer), pair.alignment.first)
    cells = Cells(list(pair.prompts), [pair.alignment], 0 * layer, layer, start, "head", head, np.array(pair.answers))
    return _of_one_pair(model, cells, "fast").rename(columns={"position": "head"}).assign(head=head)


def _encoded(
    model: Model, source: str, target: str, candidates: Sequence[str], answers: Sequence[str] | None
) -> EncodedPair:
    try:
        return encode_pair(model, source, target, listed("candidates", candidates), answers)
    except Unaligned as reason:
        first, second = (token_texts(model, tokens) for tokens in encode_prompts(model, [source, target]))
        raise HopdepthError(f"The two prompts {reason}. For {model.name} they are {first} and {second}.") from None


def _layers_with(model: Model, site: str) -> list[int]:
    if not (layers := [layer for layer in range(1, model.layers + 1) if site_modules(model, site, layer)]):
        raise HopdepthError(f"No block of {model.name} has the site '{site}'.")
    return layers


def _of_one_pair(model: Model, cells: Cells, engine: str) -> pd.DataFrame:
    table = score(model, cells, engine)
    if table.empty:
        raise NoFlip(
            f"{model.name} has the same top token for both prompts, or the same lead of one answer over the other, "
            "so recovery is not defined. Name the two `answers`, or try another pair."
        )
    if table.source_logit_diff[0] < table.target_logit_diff[0]:
        log.warning("%s favours the source's answer more in the target than in the source.", model.name)
    return table.drop(columns="source")


def score(model: Model, cells: Cells, engine: str) -> pd.DataFrame:
    """A row for each cell of the pairs whose top tokens differ."""
    if engine not in list(ENGINES):
        raise HopdepthError(f"Unknown engine {engine!r}. Choose from: {', '.join(ENGINES)}.")
    if engine == "fast" and not model.packs(longest := max(map(len, cells.prompts))):
        if longest <= model.fast_length:
            log.warning("%s has hooks or modules that are not its own; using plain passes.", model.name)
        elif model.fast_length:
            log.warning("The fast engine takes %d tokens of %s; using plain passes.", model.fast_length, model.name)
        engine = "nnsight" if find_spec("nnsight") and not is_spread(model.network) else "hooks"
    diffs = (ENGINES[engine] if engine == "fast" or cells.site == "residual" else hooks.logit_diffs)(model, cells)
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
    return table[(top[source] != top[target]) & (gap != 0)].reset_index(drop=True)
