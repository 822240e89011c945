"""The steps must be the true counts on models that are wired by hand, and decide as those counts do."""

import random
import re
from dataclasses import replace
from functools import cache, partial
from itertools import combinations

import circuits
import numpy as np
import pytest
from circuits import chains

from hopdepth.analyses.passes import steps as measuring
from hopdepth.analyses.schedules import harmful_windows, ladder, rounds_of, shortest_schedule
from hopdepth.depth import assess, story_depths
from hopdepth.models import load_model
from hopdepth.stories import Story

IN_A_ROW = {hops: range(1, hops + 1) for hops in range(1, 5)}
NO_CLAIM = {"confounded", "inconclusive", "reads out later", "no effect"}
# A model with its stories, its steps at each difficulty if they can be known, and the conclusions that are true of it.
KNOWN = {
    "upstream": (circuits.upstream, [1, 2, 3, 4, 5, 6], {"computes deeper"}),
    "in the MLPs": (circuits.in_the_mlps, [2, 3, 4, 5, 6], {"computes deeper"}),
    "gatherer": (circuits.gatherer, [1] * 5, {"confounded"}),
    "late": (partial(circuits.gatherer, late=True), [1] * 5, {"computes later"}),
    "fragile": (circuits.fragile, [1] * 5, NO_CLAIM),
    "fragile and amplified": (partial(circuits.fragile, growth=0.15), None, {"confounded"}),
    "saturating amplifier": (circuits.saturating_amplifier, [1] * 6, NO_CLAIM),
    # The widest harmless window narrows in the first of these, and is always 1 to 7 in the second.
    "two steps that move": (partial(chains, {h: [h, h + 1] for h in range(1, 5)}, 8), [2] * 4, {"computes later"}),
    "steps behind idle blocks": (
        partial(chains, {1: [7, 12], 2: [7, 9, 12], 3: [7, 9, 10, 12]}),
        [2, 3, 4],
        {"computes deeper"},
    ),
    "an earlier start": (partial(chains, {h: range(7 - h, 7) for h in IN_A_ROW}, 6), [1, 2, 3, 4], {"computes deeper"}),
    "a lead that follows the steps": (
        partial(chains, IN_A_ROW, 6, lambda hops, rng: 2.0**-hops),
        [1, 2, 3, 4],
        {"computes deeper"},
    ),
    "two answers and uneven leads": (
        partial(chains, IN_A_ROW, 6, lambda hops, rng: 2.0**-hops * rng.choice([0.6, 1, 1.5]), ("red", "blue")),
        [1, 2, 3, 4],
        {"computes deeper"},
    ),
    "a confident guesser": (partial(chains, IN_A_ROW, 6, guess=1), None, {"computes deeper"}),
    "fewer steps": (partial(chains, {h: range(1, 6 - h) for h in IN_A_ROW}, 6), [4, 3, 2, 1], {"less depth"}),
    "two blocks": (partial(chains, {1: [2], 2: [1, 2]}, 2), [1, 2], {"computes deeper"}),
}


@cache
def assessed(name):
    return assess(*KNOWN[name][0]())


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_model_gets_its_true_steps_and_conclusion(name):
    found, (_, steps, conclusions) = assessed(name), KNOWN[name]
    assert found.measured.skill.accuracy == 1 and found.conclusion in conclusions, found
    assert len(re.split(r"(?<=\.) ", found.reason)[0].split()) <= 25
    assert found.conclusion != "confounded" or "lead" in found.reason
    rows = found.depths[found.depths.measure == "steps"]
    if steps:
        assert rows.counted.all() and rows.groupby("hops").depth.agg(set).tolist() == [{one} for one in steps]


def test_a_storys_steps_do_not_come_from_its_label():
    model, stories = chains({1: [1, 2], 2: [3, 4], 3: [2, 4, 6]}, 6)
    labels = random.Random(0).choices([1, 2], k=len(stories))
    found = story_depths(model, [replace(s, hops=h) for s, h in zip(stories, labels, strict=True)], measures=["steps"])
    assert found.depth.tolist() == [{1: 2, 2: 2, 3: 3}[story.hops] for story in stories]
    assert story_depths(model, stories[2:3], measures=["steps"]).depth.tolist() == [3]


def test_the_lead_is_the_answers_logit_less_its_best_rivals():
    found = assessed("a lead that follows the steps")
    np.testing.assert_allclose(found.depths.lead, 2.0**-found.depths.hops, atol=1e-4)
    assert np.isnan(found.slopes.slope_at_equal_lead["steps"])
    assert assessed("two answers and uneven leads").slopes.slope_at_equal_lead["steps"] == pytest.approx(1)


def test_the_picture_shows_the_windows_that_were_wired():
    found = assessed("steps behind idle blocks")
    for cell in found.windows().itertuples():
        blocks = {1: [7, 12], 2: [7, 9, 12], 3: [7, 9, 10, 12]}[cell.difficulty]
        assert cell.harmed == (sum(cell.first <= block <= cell.last for block in blocks) > 1)
    assert len(found.plot_windows().axes) == 3 + 1


def test_the_search_finds_the_fewest_rounds_for_any_dependencies():
    for seed in range(200):
        rng = random.Random(seed)
        layers = rng.randint(2, 9)
        needs = [tuple(sorted(rng.sample(range(1, layers + 1), 2))) for _ in range(rng.randrange(5))]
        trials = []

        def harmless(windows, needs=needs, trials=trials):
            trials.append(windows)
            return [not any(first <= a and b <= last for a, b in needs) for first, last in windows.values()]

        (harmful,) = harmful_windows(1, layers, harmless)
        cuttings = (cuts for size in range(layers) for cuts in combinations(range(1, layers), size))
        fewest = next(cuts for cuts in cuttings if all(any(a <= cut < b for cut in cuts) for a, b in needs))
        assert len(trials) < 2 * layers and rounds_of(shortest_schedule(harmful, layers), layers) == len(fewest) + 1
        assert [rounds_of(rung, layers) for rung in ladder(harmful, layers)] == list(range(1, layers))


@pytest.fixture
def runs(monkeypatch):
    """How many each call of the engine was given."""
    counts, run = [], measuring.run
    monkeypatch.setattr(measuring, "run", lambda *given: counts.append(len(given[3])) or run(*given))
    return counts


@pytest.mark.parametrize("layers", [4, 32])
def test_a_story_takes_about_as_many_passes_as_there_are_layers(runs, layers):
    model, stories = chains({1: [1], 2: [1, layers]}, layers)
    assert story_depths(model, stories, measures=["steps"]).depth.tolist() == [story.hops for story in stories]
    assert sum(runs) <= 1.5 * layers * len(stories)


def test_it_goes_on_from_what_was_kept(runs, tmp_path):
    model, stories = chains(IN_A_ROW, 5)
    first = story_depths(model, stories, measures=["steps"], keep_in=tmp_path)
    runs.clear()
    assert story_depths(model, stories, measures=["steps"], keep_in=tmp_path).equals(first) and not runs


@pytest.mark.parametrize(("kind", "layers"), [("llama", 1), ("mamba", 3), ("gpt_neox", 3)])
def test_answers_of_several_tokens_and_other_architectures_have_steps(tiny_folder, kind, layers):
    model, words = load_model(tiny_folder(kind, layers=layers)), ("New York", "New Delhi", "New", "Rome")
    stories = [Story(f"s{n}", f"Person {n} is from", words[n % 4], 1 + n % 2, words) for n in range(40)]
    found = story_depths(model, stories, measures=["steps"])
    assert (found.solved <= (found.lead > 0)).all() and found.depth[found.solved].between(1, layers).all()
    assert found.solved.any()
