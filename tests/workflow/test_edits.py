"""After any edits, one run gives what a fresh folder gives."""

import json
import random
import shutil

import pandas as pd
import pytest
from running import hopdepth, job_counts

pytestmark = pytest.mark.slow

TARGETS = ["results/tables/conclusions.csv", "results/tables/verdicts.csv", "results/tables/answers_by_hops.csv"]
TEMPLATE = "{% for m in messages %}<{{ m.role }}>\n{{ m.content }}\n{% endfor %}"
NAMES, COLOURS = ["Amy", "Paul", "Mark", "Ann"], ["red", "blue green", "green"]


class Folder:
    def __init__(self, model):
        rng, self.model, self.template = random.Random(0), model, TEMPLATE
        rows = []
        for number in range(40):
            text = f"{' is a '.join(rng.choices(NAMES, k=2 + number % 2))}. {{}} is"
            about = {"answer": rng.choice(COLOURS), "hops": 1 + number % 2, "size": rng.random(), "cluster": number}
            rows.append({"prompt": text.format("Amy"), "counterfactual": text.format("Paul"), **about})
        self.task = pd.DataFrame(rows)
        self.config = {
            "models": ["./mine"],
            "task": {"file": "task.csv", "chat": True},
            "finetune": {"regimes": ["lora"], "epochs": 1, "warmup_steps": 0, "learning_rate": 0.01},
            "patching": {"models": []},
            "perplexity": {"models": []},
            "depth": {},
        }

    def run(self, folder, *options):
        if not (folder / "mine").exists():
            shutil.copytree(self.model, folder / "mine")
        (folder / "mine/chat_template.jinja").write_text(self.template)
        self.task.to_csv(folder / "task.csv", index=False)
        (folder / "config.yaml").write_text(json.dumps(self.config))
        return hopdepth(folder, "run", *TARGETS, *options).stdout


def setting(section, **values):
    return lambda study: (study.config[section] if section else study.config).update(values)


def column(name, change):
    return lambda study: setattr(study, "task", study.task.assign(**{name: change(study.task[name])}))


EDITS = {
    "prefix": setting("task", prefix="Ann is red. "),
    "template": lambda study: setattr(study, "template", study.template.replace("<{{", "[{{")),
    "space": setting("task", answer_space=True),
    "first tokens": setting("task", whole_answers=False),
    "candidates": setting("task", candidates=[*COLOURS, "blue"]),
    "covariates": setting("task", covariates=["size"]),
    "share": setting("task", train_share=0.3),
    "seed": setting("", seed=1),
    "rate": setting("finetune", learning_rate=0.03),
    "plausible": setting("depth", plausible=0.001),
    "prompts": column("prompt", lambda cells: cells.str.replace("Mark", "Tom")),
    "answers": column("answer", lambda cells: cells.to_numpy()[::-1]),
    "hops": column("hops", lambda cells: 3 - cells),
    "clusters": column("cluster", lambda cells: cells // 2),
    "counterfactuals": column("counterfactual", lambda cells: cells.str.replace("Paul is", "Ann is")),
    "their answers": lambda study: setattr(study, "task", study.task.assign(counterfactual_answer="red")),
    "rows": lambda study: setattr(study, "task", study.task[3:]),
}


def results(folder):
    lenses = [path.relative_to(folder) for path in folder.glob("results/lens/*/*.parquet")]
    return {
        **{path: pd.read_csv(folder / path) for path in TARGETS},
        **{one: pd.read_parquet(folder / one) for one in lenses},
    }


def test_one_run_after_random_edits_gives_what_a_fresh_folder_gives(tmp_path, tiny_folder):
    study, names = Folder(tiny_folder("llama", layers=2)), random.Random(0).sample(sorted(EDITS), len(EDITS))
    study.run(edited := tmp_path / "edited")
    # Every edit alone must be noticed, and only those that a model can feel may run one.
    for name in ("prefix", "template", "covariates", "counterfactuals", "their answers"):
        EDITS[name](trial := Folder(study.model))
        jobs = job_counts(trial.run(shutil.copytree(edited, tmp_path / name), "-n"))
        assert ("conclusions" in jobs) == (name != "counterfactuals"), name
        assert jobs.get("cutoff", 0) == 2 * (name in ("prefix", "template", "their answers")), name
    for number, some in enumerate([names[:4], names[4:]]):
        before = results(edited)
        for name in some:
            EDITS[name](study)
        study.run(edited)
        study.run(fresh := tmp_path / f"fresh-{number}")
        found, expected = results(edited), results(fresh)
        for path, table in expected.items():
            pd.testing.assert_frame_equal(found[path], table, obj=f"{path} after {some}")
        assert any(not table.equals(before.get(path)) for path, table in expected.items()), some
