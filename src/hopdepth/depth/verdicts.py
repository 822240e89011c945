"""Slopes for every sample, and what each says about depth."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hopdepth.analyses.registry import measures
from hopdepth.depth.samples import Sample
from hopdepth.depth.slope import FEWEST_CLUSTERS, Slope, Unidentified, depth_slope, over_seeds

NO_EFFECT, INCONCLUSIVE, NOT_SOLVED = "no effect", "inconclusive", "task not solved"


@dataclass(frozen=True)
class Fit:
    sample: Sample
    term: str
    of_all: Slope | None
    of_crossed: Slope | None


def fit_all(samples: Sequence[Sample], seed: int) -> list[Fit]:
    def slope(depths: pd.DataFrame, term: str, beside: Sequence[str]) -> Slope | None:
        try:
            return depth_slope(depths, seed=seed, term=term, beside=beside)
        except Unidentified:
            return None

    fits = []
    for sample in samples:
        known, crossed = sample.depths.dropna(subset="depth"), sample.depths[sample.depths.crossed]
        for term, beside in sample.fits:
            of_all = slope(known, term, beside)
            fits.append(
                Fit(sample, term, of_all, of_all if len(crossed) == len(known) else slope(crossed, term, beside))
            )
    return fits


def slope_table(fits: Sequence[Fit]) -> pd.DataFrame:
    """A row for each seed and epoch, with plain 95% intervals."""
    rows = ({**f.sample.labels, "term": f.term, **_numbers(f.of_all, f.of_crossed, [f.sample])} for f in fits)
    return _named_accuracy(pd.DataFrame(rows).astype({"seed": "Int64", "epoch": "Int64", "layers": "Int64"}))


def verdict_table(fits: Sequence[Fit], margin: float) -> pd.DataFrame:
    """A row for each finished model, its seeds together. Rows of one measure and term are corrected together."""
    groups: dict[tuple[tuple[str, Any], ...], list[Fit]] = defaultdict(list)
    for fit in fits:
        if fit.sample.labels["finished"]:
            labels = {
                key: value for key, value in fit.sample.labels.items() if key not in ("seed", "epoch", "finished")
            }
            groups[*labels.items(), ("term", fit.term)].append(fit)
    comparisons = Counter((seeds[0].sample.labels["measure"], seeds[0].term) for seeds in groups.values())

    rows = []
    for items, seeds in groups.items():
        row, samples = dict(items), [fit.sample for fit in seeds]
        count = comparisons[row["measure"], row["term"]]
        of_all, of_crossed = (
            _pooled([getattr(fit, part) for fit in seeds], count) for part in ("of_all", "of_crossed")
        )
        row |= _numbers(of_all, of_crossed, samples)
        trend = read_trend(of_all, of_crossed, margin * row["layers"], measures()[row["measure"]].verdicts)
        each = pd.Series({fit.sample.labels["seed"]: fit.of_all.slope if fit.of_all else np.nan for fit in seeds})
        row |= {"verdict": trend if all(sample.solved for sample in samples) else NOT_SOLVED, "trend": trend}
        row |= {"margin": margin * row["layers"], "comparisons": count, "seeds": len(seeds), "seed_sd": each.std()}
        row["seed_slopes"] = "; ".join(f"{seed}: {value:.4g}" for seed, value in each.items()) if len(each) > 1 else ""
        rows.append(row)
    return _named_accuracy(pd.DataFrame(rows).astype({"layers": "Int64"}))


def _named_accuracy(table: pd.DataFrame) -> pd.DataFrame:
    """Table 2 has an `accuracy` too, which is that of the top token."""
    return table.assign(candidate_accuracy=table.accuracy)


def read_trend(of_all: Slope | None, of_crossed: Slope | None, margin: float, words: tuple[str, str]) -> str:
    """Both slopes must agree: falling accuracy alone can make the first, and who is left can make the second."""
    if not of_all or not of_crossed or min(of_all.clusters, of_crossed.clusters) < FEWEST_CLUSTERS:
        return INCONCLUSIVE
    low, high = min(of_all.low, of_crossed.low), max(of_all.high, of_crossed.high)
    if -margin < low and high < margin:
        return NO_EFFECT
    return words[0] if low > 0 else words[1] if high < 0 else INCONCLUSIVE


def _pooled(slopes: list[Slope | None], comparisons: int) -> Slope | None:
    return over_seeds([one for one in slopes if one]).corrected(comparisons) if all(slopes) else None


def _numbers(of_all: Slope | None, of_crossed: Slope | None, samples: list[Sample]) -> dict[str, Any]:
    depths = pd.concat(sample.depths for sample in samples)
    layers = depths.layers.max() if len(depths) else np.nan
    numbers = {
        prefix + name: getattr(slope, name, np.nan)
        for prefix, slope in (("", of_all), ("crossed_", of_crossed))
        for name in ("slope", "low", "high")
    }
    return numbers | {
        **{f"{name}_share": numbers[name] / layers for name in ("slope", "low", "high")},
        "accuracy": np.mean([sample.accuracy for sample in samples]),
        "majority_guess": samples[0].majority_guess,
        "n": len(depths),
        "never_crossed": int((~depths.crossed).sum()),
        "clusters": depths.cluster.nunique(),
        "layers": layers,
    }
