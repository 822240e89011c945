"""Recovery at the replaced and at the final token, in both directions, over many pairs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hopdepth.engine.model import Model
from hopdepth.engine.sites import Copy, Run, Site
from hopdepth.patching.flips import find_flips
from hopdepth.patching.pairs import EncodedPair
from hopdepth.patching.recovery import patched
from hopdepth.tasks.records import Pair

_COLUMNS = {
    **{"pair_id": "str", "story_id": "str", "hops": "int64", "link": "int64", "source": "str", "site": "str"},
    **{"layer": "int64", "position": "int64", "logit_diff": "float64", "recovery": "float64"},
    **{
        "source_logit_diff": "float64",
        "target_logit_diff": "float64",
        "source_top": "str",
        "target_top": "str",
    },
}


def recovery_curves(
    model: Model, pairs: Sequence[Pair], wanted: int, *, engine: str = "fast"
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The curves of up to `wanted` flipped pairs for each hop count and link, and how many flipped."""
    searches = find_flips(model, pairs, wanted)
    curves = _curves(model, [one for search in searches.values() for one in search.flipped], engine)
    kept = curves.groupby(["hops", "link"]).pair_id.nunique()
    flips = pd.DataFrame(
        {
            "hops": hops,
            "link": link,
            "candidates": len(search.candidates),
            "skipped": search.skipped.total(),
            "examined": search.examined,
            "flipped": kept.get((hops, link), 0),
            "skipped_because": "; ".join(f"{count} {reason}" for reason, count in search.skipped.items()),
        }
        for (hops, link), search in searches.items()
    )
    # A search that stops at its last wanted flip always ends on one. Leaving that pair out makes the rate unbiased.
    stopped = np.array([len(search.flipped) == wanted and search.examined > 1 for search in searches.values()])
    rate = (np.array([len(search.flipped) for search in searches.values()]) - stopped) / (flips.examined - stopped)
    return curves, flips.assign(flip_rate=rate, layers=model.layers)


def _curves(model: Model, flipped: list[tuple[Pair, EncodedPair]], engine: str) -> pd.DataFrame:
    if not flipped:
        return pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)
    pairs, encoded = zip(*flipped, strict=True)
    cells = [
        (name, place, Copy(Site(layer, positions=[place]), 2 * number + side, [one.alignment.partner[1 - side][place]]))
        for number, one in enumerate(encoded)
        for side in (0, 1)
        for name, place in (("replaced", one.alignment.replaced[1 - side]), ("final", len(one.prompts[1 - side]) - 1))
        for layer in range(model.layers + 1)
    ]
    sources = [copy.source for *_, copy in cells]
    _, table = patched(model, encoded, [Run(copy.source ^ 1, [copy]) for *_, copy in cells], engine)
    places = pd.DataFrame(
        [(name, place, copy.site.layer) for name, place, copy in cells], columns=["site", "position", "layer"]
    )
    noted = table.attrs
    table = table.join(places.assign(source=sources)).reset_index(drop=True)

    about = pd.DataFrame(
        [(pair.id, pair.story_id, pair.hops, pair.link) for pair in pairs],
        columns=["pair_id", "story_id", "hops", "link"],
    )
    table = pd.concat([about.iloc[table.source // 2].reset_index(drop=True), table], axis=1)
    table["source"] = np.where(table.source % 2 == 0, "original", "counterfactual")
    table = table[list(_COLUMNS)].astype(_COLUMNS | {"hops": about.hops.dtype})
    if clusters := {pair.id: pair.details["cluster"] for pair in pairs if "cluster" in pair.details}:
        table["cluster"] = table.pair_id.map(clusters)
    return table.assign(**noted).sort_values(["hops", "link", "pair_id"], kind="stable")
