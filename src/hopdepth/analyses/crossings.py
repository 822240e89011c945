"""A depth in layers for each story or pair. One that never crosses has `crossed` false, and the depth L + 1."""

import numpy as np
import pandas as pd

_HALF = 0.5


def answer_depth(lens: pd.DataFrame) -> pd.DataFrame:
    """The layer from which the right answer stays the top candidate."""
    return _table(lens, ["story_id"], _stays_from(lens, ["story_id"], lens.constrained_correct))


def plausibility_depth(lens: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """The first layer at which the candidates together have `threshold` of the probability."""
    reached = lens.layer.where(lens.p_family >= threshold, lens.layer.max() + 1)
    return _table(lens, ["story_id"], reached.groupby(lens.story_id).min())


def skipping_centre(skips: pd.DataFrame) -> pd.DataFrame:
    """The mean layer, weighted by how far leaving out its block moves the answer. NaN if no block does."""
    size = skips.effect.abs()
    total = size.groupby(skips.story_id).sum()
    return _table(skips, ["story_id"], (size * skips.layer).groupby(skips.story_id).sum() / total.where(total > 0))


def patching_depths(curves: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """For one direction's curves: where the change leaves its token, where it arrives, and the layers between."""
    keys = ["pair_id", "story_id", "link"]
    replaced, final = (curves[curves.site == site] for site in ("replaced", "final"))
    # Recovery is 1 at the replaced token's layer 0 and at the final token's layer L, so both always exist.
    leaves = replaced.layer.where(replaced.recovery > _HALF).groupby([replaced[key] for key in keys]).max()
    arrives = _stays_from(final, keys, final.recovery > _HALF)
    depths = {"leaves": leaves, "arrives": arrives, "span": arrives - leaves}
    return {name: _table(curves, keys, depth) for name, depth in depths.items()}


def _stays_from(table: pd.DataFrame, keys: list[str], holds: pd.Series) -> pd.Series:
    return (table.layer + 1).where(~holds, 0).groupby([table[key] for key in keys]).max()


def _table(source: pd.DataFrame, keys: list[str], depth: pd.Series) -> pd.DataFrame:
    layers = source.layer.max() if len(source) else np.nan
    table = source.groupby(keys, sort=False).hops.first().to_frame().assign(depth=depth.astype(float)).reset_index()
    return table.assign(depth_share=table.depth / layers, crossed=table.depth <= layers, layers=layers)
