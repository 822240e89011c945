"""Each measure's slope by itself, in the paper's way: over all stories, and with nothing held fixed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hopdepth.analyses.registry import measures
from hopdepth.depth.samples import Sample
from hopdepth.depth.slope import Slope, over_seeds
from hopdepth.depth.trends import FALLS, FLAT, RISES, UNCLEAR, fit, trend_of

UNSOLVED = "unsolved"


@dataclass(frozen=True)
class Fit:
    sample: Sample
    term: str
    of_all: Slope | None
    of_crossed: Slope | None


def fit_all(samples: Sequence[Sample]) -> list[Fit]:
    fits = []
    for sample in samples:
        known, crossed = sample.depths.dropna(subset="depth"), sample.depths[sample.depths.crossed]
        for term, beside in sample.fits:
            of_all = fit(known, term, beside)
            fits.append(Fit(sample, term, of_all, of_all if len(crossed) == len(known) else fit(crossed, term, beside)))
    return fits


def slope_table(fits: Sequence[Fit]) -> pd.DataFrame:
    """A row for each seed and epoch, with plain 95% intervals."""
    rows = ({**f.sample.labels, "term": f.term, **_numbers(f.of_all, f.of_crossed, [f.sample])} for f in fits)
    return _named_accuracy(pd.DataFrame(rows).astype({"seed": "Int64", "epoch": "Int64", "layers": "Int64"}))


def verdict_table(fits: Sequence[Fit]) -> pd.DataFrame:
    """A row for each finished model, its seeds together. Rows of one measure and term are corrected together."""
    groups: dict[tuple[tuple[str, Any], ...], list[Fit]] = defaultdict(list)
    for one in fits:
        if one.sample.labels["finished"]:
            labels = {
                key: value for key, value in one.sample.labels.items() if key not in ("seed", "epoch", "finished")
            }
            groups[*labels.items(), ("term", one.term)].append(one)
    comparisons = Counter((seeds[0].sample.labels["measure"], seeds[0].term) for seeds in groups.values())

    rows = []
    for items, seeds in groups.items():
        row, samples = dict(items), [one.sample for one in seeds]
        count = comparisons[row["measure"], row["term"]]
        of_all, of_crossed = (
            _pooled([getattr(one, part) for one in seeds], count) for part in ("of_all", "of_crossed")
        )
        row |= _numbers(of_all, of_crossed, samples)
        margin = min(sample.margin for sample in samples)
        trend = verdict_of(row["measure"], margin, of_all, of_crossed)
        each = pd.Series({one.sample.labels["seed"]: one.of_all.slope if one.of_all else np.nan for one in seeds})
        row |= {"verdict": trend if all(sample.solved for sample in samples) else UNSOLVED, "trend": trend}
        row |= {"margin": margin, "comparisons": count, "seeds": len(seeds), "seed_sd": each.std()}
        row["seed_slopes"] = "; ".join(f"{seed}: {value:.4g}" for seed, value in each.items()) if len(each) > 1 else ""
        rows.append(row)
    return _named_accuracy(pd.DataFrame(rows).astype({"layers": "Int64"}))


def _named_accuracy(table: pd.DataFrame) -> pd.DataFrame:
    """Table 2 has an `accuracy` too, which is that of the top token."""
    return table.assign(candidate_accuracy=table.accuracy)


def verdict_of(measure: str, margin: float, *slopes: Slope | None) -> str:
    """All must agree: falling accuracy alone can make a slope over all stories, and who is left one over the rest."""
    words = dict(zip((RISES, FALLS, FLAT), (*(measures()[measure].verdicts or (RISES, FALLS)), FLAT), strict=True))
    first, *others = {trend_of(slope, margin) for slope in slopes}
    return UNCLEAR if others else words.get(first, UNCLEAR)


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
