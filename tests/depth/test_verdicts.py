"""Depths, verdicts and observations, on cases worked by hand."""

import numpy as np
import pandas as pd
import pytest

from hopdepth.analyses import lens as by_lens
from hopdepth.analyses.patching import crossing
from hopdepth.analyses.skipping import skipping_centre
from hopdepth.depth.samples import Sample, samples
from hopdepth.depth.sentences import answers
from hopdepth.depth.verdicts import fit_all, slope_table, verdict_table
from hopdepth.paper.observations import observation_tables
from hopdepth.runtime.files import write_json
from hopdepth.study import questions
from hopdepth.study.naming import StorySet
from hopdepth.study.outputs import files_of
from hopdepth.study.plan import Study
from hopdepth.tables import write_table
from hopdepth.tasks.records import write_records

HOPS = np.repeat(np.arange(2, 8), 40)
WOBBLE = np.tile([-0.2, 0.2], 120)


def by_layer(column, **stories):
    return pd.DataFrame(
        {"story_id": name, "hops": 2, "layer": layer, column: value}
        for name, values in stories.items()
        for layer, value in enumerate(values)
    )


def test_answer_depth_is_where_the_answer_stays_and_an_unsolved_story_is_one_past_the_last():
    lens = by_layer("constrained_correct", c=[1, 0, 1, 1], b=[1, 1, 1, 1], a=[1, 1, 1, 0], d=[0, 0, 0, 1])
    found = by_lens.answer_depth(lens.astype({"constrained_correct": bool}))
    assert found.depth.tolist() == [2, 0, 4, 3] and found.crossed.tolist() == [True, True, False, True]
    assert found.depth_share.tolist() == pytest.approx([2 / 3, 0, 4 / 3, 1])


def test_plausibility_depth_is_the_first_crossing():
    found = by_lens.plausibility_depth(by_layer("p_family", b=[0, 0.5, 0.1, 0.9], a=[0, 0.1, 0.4, 0.49]), 0.5)
    assert found.depth.tolist() == [1, 4] and found.crossed.tolist() == [True, False]


def test_patching_crossings_are_the_last_and_the_lasting_one():
    sites = {"replaced": [1, 0.4, 0.6, 0.5, 0, 0, 0], "final": [0, 0, 0.7, 0.2, 0.5, 0.8, 1]}
    curves = pd.concat(by_layer("recovery", s=values).assign(site=site) for site, values in sites.items())
    found = {
        name: crossing(curves.assign(pair_id="p", link=1).reset_index(drop=True), name)
        for name in ("leaves", "arrives", "span")
    }
    assert {name: table.depth.item() for name, table in found.items()} == {"leaves": 2, "arrives": 5, "span": 3}


def test_the_centre_of_skipping_weighs_help_and_harm_alike():
    skips = by_layer("effect", a=[9, 0.3, 0, -0.1], b=[9, 0, 0, 0]).query("layer > 0")
    found = skipping_centre(skips)
    assert found.depth[0] == pytest.approx(1.5) and found.crossed.tolist() == [True, False]


def sample(depth, *, solved=True, count=None, **labels):
    depths = pd.DataFrame({"story_id": range(240), "cluster": range(240), "hops": HOPS, "depth": depth, "layers": 12})
    about = {"model": "m", "regime": "pretrained", "control": "paper", "seed": None, "epoch": None, "finished": True}
    depths = depths.assign(crossed=depths.depth <= 12)[:: 240 // (count or 240)]
    return Sample(about | {"measure": "answer"} | labels, depths, depths.crossed.mean(), 0.1, solved)


def verdicts(*found):
    return verdict_table(fit_all(found, seed=0), margin=0.01)


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        (sample(HOPS + WOBBLE), "more depth"),
        (sample(12 - HOPS + WOBBLE), "less depth"),
        (sample(8 + WOBBLE), "no effect"),
        (sample(6 + 25 * WOBBLE), "inconclusive"),
        (sample(HOPS + WOBBLE, solved=False), "task not solved"),
        (sample(8, count=8), "inconclusive"),
        (sample(13), "inconclusive"),
        (sample(9 - HOPS + WOBBLE, measure="leaves"), "earlier"),
        (sample(HOPS + WOBBLE, measure="arrives"), "later"),
        (sample(HOPS + WOBBLE, measure="span"), "more depth"),
    ],
)
def test_each_verdict(case, verdict):
    assert verdicts(case).verdict.item() == verdict


def test_falling_accuracy_alone_is_not_more_depth():
    row = verdicts(sample(np.where(np.arange(240) % 40 < 4 * HOPS, 13, 8 + WOBBLE))).iloc[0]
    assert row.low > 0 and row.crossed_slope == pytest.approx(0, abs=1e-9)
    assert (row.verdict, row.never_crossed, row.n) == ("inconclusive", 108, 240)


def test_seeds_share_a_row_and_rows_of_one_measure_are_corrected_together():
    found = [
        sample(slope * HOPS + WOBBLE, regime="LoRA", seed=seed, epoch=2) for seed, slope in enumerate([0.9, 1, 1.1])
    ]
    found += [sample(HOPS + WOBBLE), sample(WOBBLE, measure="span"), sample(WOBBLE, regime="LoRA", finished=False)]
    table, plain = verdicts(*found), slope_table(fit_all(found, seed=0))
    assert table.comparisons.tolist() == [2, 2, 1] and len(plain) == 6 and table.high[1] > plain.high[3]
    assert (table.seed_slopes[0], table.seed_sd[0]) == ("0: 0.9; 1: 1; 2: 1.1", pytest.approx(0.1))
    assert table.slope_share[0] == pytest.approx(1 / 12)
    finetuned, pretrained = answers(table)["m"]
    assert "m uses more depth for harder problems: +1.00 (" in pretrained and "deviation of 0.10" in finetuned


def invent_results(study, sources, plans, full_adapts):
    """Result tables in which every observation holds, or all but those on the full finetune's slopes."""

    layer = np.arange(13)
    for path in files_of([*sources, *plans]):
        _, table, *rest = path.removesuffix(".parquet").removesuffix(".jsonl").split("/")
        full = "+full+" in path
        if table == "models":
            write_json(path, {"size": {"parameters": 7e9}})
        elif table == "perplexity":
            write_table(path, pd.DataFrame({"text_perplexity": [900.0 if full else 25.0], "corpus": "text"}), {})
        elif table in ("stories", "lens"):
            stories = study.sets.generation(StorySet.parse(rest[-1])).records()
            if table == "stories":
                write_records(path, stories)
                continue
            rows = []
            for story in stories:
                solved_at = (story.hops + 1 if full_adapts or story.hops > 10 else 8) if full else 8
                plausible_at = 2 if full else 7 + story.hops // 3
                p_family = np.where(layer >= plausible_at, 0.9, 0.0) - 0.2 * (layer == 12)
                columns = {"constrained_correct": layer >= solved_at, "p_family": p_family}
                rows.append(pd.DataFrame({"story_id": story.id, "hops": story.hops, "layer": layer, **columns}))
            write_table(path, pd.concat(rows), {})
        else:
            pairs = study.sets.generation(StorySet.parse(rest[-1])).records()
            if table == "pairs":
                write_records(path, pairs)
                continue
            rows = []
            for pair in pairs:
                leaves = (3 if not full_adapts else 5 - pair.hops) if full else 8 - pair.hops
                about = {"pair_id": pair.id, "story_id": pair.story_id, "hops": pair.hops, "link": pair.link}
                for site, recovery in (("replaced", layer <= leaves), ("final", layer >= 10)):
                    rows.append(pd.DataFrame({**about, "site": site, "layer": layer, "recovery": 1.0 * recovery}))
            write_table(path, pd.concat(pd.concat(rows).assign(source=s) for s in ("original", "counterfactual")), {})


@pytest.mark.parametrize(
    ("config", "full_adapts", "statuses"),
    [({}, True, "SSSSSSS"), ({}, False, "SSSSNSN"), ({"finetune": {"regimes": ["lora"]}}, True, "SSS----")],
)
def test_the_observations_on_invented_results(tmp_path, monkeypatch, config, full_adapts, statuses):
    monkeypatch.chdir(tmp_path)
    sizes = {
        "stories": {"per_hop": 8},
        "patching": {"kinds": ["siblings"], "candidates": 10},
        "depth": {"controls": []},
    }
    study = Study(sizes | config)
    sources, plans = questions.depth_sources(study), questions.observation_plans(study)
    invent_results(study, sources, plans, full_adapts)
    table = verdicts(*(one for source in sources for one in samples(source, {"depth.plausible": 0.5})))
    summary, checks = observation_tables(plans, table, seed=0, plausible=0.5)
    words = {"S": "supported", "N": "not supported", "-": "not run with these models"}
    assert summary.status.tolist() == [words[letter] for letter in statuses], checks.to_string()
