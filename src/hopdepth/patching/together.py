"""Patching a set of heads or tokens at once, beside random sets of the same size."""

import random
from collections.abc import Iterable, Sequence

import pandas as pd

from hopdepth.engine.model import Model, analysing
from hopdepth.engine.sites import HEAD, Site
from hopdepth.errors import HopdepthError, listed, whole_number
from hopdepth.patching.many import over_pairs
from hopdepth.patching.pairs import require_pair
from hopdepth.patching.recovery import every_head, of_one_pair


@analysing
@over_pairs("source", "target")
def patch_together(
    model: Model,
    source: str,
    target: str,
    answers: Sequence[str] | None = None,
    *,
    heads: Sequence[str] | None = None,
    layer: int | None = None,
    positions: Iterable[int] | None = None,
    controls: int = 10,
    seed: int = 0,
) -> pd.DataFrame:
    """Patch all of `heads`, such as "10.9", or else the states of one `layer`, at all of `positions`.

    Each of `controls` patches as many other heads, or other tokens, drawn at random. Tokens before the first that
    differs are never drawn, since patching them does nothing.
    """
    if (heads is None) == (layer is None):
        raise HopdepthError("Give either `heads`, or a `layer` with `positions`.")
    pair = require_pair(model, source, target, (), answers)
    places = pair.places(positions)
    if heads is not None:
        sites = {f"{own}.{head}": Site(own, HEAD, places, head) for own, head in every_head(model)}
        chosen = list(dict.fromkeys(listed("heads", heads)))
        if not chosen or not all(isinstance(name, str) and name in sites for name in chosen):
            raise HopdepthError(f"heads must be texts from '{next(iter(sites))}' to '{list(sites)[-1]}', not {chosen}.")
        others = [name for name in sites if name not in chosen]
    else:
        if layer is None or layer not in range(model.layers + 1):
            raise HopdepthError(f"layer must be from 0 to {model.layers}, not {layer!r}.")
        sites = {str(place): Site(int(layer), positions=[place]) for place in pair.places(None)}
        chosen = list(map(str, places))
        others = [name for name in sites if name not in chosen and int(name) >= pair.alignment.first]
    if whole_number("controls", controls, 0) and len(others) < len(chosen):
        raise HopdepthError(f"A control needs {len(chosen)} others, and there are {len(others)}. Set controls=0.")
    rng = random.Random(f"{whole_number('seed', seed, 0)}:{pair.prompts}")
    draws = [chosen, *(rng.sample(others, len(chosen)) for _ in range(controls))]
    table = pd.DataFrame({"control": [own is not chosen for own in draws], "patched": list(map(" ".join, draws))})
    return table.join(of_one_pair(model, pair, [[pair.copy(sites[name]) for name in own] for own in draws]))
