"""The rule, on known models and on depths that are planted in their place."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from known_models import amplifier, diluted_stories, one_step, recoloured
from pointer_model import save_pointer_model
from relabelling import with_columns, with_depths, with_stories

from hopdepth.depth import assess, compare, story_depths, survey
from hopdepth.depth.assessment import conclude
from hopdepth.depth.counting import Performance, beats_guessing, depth_rows, tables_for_measures
from hopdepth.errors import HopdepthError
from hopdepth.measures.context import EvaluationContext
from hopdepth.models import load_model
from hopdepth.stories import Story, generate_stories
from hopdepth.tasks.registry import tasks
from hopdepth.tasks.sets import Stories

DILUTED = diluted_stories(150)


@pytest.fixture(scope="module")
def link_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    save_pointer_model(folder, layers=6)
    return load_model(folder)


@pytest.fixture(scope="module")
def links(link_model):
    """The assessment of a model that follows one link in each block."""
    return assess(link_model, generate_stories(range(2, 7), 36, seed=0, style="binding"))


@pytest.fixture
def hops(links):
    return links.measured.stories.difficulty.to_numpy()


def chance(stories):
    return Stories.of(stories).chance


def test_one_link_for_each_layer_computes_deeper(links):
    assert links.conclusion == "computes deeper" and "shortcut" not in links.reason
    assert links.slopes.slope[["answer", "cutoff"]].tolist() == pytest.approx([1, 1], abs=0.15)
    assert links.slopes.low["steps"] > 0.3 and np.isnan(links.slopes.slope["probe"])


def test_an_amplifier_only_reads_out_later_and_its_probe_is_flat():
    result = assess(amplifier(), DILUTED, probe=True)
    assert result.conclusion == "reads out later" and result.slopes.slope["answer"] > 0.5
    assert result.slopes.slope[["steps", "cutoff", "path", "probe"]].abs().max() < 0.1


def test_an_amplifier_reads_out_later_where_harder_is_only_longer():
    stories = []
    for story in DILUTED:
        prompt = f"{story.answer} {'grey ' * 2**story.hops}is"
        stories.append(recoloured(replace(story, prompt=prompt, details={"cluster": story.id})))
    result = assess(amplifier(), stories)
    assert result.conclusion == "reads out later" and "may go with length" in result.reason


def test_one_layer_for_every_difficulty_is_no_effect():
    result = assess(one_step(), DILUTED)
    assert result.conclusion == "no effect" and "a shortcut (" in result.reason


def test_random_weights_do_not_solve_the_task(tiny_gpt2):
    result = assess(tiny_gpt2, generate_stories([2, 3], 30, seed=0))
    assert result.conclusion == "task not solved" and result.slopes.slope.isna().all()
    assert result.depths.query("measure == 'steps'").depth.isna().all()
    assert result.plot_windows().empty and result.plot_shares().empty and result.shares().empty


@pytest.mark.parametrize(("right", "measured"), [("a few more than chance", False), ("the entailed", True)])
def test_pairs_are_measured_only_if_the_task_or_one_that_is_tested_on_it_is_solved(tiny_gpt2, right, measured):
    stories = Stories.of(generate_stories([4, 12, 13, 14, 15], 12, seed=0))
    entailed = [story.id for story in stories.members if tasks()["entailed"].keeps(story)]
    others = [story.id for story in stories.members if story.id not in entailed]
    count = math.ceil((stories.chance + 0.13) * len(stories))
    chosen = entailed[:count] if right == "the entailed" else [*others, *entailed][:count]
    context = EvaluationContext(tiny_gpt2, stories, ["lens", "reading"])
    lens = context.table("lens")
    lens["constrained_correct"] = lens.story_id.isin(chosen)
    assert not Performance.of(stories, lens).solves_task
    pairs = context.table("effects").dropna(subset="other_answer")
    assert pairs.effect.notna().equals(pairs.story_id.isin(entailed) & measured)


def test_a_conclusion_spares_only_the_pairs_that_cannot_count(tiny_gpt2):
    stories = Stories.of(generate_stories([2, 3], 20, seed=0))
    names = ["steps", "cutoff", "path"]
    depths = []
    for tables in (["lens"], ["lens", "reading"]):
        context = EvaluationContext(tiny_gpt2, stories, tables)
        lens = context.table("lens")
        lens["constrained_correct"] = lens.story_id.isin(stories.table.index[::2])
        results = {name: context.table(name) for name in tables_for_measures(names)}
        depths.append(depth_rows(Performance.from_tables(stories, results), results, names))
    every_pair, for_conclusion = depths
    assert every_pair.solved.any()
    assert every_pair.depth[~every_pair.solved].notna().any()
    columns = ["story_id", "measure", "solved", "counted", "depth"]
    expected = every_pair.assign(depth=every_pair.depth.where(every_pair.solved))
    pd.testing.assert_frame_equal(for_conclusion[columns], expected[columns], atol=1e-3)


def test_chance_is_no_less_than_a_blind_choice():
    assert chance(generate_stories([2, 3], 40, seed=0, style="pointer")) == pytest.approx(1 / 3)
    assert chance([Story(str(n), "It is", f"a{n}", 1, (f"a{n}", f"b{n}")) for n in range(20)]) == 0.5


def test_within_twins_a_depth_that_goes_with_the_text_makes_no_slope(links, hops):
    """Hard twins are deep twins, but no story is deeper than its own twin."""
    twin = np.arange(len(hops)) // 2
    level = 1 + twin % 4
    names = twin.astype(str)
    answers = (twin % 3).astype(str)
    difficulty = level + np.arange(len(twin)) % 2
    measured = with_columns(
        links.measured, twin=names, cluster=names, answer=answers, difficulty=difficulty, effect=1.0
    )
    measured = with_depths(measured, steps=level, cutoff=level, answer=level)
    assert conclude(measured).conclusion == "no effect"
    assert conclude(with_stories(measured, measured.stories.drop(columns="twin"))).conclusion == "computes deeper"


@pytest.mark.parametrize("column", ["answer", "other_answer"])
def test_difficulty_that_goes_with_an_answer_is_confounded(links, hops, column):
    result = conclude(with_columns(links.measured, **{column: hops.astype(str)}))
    assert result.conclusion == "confounded" and "same answer" in result.reason


@pytest.mark.parametrize("stories_per_answer", [1, 2, 6])
def test_answers_that_are_all_different_or_rare_do_not_confound(links, hops, stories_per_answer):
    answers = (np.arange(len(hops)) // stories_per_answer).astype(str)
    assert conclude(with_columns(links.measured, answer=answers, other_answer=answers)).conclusion == "computes deeper"


def test_depths_that_belong_to_rare_answers_seldom_make_a_claim(links, hops):
    answers = np.arange(len(hops)) // 6
    measured = with_columns(links.measured, answer=answers.astype(str), effect=1.0)
    planted = (np.random.default_rng(seed).integers(1, 7, 30)[answers] for seed in range(40))
    claims = [conclude(with_depths(measured, steps=steps)).conclusion for steps in planted]
    assert claims.count("computes deeper") + claims.count("less depth") <= 2


@pytest.mark.parametrize("noise", [0, 0.7])
def test_a_slope_that_a_covariate_explains_is_confounded(links, hops, noise):
    labels = hops + noise * np.random.default_rng(0).normal(size=len(hops))
    size = links.measured.stories.difficulty.to_frame("`size`")
    result = conclude(replace(with_columns(links.measured, difficulty=labels), covariates=size))
    assert result.conclusion == "confounded" and "`size`" in result.reason


def test_steps_that_jump_at_some_size_of_the_effect_are_never_taken_for_depth(links, hops):
    measured = replace(links.measured, depths=links.depths.assign(survived_loss=0.4))
    for seed in range(40):
        rng = np.random.default_rng(seed)
        effect = np.exp(rng.uniform(0.05, 1) * rng.normal(size=len(hops)) - 0.5 * hops)
        threshold = np.quantile(effect, rng.uniform(0.2, 0.8))
        steps = np.where(effect < threshold, 4, 1)
        result = conclude(with_depths(with_columns(measured, effect=effect), steps=steps))
        assert result.conclusion in ("confounded", "inconclusive"), (seed, result)


def test_the_opposite_order_is_less_depth_and_the_unit_of_difficulty_changes_nothing(links, hops):
    assert conclude(with_columns(links.measured, difficulty=9 - hops)).conclusion == "less depth"
    for unit in (0.01, 100):
        assert conclude(with_columns(links.measured, difficulty=unit * hops)).conclusion == "computes deeper"


@pytest.mark.parametrize("jitter", [0, 0.001])
def test_a_tiny_change_of_the_difficulties_leaves_the_guessed_ones_out_as_before(jitter):
    rng = np.random.default_rng(0)
    levels = pd.Series(np.repeat([1, 2, 8, 10], 60))
    right = (levels < 5) | (rng.random(len(levels)) < 1 / 3)
    assert beats_guessing(right, levels + jitter * rng.random(len(levels)), chance=1 / 3).equals(levels < 5)


def test_noise_is_inconclusive_with_the_number_of_stories_that_would_decide(links, hops):
    noise = np.random.default_rng(0).choice([1, 6], len(hops))
    result = conclude(with_depths(links.measured, answer=noise, cutoff=noise, steps=noise))
    assert result.conclusion == "inconclusive" and "00 stories would decide it" in result.reason


def test_a_slope_on_the_control_confounds_a_claim_and_a_missing_control_is_named(links):
    def concluded_on(task, measured):
        return conclude(replace(measured, task=tasks()[task]))

    claim = concluded_on("lists", links.measured)
    assessments = {
        ("rising control", "lists"): claim,
        ("flat control", "lists"): claim,
        ("no control", "lists"): claim,
        ("rising control", "recall"): concluded_on("recall", links.measured),
        ("flat control", "recall"): concluded_on("recall", with_depths(links.measured, steps=2)),
    }
    table = survey(assessments).table[:3]
    assert table.conclusion.tolist() == ["confounded", "computes deeper", "computes deeper"]
    assert "no slope on its control, `recall`" in table.reason[2]


@pytest.mark.parametrize(
    ("stories", "needed"),
    [
        (DILUTED[:8], "8 stories in 8 clusters are too few"),
        (DILUTED[:1], "too few"),
        (DILUTED[::5], "at least two difficulties"),
        ([story for story in DILUTED if story.answer == "blue"], "at least two answers"),
    ],
)
def test_too_little_gets_a_sentence_and_no_number(stories, needed):
    result = assess(amplifier(), stories)
    assert result.conclusion == "inconclusive" and needed in result.reason and result.slopes.slope.isna().all()
    assert result.plot().axes


def test_models_differ_only_by_a_paired_comparison(links, hops):
    assert compare(links, links).conclusion == "no difference"
    steeper = conclude(with_depths(links.measured, steps=2 * hops))
    shallower = conclude(with_depths(links.measured, steps=hops))
    result = compare(steeper, shallower)
    assert result.conclusion == "differ" and result.slopes.slope["steps"] == pytest.approx(1)
    flat = conclude(with_depths(links.measured, cutoff=2))
    assert compare(links, flat).slopes.slope["cutoff"] == pytest.approx(links.slopes.slope["cutoff"])


def test_a_comparison_pairs_reworded_stories_and_a_part_of_the_stories(links):
    measured = links.measured
    stories = measured.stories
    reworded = with_columns(measured, prompt=stories.prompt + "!", answer=stories.answer.str.upper())
    assert compare(links, conclude(reworded)).conclusion == "no difference"
    half_of_the_depths = links.depths[links.depths.story_id.isin(stories.index[::2])]
    half = conclude(replace(with_stories(measured, stories[::2]), depths=half_of_the_depths))
    flat = conclude(with_depths(measured, cutoff=2))
    assert compare(flat, half).slopes.slope["cutoff"] == pytest.approx(-half.slopes.slope["cutoff"])


def test_a_comparison_refuses_other_stories_even_with_the_same_ids(links):
    answers = np.sort(links.measured.stories.answer)
    same_ids = replace(links, measured=with_columns(links.measured, prompt="?", answer=answers))
    for unpaired in (same_ids, assess(one_step(), DILUTED[:50])):
        with pytest.raises(HopdepthError, match="different stories"):
            compare(links, unpaired)


def test_the_cutoff_of_the_link_model_is_its_hops(link_model):
    depths = story_depths(link_model, generate_stories([2, 5], 9, seed=1, style="binding"), measures=["cutoff"])
    assert list(depths)[:5] == ["story_id", "hops", "measure", "depth", "solved"] and depths.solved.all()
    assert depths.depth.equals(depths.hops.astype(float))
