"""Models whose truth is known must get the right conclusion."""

import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from known_models import amplifier, diluted_stories, one_step
from pointer_model import save_pointer_model

from hopdepth.depth import assess, compare, story_depths
from hopdepth.depth.conclusions import conclude
from hopdepth.errors import HopdepthError
from hopdepth.models import load_model
from hopdepth.stories import Story, generate_stories
from hopdepth.tasks.sets import Stories

CLAIMS = ("computes deeper", "less depth", "computes later")
DILUTED = diluted_stories(500)


@pytest.fixture(scope="module")
def link_model(tmp_path_factory):
    save_pointer_model(folder := tmp_path_factory.mktemp("links"), layers=7)
    return load_model(folder)


@pytest.fixture(scope="module")
def links(link_model):
    return assess(link_model, generate_stories(range(2, 7), 60, seed=0, style="binding"))


def with_stories(measured, stories):
    return replace(measured, skill=replace(measured.skill, stories=stories))


def changed(assessment, **columns):
    """The same depths, of stories that are otherwise."""
    return with_stories(assessment.measured, assessment.measured.stories.assign(**columns))


def with_depths(assessment, **measures):
    depths = assessment.measured.found
    for name, depth in measures.items():
        depths = depths.assign(depth=depths.depth.where(depths.measure != name, depth))
    return replace(assessment.measured, found=depths)


def chance(stories):
    return Stories.of(stories).chance


def test_one_link_for_each_layer_computes_deeper(links):
    assert links.conclusion == "computes deeper" and "shortcut" not in links.reason
    assert links.slopes.slope.tolist() == pytest.approx([1, 1, 1, 1], abs=0.15)


def test_an_amplifier_only_reads_out_later():
    found = assess(amplifier(), DILUTED)
    assert found.conclusion == "reads out later" and found.slopes.slope["answer"] == pytest.approx(1, abs=0.1)
    assert found.slopes.slope[["steps", "cutoff", "probe"]].abs().max() < 0.05


def test_an_amplifier_reads_out_later_where_harder_is_only_longer():
    stories = [replace(s, prompt=f"{s.answer} {'grey ' * 2**s.hops}is") for s in DILUTED]
    stories = [replace(story, details={"cluster": story.id}) for story in stories]
    found = assess(amplifier(), stories)
    assert found.conclusion == "reads out later" and "may go with length" in found.reason


def test_one_layer_for_every_difficulty_is_no_effect():
    found = assess(one_step(), DILUTED)
    assert found.conclusion == "no effect" and "a shortcut (" in found.reason


def test_random_weights_do_not_solve_the_task(tiny_gpt2):
    found = assess(tiny_gpt2, generate_stories([2, 3], 30, seed=0))
    assert found.conclusion == "task not solved" and found.slopes.slope.isna().all()
    assert found.depths.query("measure == 'steps'").depth.isna().all() and found.plot_windows().empty


def test_chance_is_no_less_than_a_blind_choice():
    assert chance(generate_stories([2, 3], 40, seed=0, style="pointer")) == pytest.approx(1 / 3)
    assert chance([Story(str(n), "It is", f"a{n}", 1, (f"a{n}", f"b{n}")) for n in range(20)]) == 0.5


def test_within_twins_a_depth_that_goes_with_the_text_makes_no_slope(links):
    """Hard twins are deep twins, but no story is deeper than its own twin."""
    stories = links.measured.stories
    twin = np.arange(len(stories)) // 2
    level = 1 + twin % 4
    names, answers, difficulty = twin.astype(str), (twin % 3).astype(str), level + np.arange(len(twin)) % 2
    measured = changed(links, twin=names, cluster=names, answer=answers, difficulty=difficulty)
    leads = pd.DataFrame({1: 1 - level / 5, 2: 1.0}, stories.index)
    measured = with_stories(measured, measured.stories.assign(lead=1.0, centred_lead=1.0))
    found = measured.found.assign(depth=np.tile(level, 4), solved=True)
    measured = replace(measured, found=found, mean_leads={"steps": leads})
    assert conclude(measured, seed=0).conclusion == "no effect"
    apart = with_stories(measured, measured.stories.drop(columns="twin"))
    assert conclude(apart, seed=0).conclusion == "computes deeper"


def test_difficulty_that_goes_with_the_answer_is_confounded():
    found = assess(amplifier(), [replace(story, hops=1 + (story.answer == "red")) for story in DILUTED])
    assert found.conclusion == "confounded" and "same answer" in found.reason


@pytest.mark.parametrize("noise", [0, 0.7])
def test_a_slope_that_a_covariate_explains_is_confounded(links, noise):
    hops = links.measured.stories.difficulty
    labels = hops + noise * np.random.default_rng(0).normal(size=len(hops))
    found = conclude(replace(changed(links, difficulty=labels), covariates=hops.to_frame("`size`")), seed=0)
    assert found.conclusion == "confounded" and "`size`" in found.reason


def test_the_opposite_order_is_less_depth_and_the_unit_of_difficulty_changes_nothing(links):
    hops = links.measured.stories.difficulty
    assert conclude(changed(links, difficulty=9 - hops), seed=0).conclusion == "less depth"
    for unit in (0.01, 100):
        assert conclude(changed(links, difficulty=unit * hops), seed=0).conclusion == "computes deeper"


def test_a_probe_that_is_flat_keeps_a_rising_cutoff_from_being_believed(links):
    found = conclude(with_depths(links, steps=2, probe=1), seed=0)
    assert found.conclusion == "inconclusive" and "Two tests disagree" in found.reason


def test_falling_accuracy_makes_no_slope(links):
    flat, stories = with_depths(links, answer=3, cutoff=3, probe=3, steps=3), links.measured.stories
    right = pd.Series(np.random.default_rng(0).random(len(stories)) > 0.08 * stories.difficulty, stories.index)
    solved = flat.depths.story_id.map(right)
    depths = flat.depths.assign(solved=solved, depth=flat.depths.depth.where(solved, 8))
    assert (
        conclude(with_stories(replace(flat, found=depths), stories.assign(right=right)), seed=0).conclusion
        == "no effect"
    )


def test_noise_is_inconclusive_with_the_number_of_stories_that_would_decide(links):
    noise = np.random.default_rng(0).choice([1, 7], len(links.depths))
    found = conclude(with_depths(links, answer=noise, cutoff=noise, probe=noise, steps=noise), seed=0)
    assert found.conclusion == "inconclusive" and "000 stories would decide it" in found.reason


def test_more_stories_are_not_promised_to_part_a_probes_slope_from_length(links):
    measured = with_depths(links, cutoff=3, steps=3)
    covariates = measured.stories[[]].assign(lines=2 * measured.stories.difficulty)
    found = conclude(replace(measured, covariates=covariates), seed=0)
    assert found.conclusion == "inconclusive" and "(the probe) rises" in found.reason
    assert "cannot be told from lines" in found.reason and "would decide" not in found.reason


@pytest.mark.slow
def test_shuffled_difficulties_seldom_give_a_claim(links):
    hops = links.measured.stories.difficulty.tolist()
    shuffled = (changed(links, difficulty=random.Random(seed).sample(hops, len(hops))) for seed in range(100))
    assert sum(conclude(one, seed=0).conclusion in CLAIMS for one in shuffled) <= 5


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
    found = assess(amplifier(), stories)
    assert found.conclusion == "inconclusive" and needed in found.reason and found.slopes.slope.isna().all()
    assert found.plot().axes


def test_steps_that_only_rise_faster_as_under_other_scouts_are_no_difference_between_models(links):
    def with_steps(per_hop):
        return conclude(with_depths(links, steps=1 + per_hop * links.depths.hops.to_numpy()), seed=0)

    faster = compare(with_steps(2), with_steps(1))
    assert faster.slopes.slope["steps"] == pytest.approx(1)
    assert faster.conclusion == "inconclusive" and "other scouts" in faster.reason
    assert compare(with_steps(1), with_steps(0)).conclusion == "differ"


def test_models_differ_only_by_a_paired_comparison(links):
    assert compare(links, links).conclusion == "no difference"
    flat = conclude(with_depths(links, cutoff=2), seed=0)
    found = compare(links, flat)
    assert found.conclusion == "differ" and found.slopes.slope["cutoff"] == pytest.approx(links.slopes.slope["cutoff"])
    stories = links.measured.stories
    reworded = replace(links, measured=changed(links, prompt=stories.prompt + "!", answer=stories.answer.str.upper()))
    assert compare(links, reworded).conclusion == "no difference"
    some = links.measured.found[links.measured.found.story_id.isin(stories.index[::2])]
    half = conclude(
        replace(links.measured, found=some, skill=replace(links.measured.skill, stories=stories[::2])), seed=0
    )
    assert compare(flat, half).slopes.slope["cutoff"] == pytest.approx(-half.slopes.slope["cutoff"])
    other = replace(links, measured=changed(links, prompt="?", answer=np.sort(stories.answer)))
    for unpaired in (other, assess(one_step(), DILUTED[:50])):
        with pytest.raises(HopdepthError, match="different stories"):
            compare(links, unpaired)


def test_the_depths_of_the_link_model_are_its_hops(link_model):
    depths = story_depths(link_model, generate_stories([2, 5], 9, seed=1, style="binding"), measures=["cutoff"])
    assert list(depths)[:5] == ["story_id", "hops", "measure", "depth", "solved"] and depths.solved.all()
    assert (depths.depth <= depths.hops).all() and (depths.depth == depths.hops).mean() > 0.5
