"""Depths and verdicts, on cases worked by hand."""

import numpy as np
import pandas as pd
import pytest

from hopdepth.depth.verdicts import DepthSample, answer_depth_sentences, fit_samples, slope_table, verdict_table
from hopdepth.measures import lens as by_lens
from hopdepth.measures.patching import crossing
from hopdepth.measures.skipping import skipping_centre

HOPS = np.repeat(np.arange(2, 8), 40)
NOISE = np.tile([-0.2, 0.2], 120)
LABELS = {
    "model": "m",
    "regime": "pretrained",
    "control": "paper",
    "seed": None,
    "epoch": None,
    "finished": True,
    "measure": "answer",
}


def by_layer(column, **stories):
    """A result table, from each named story's values at the layers 0, 1, 2 and so on."""
    return pd.DataFrame(
        {"story_id": name, "hops": 2, "layer": layer, column: value}
        for name, values in stories.items()
        for layer, value in enumerate(values)
    )


def test_answer_depth_is_where_the_answer_stays_and_an_unsolved_story_is_one_past_the_last():
    lens = by_layer("constrained_correct", c=[1, 0, 1, 1], b=[1, 1, 1, 1], a=[1, 1, 1, 0], d=[0, 0, 0, 1])
    depths = by_lens.answer_depth(lens.astype({"constrained_correct": bool}))
    assert depths.depth.tolist() == [2, 0, 4, 3] and depths.crossed.tolist() == [True, True, False, True]
    assert depths.depth_share.tolist() == pytest.approx([2 / 3, 0, 4 / 3, 1])


def test_plausibility_depth_is_the_first_crossing():
    depths = by_lens.plausibility_depth(by_layer("p_family", b=[0, 0.5, 0.1, 0.9], a=[0, 0.1, 0.4, 0.49]), 0.5)
    assert depths.depth.tolist() == [1, 4] and depths.crossed.tolist() == [True, False]


def test_patching_crossings_are_the_last_and_the_lasting_one():
    sites = {"replaced": [1, 0.4, 0.6, 0.5, 0, 0, 0], "final": [0, 0, 0.7, 0.2, 0.5, 0.8, 1]}
    curves = pd.concat(by_layer("recovery", s=values).assign(site=site) for site, values in sites.items())
    curves = curves.assign(pair_id="p", link=1).reset_index(drop=True)
    depths = {name: crossing(curves, name).depth.item() for name in ("leaves", "arrives", "span")}
    assert depths == {"leaves": 2, "arrives": 5, "span": 3}


def test_the_centre_of_skipping_weighs_help_and_harm_alike():
    skips = by_layer("effect", a=[9, 0.3, 0, -0.1], b=[9, 0, 0, 0]).query("layer > 0")
    depths = skipping_centre(skips)
    assert depths.depth[0] == pytest.approx(1.5) and depths.crossed.tolist() == [True, False]


def sample(depth, *, solved=True, count=240, **labels):
    """A sample of `count` stories with these depths, in a model of 12 layers."""
    depths = pd.DataFrame({"story_id": range(240), "cluster": range(240), "hops": HOPS, "depth": depth, "layers": 12})
    depths = depths.assign(crossed=depths.depth <= 12)[:: 240 // count]
    accuracy = depths.crossed.mean()
    return DepthSample(LABELS | labels, depths, accuracy, majority_guess=0.1, solved=solved, margin=0.12)


def verdicts(*samples):
    return verdict_table(fit_samples(samples))


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        (sample(HOPS + NOISE), "later"),
        (sample(12 - HOPS + NOISE), "earlier"),
        (sample(8 + NOISE), "flat"),
        (sample(6 + 25 * NOISE), "unclear"),
        (sample(HOPS + NOISE, solved=False), "unsolved"),
        (sample(8, count=8), "unclear"),
        (sample(13), "unclear"),
        (sample(9 - HOPS + NOISE, measure="leaves"), "earlier"),
        (sample(HOPS + NOISE, measure="arrives"), "later"),
        (sample(HOPS + NOISE, measure="span"), "longer span"),
    ],
)
def test_each_verdict(case, verdict):
    assert verdicts(case).verdict.item() == verdict


def test_falling_accuracy_alone_is_not_more_depth():
    row = verdicts(sample(np.where(np.arange(240) % 40 < 4 * HOPS, 13, 8 + NOISE))).iloc[0]
    assert row.low > 0 and row.crossed_slope == pytest.approx(0, abs=1e-9)
    assert (row.verdict, row.never_crossed, row.n) == ("unclear", 108, 240)


def test_seeds_share_a_row_and_rows_of_one_measure_are_corrected_together():
    samples = [
        sample(0.9 * HOPS + NOISE, regime="LoRA", seed=0, epoch=2),
        sample(HOPS + NOISE, regime="LoRA", seed=1, epoch=2),
        sample(1.1 * HOPS + NOISE, regime="LoRA", seed=2, epoch=2),
        sample(HOPS + NOISE),
        sample(NOISE, measure="span"),
        sample(NOISE, regime="LoRA", finished=False),
    ]
    table = verdicts(*samples)
    uncorrected = slope_table(fit_samples(samples))
    assert table.comparisons.tolist() == [2, 2, 1] and len(uncorrected) == 6 and table.high[1] > uncorrected.high[3]
    assert (table.seed_slopes[0], table.seed_sd[0]) == ("0: 0.9; 1: 1; 2: 1.1", pytest.approx(0.1))
    assert table.slope_share[0] == pytest.approx(1 / 12)
    finetuned, pretrained = answer_depth_sentences(table)["m"]
    assert "m shows its answer later on harder problems: +1.00 (" in pretrained and "deviation of 0.10" in finetuned


def test_a_slope_that_is_not_measured_is_called_unknown():
    only_the_easiest_cross = sample(np.where(HOPS.min() == HOPS, 8, 13))
    (sentence,) = answer_depth_sentences(verdicts(only_the_easiest_cross))["m"]
    assert "layers a hop over all stories and unknown among those it solves" in sentence
