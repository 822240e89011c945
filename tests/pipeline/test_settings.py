"""A config is read as it was meant and plans the right study, or is refused with each fault named."""

import re

import pytest
from running import ROOT, hopdepth

from hopdepth.errors import HopdepthError
from hopdepth.pipeline.estimate import job_counts
from hopdepth.pipeline.outputs import Outputs, observation_plans
from hopdepth.pipeline.plan import Study
from hopdepth.pipeline.settings.files import read_overrides, read_yaml, validate_config
from hopdepth.pipeline.settings.reference import MANUAL_FILE, manual_text


def preset_study(name, **overrides):
    return Study(read_yaml(ROOT / "config" / f"{name}.yaml") | overrides)


def figure_specs(study):
    return Outputs(study).figures


def test_the_defaults_file_and_the_manual_are_those_that_the_keys_give():
    assert MANUAL_FILE.read_text(encoding="utf-8") == manual_text(), "run `make format`"
    assert validate_config(read_yaml(ROOT / "config/config.yaml")) == validate_config({})


def test_a_fault_is_traced_to_the_last_file_that_sets_the_key(tmp_path):
    files = [tmp_path / name for name in ("a.yaml", "b.yaml")]
    files[0].write_text("seed: 1\nstories: {per_hop: true}")
    files[1].write_text("seed: -1\nstories: {hosp: [2]}")
    with pytest.raises(HopdepthError) as refusal:
        validate_config(read_overrides(files), files)
    for fault in ("a.yaml: stories.per_hop is True", "b.yaml: seed is -1", "b.yaml: Unknown key 'stories.hosp'"):
        assert fault in str(refusal.value)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"modles": ["gpt2"]}, "Unknown key 'modles'. Did you mean 'models'"),
        ({"stories": {"perhop": 3}}, "Unknown key 'stories.perhop'. Did you mean 'per_hop'"),
        ({"stories": {"hops": [1, 2]}}, r"stories.hops is \[1, 2\], but must be .* from 2 to 15"),
        ({"patching": {"hops": [16]}}, r"patching.hops is \[16\]"),
        ({"stories": None}, "stories is None, but must hold keys from: hops"),
        ({"models": ["gpt-2"]}, "models: Unknown model 'gpt-2'.*Did you mean 'gpt2'"),
        ({"models": "gpt2"}, r"models is 'gpt2', but must be a list"),
        ({"models": ["gpt2", "openai-community/gpt2"]}, "would both be called gpt2"),
        ({"finetune": {"models": ["gpt2-xl"]}}, "finetune.models names 'gpt2-xl', which is not in `models`"),
        ({"finetune": {"regimes": ["qlora"]}}, r"finetune.regimes .* \[lora, full\]"),
        ({"finetune": {"learning_rate": float("nan")}}, "finetune.learning_rate"),
        ({"finetune": {"leave_out": [{}]}}, "finetune.leave_out is .* any of model, regime and max_hops"),
        ({"finetune": {"leave_out": [{"regimes": "full"}]}}, "finetune.leave_out is .* any of model, regime"),
        ({"finetune": {"leave_out": [{"max_hops": 7}]}}, "finetune.leave_out has .*7.*, but no finetune is like that"),
        ({"finetune": {"leave_out": [{"model": "gpt2-xl"}]}}, "gpt2-xl.*, but no finetune is like that"),
        ({"perplexity": {"stop_above": 0}}, "perplexity.stop_above is 0, but must be null or a number above 1"),
        ({"patching": {"pairs": 999}}, "patching.candidates is .* at least patching.pairs"),
        ({"perplexity": {"corpus": "wikitext"}}, "perplexity.corpus is 'wikitext', but must be wikitext2"),
        ({"depth": {"controls": ["strikt"]}}, r"depth.controls is .*strikt.*, but must be a list out of \[strict"),
        ({"plots": {"formats": ["jpg"]}}, "png, pdf, svg"),
        ({"cluster": {"gpus": [{"memory": 40}]}}, "cluster.gpus .* memory_gb"),
    ],
)
def test_a_fault_is_refused_with_its_key_and_what_would_be_right(config, message):
    with pytest.raises(HopdepthError, match=message):
        Study(config)


def test_numbers_that_arrive_as_text_are_numbers():
    typed = {"finetune": {"learning_rate": 2e-4}, "stories": {"hops": [2, 3], "per_hop": 5}, "stand_ins": True}
    text = {"finetune": {"learning_rate": "2e-4"}, "stories": {"hops": ["2", "3"], "per_hop": 5.0}, "stand_ins": "true"}
    assert repr(validate_config(text)) == repr(validate_config(typed))


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "c.yaml").write_text("stories: {per_hop: 5}\nstories: {hops: [2]}\n")
    with pytest.raises(HopdepthError, match="line 2: the key 'stories' is given twice"):
        read_overrides([tmp_path / "c.yaml"])


def test_the_paper_preset_plans_all_26_figures_29_models_and_32_finetunes():
    study = preset_study("paper")
    numbers = {name.split("_")[0] for name in figure_specs(study) if name.startswith("fig")}
    assert numbers == {f"fig{n:02}" for n in range(1, 8)} | {f"figB{n:02}" for n in range(1, 20)}
    assert job_counts(study)["fetch"] == 29
    assert job_counts(study)["finetune"] == 32
    assert {part.model for part in figure_specs(study)["fig07_recovery_by_link"].parts} == {"gpt2-large"}


def test_a_finetune_is_left_out_only_if_it_matches_a_whole_entry():
    leave_out = [{"model": "pythia-160m-deduped", "regime": "full"}, {"model": "pythia-160m-deduped", "max_hops": 5}]
    models = ["gpt2", "pythia-160m-deduped"]
    study = Study({"models": models, "finetune": {"models": models, "max_hops": [5, 10], "leave_out": leave_out}})
    finetunes = [finetune for key in study.models for finetune in study.every_finetune(key)]
    planned = {(finetune.model, finetune.regime, finetune.max_hops) for finetune in finetunes}
    of_gpt2 = {("gpt2@main", regime, hops) for regime in ("lora", "full") for hops in (5, 10)}
    assert planned == of_gpt2 | {("pythia-160m-deduped@main", "lora", 10)}
    assert job_counts(study)["finetune"] == 5


@pytest.mark.parametrize("name", ["config", "smoke", "cpu", "reference"])
def test_the_smaller_presets_plan_every_kind_of_figure(name):
    assert {spec.kind for spec in figure_specs(preset_study(name)).values()} == {
        "stories",
        "lens_by_model",
        "lens_by_hops",
        "recovery",
        "patching_grid",
        "lens_grid",
        "attention",
        "windows",
        "residual",
        "training",
        "audit",
        "forest",
        "depth_by_hops",
        "conclusions",
        "shares",
    }


def test_the_order_of_training_sets_and_seeds_changes_no_observation():
    plans = observation_plans(Study({"finetune": {"train_on": ["matched", "clutrr"], "seeds": [0, 1]}}))
    reversed_plans = observation_plans(Study({"finetune": {"train_on": ["clutrr", "matched"], "seeds": [1, 0]}}))
    assert plans == reversed_plans
    assert "clutrr" in plans[0].regimes["full"].lens


@pytest.mark.parametrize(
    ("settings", "concluded_on_family"),
    [
        ({}, {"gpt2"}),
        ({"depth": {"on_family": None}}, {"gpt2"}),
        ({"depth": {"on_family": False}}, set()),
        ({"models": ["gpt2", "phi-2"]}, {"gpt2", "phi-2"}),
        ({"models": ["gpt2", "phi-2"], "depth": {"models": ["phi-2"]}}, {"phi-2"}),
    ],
)
def test_only_the_stories_that_get_a_conclusion_pay_for_one(settings, concluded_on_family):
    depth = {"controls": ["lists"], **settings.get("depth", {})}
    outputs = Outputs(Study(settings | {"depth": depth}))
    assert {case.who.model for case in outputs.cases if case.task == "clutrr"} == concluded_on_family
    assert {"lists", "recall"} <= {case.task for case in outputs.cases if case.who.regime == "pretrained"}
    cutoff_jobs = [job for job in outputs.jobs if job.rule == "cutoff"]
    steps_tables = {case.tables["steps"] for case in outputs.cases}
    assert len(cutoff_jobs) == len(steps_tables)


def test_a_study_without_any_conclusion_is_refused():
    with pytest.raises(HopdepthError, match="no model gets a conclusion"):
        Outputs(Study({"stand_ins": True, "depth": {"models": []}}))


def test_figures_say_when_they_are_smaller_than_the_papers():
    assert "Reduced size" in str(figure_specs(preset_study("config"))["fig05_finetuned_accuracy"].notes)
    assert "Reduced size" not in str(figure_specs(preset_study("paper")))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_a_config_as_an_editor_saves_it_reads_like_a_clean_one(tmp_path, encoding):
    text = "# Zoë's run\r\nModels: [\u2018gpt2-xl\u2019]\r\n\r\nPlots:\r\n  Formats : [PNG, ' svg']  \r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    clean = {"models": ["gpt2-xl"], "plots": {"formats": ["png", "svg"]}}
    assert validate_config(read_overrides([tmp_path / "c.yaml"])) == validate_config(clean)


def test_every_line_of_the_init_template_is_valid_when_uncommented(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hopdepth(tmp_path, "init", ".")
    config = tmp_path / "config.yaml"
    assert read_overrides([config]) == {}
    config.write_text(re.sub(r"^# (\w+: )", r"\1", config.read_text(), flags=re.MULTILINE))
    assert validate_config(read_overrides([config])).task.file == "task.csv"
    assert "exists already" in hopdepth(tmp_path, "init", ".", check=False).stdout
