import re
import sys
import tomllib

import pytest
from running import ROOT, hopdepth, run

from hopdepth.errors import HopdepthError
from hopdepth.settings.files import read_overrides, read_yaml, schema, validated
from hopdepth.study.estimate import job_counts
from hopdepth.study.plan import Study
from hopdepth.study.questions import observation_plans
from hopdepth.study.summaries import figure_specs


def preset(name, **overrides):
    return Study(read_yaml(ROOT / "config" / f"{name}.yaml") | overrides)


def keys(mapping):
    return {
        (key, *rest) for key, value in mapping.items() for rest in (keys(value) if isinstance(value, dict) else [()])
    }


def test_the_schema_the_defaults_and_the_manual_have_the_same_keys():
    def described(rule):
        return {key: described(value) if "properties" in value else None for key, value in rule["properties"].items()}

    manual = set(re.findall(r"^\| `([\w.]+)` \|", (ROOT / "config" / "README.md").read_text(), re.MULTILINE))
    assert keys(described(schema())) == keys(validated({}))
    assert {".".join(key) for key in keys(validated({}))} <= manual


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
        ({"perplexity": {"stop_above": 0}}, "perplexity.stop_above is 0.0, but must be null or a number above 1"),
        ({"patching": {"pairs": 999}}, "patching.candidates is .* at least patching.pairs"),
        ({"perplexity": {"corpus": "wikitext"}}, "perplexity.corpus is 'wikitext', but must be wikitext2"),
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
    assert repr(validated(text)) == repr(validated(typed))


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "c.yaml").write_text("stories: {per_hop: 5}\nstories: {hops: [2]}\n")
    with pytest.raises(HopdepthError, match="line 2: the key 'stories' is given twice"):
        read_overrides([tmp_path / "c.yaml"])


def test_the_paper_preset_plans_all_26_figures_29_models_and_32_finetunes():
    study = preset("paper")
    numbers = {name.split("_")[0] for name in figure_specs(study) if name.startswith("fig")}
    assert numbers == {f"fig{n:02}" for n in range(1, 8)} | {f"figB{n:02}" for n in range(1, 20)}
    assert (job_counts(study)["fetch"], job_counts(study)["finetune"]) == (29, 32)
    assert {panel["model"] for panel in figure_specs(study)["fig07_recovery_by_link"]["panels"]} == {"gpt2-large"}


def test_a_finetune_is_left_out_only_if_it_matches_a_whole_entry():
    study = preset("reference")
    planned = {(one.model, one.regime, one.max_hops) for key in study.models for one in study.every_finetune(key)}
    of_gpt2 = {("gpt2@main", regime, hops) for regime in ("lora", "full") for hops in (5, 10)}
    assert planned == of_gpt2 | {("pythia-160m-deduped@main", "lora", 10)}
    assert job_counts(study)["finetune"] == 5


@pytest.mark.parametrize("name", ["config", "smoke", "cpu", "reference"])
def test_the_smaller_presets_plan_every_kind_of_figure(name):
    assert {spec["kind"] for spec in figure_specs(preset(name)).values()} == {
        *("stories", "lens_by_model", "lens_by_hops", "recovery", "patching_grid"),
        *("lens_grid", "attention", "residual", "training", "audit", "forest", "depth_by_hops"),
    }


def test_the_order_of_training_sets_and_seeds_changes_no_observation():
    orders = [{"train_on": ["matched", "clutrr"][::step], "seeds": [0, 1][::step]} for step in (1, -1)]
    first, second = (observation_plans(Study({"finetune": order})) for order in orders)
    assert first == second and "clutrr" in first[0]["full"]["lens"]


def test_figures_say_when_they_are_smaller_than_the_papers():
    assert "Reduced size" in str(figure_specs(preset("config"))["fig05_finetuned_accuracy"]["notes"])
    assert "Reduced size" not in str(figure_specs(preset("paper")))


def test_the_conda_environments_and_constraints_have_the_packages_exact_pins():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = {re.sub(r"\[.*\]", "", pin) for pin in listed}
    assert pins <= set((ROOT / "constraints.txt").read_text().lower().replace("_", "-").splitlines())
    for path in (ROOT / "envs").glob("*.yaml"):
        environment = read_yaml(path)
        *conda, pip = environment["dependencies"]
        assert environment["channels"] == ["conda-forge"] and set(pip["pip"]) <= pins
        assert all(re.fullmatch(r"\w+=\d+(\.\d+){2}", package) for package in conda)


def test_every_script_imports_job_before_any_package():
    """Or, in a conda environment, a library sees a host's package on import and misses it later."""
    for path in (ROOT / "workflow/scripts").glob("*.py"):
        if path.stem in ("job", "bootstrap"):
            continue
        imported = re.findall(r"^(?:from|import) (\w+)", path.read_text(), re.MULTILINE)
        assert next(name for name in imported if name not in sys.stdlib_module_names) == "job", path


def test_stories_statistics_plots_and_planning_import_no_torch(tmp_path):
    code = """if True:
        import importlib, pkgutil, sys, hopdepth.plots.kinds, hopdepth.tasks.family.pairs, hopdepth.study.estimate
        import hopdepth.stories, hopdepth.paper.observations
        for module in pkgutil.iter_modules(hopdepth.plots.kinds.__path__):
            importlib.import_module(f"hopdepth.plots.kinds.{module.name}")
        print("torch" in sys.modules)"""
    assert run(tmp_path, sys.executable, "-c", code).stdout.strip().endswith("False")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_a_config_as_an_editor_saves_it_reads_like_a_clean_one(tmp_path, encoding):
    text = "# Zoë's run\r\nModels: [\u2018gpt2-xl\u2019]\r\n\r\nPlots:\r\n  Formats : [PNG, ' svg']  \r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    clean = {"models": ["gpt2-xl"], "plots": {"formats": ["png", "svg"]}}
    assert validated(read_overrides([tmp_path / "c.yaml"])) == validated(clean)


def test_every_line_of_the_init_template_is_valid_when_uncommented(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hopdepth(tmp_path, "init", ".")
    config = tmp_path / "config.yaml"
    assert read_overrides([config]) == {}
    config.write_text(re.sub(r"^# (\w+: )", r"\1", config.read_text(), flags=re.MULTILINE))
    assert validated(read_overrides([config]))["task"]["file"] == "task.csv"
    assert "exists already" in hopdepth(tmp_path, "init", ".", check=False).stdout
