import os
import shutil
import sys
import sysconfig

import pandas as pd
import pytest
import torch
import transformers
from byhand import ARCHITECTURES
from circuits import chains
from filelock import FileLock
from running import copy_checkout, hopdepth, run

from hopdepth.loading.tiny import save_tiny_model
from hopdepth.models import load_model

transformers.logging.disable_progress_bar()
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # or the threads of a command spin on the other worker's core


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    made = {}

    def make(architecture="gpt2", **options):
        if (key := repr((architecture, options))) not in made:
            save_tiny_model(folder := tmp_path_factory.mktemp(architecture), architecture, **options)
            made[key] = folder
        return made[key]

    return make


@pytest.fixture(params=ARCHITECTURES)
def tiny(request, tiny_folder):
    return load_model(tiny_folder(request.param))


@pytest.fixture
def tiny_gpt2(tiny_folder):
    return load_model(tiny_folder("gpt2"))


def shared_study(tmp_path_factory, name, arguments=(), prepare=lambda folder: None):
    """A folder in which a study has run, with the Hub switched off. Tests must not change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with FileLock(folder.with_suffix(".lock")):  # the workers share one
        if not (folder / "results/report.html").exists():
            folder.mkdir(exist_ok=True)
            prepare(folder)
            output = hopdepth(folder, "run", *arguments, HF_HUB_OFFLINE="1").stdout
            (folder / "run.log").write_text(output, encoding="utf-8")
    return folder


@pytest.fixture(scope="session")
def smoke(tmp_path_factory):
    return shared_study(tmp_path_factory, "smoke", ["--preset", "smoke"])


SURVEY = """
models: [./wired, ./tiny]
survey:
  tasks:
    - {task: deep.csv, models: [./wired]}
    - {task: my flat.json, models: [./wired], columns: {hops: meta.depth}}
    - {task: recall, models: [./tiny], per_level: 8}
"""


@pytest.fixture(scope="session")
def surveyed(tmp_path_factory):
    def prepare(folder):
        model, stories = chains({1: [2], 2: [2, 3], 3: [2, 3, 4]}, 4)
        for part in (model.network, model.tokenizer):
            part.save_pretrained(folder / "wired")
        save_tiny_model(folder / "tiny", "gpt2")
        rows = pd.DataFrame(stories)[["prompt", "answer", "hops"]].join(pd.DataFrame(s.details for s in stories))
        rows.to_csv(folder / "deep.csv", index=False)
        flat = rows[rows.hops == 1][["prompt", "answer"]]
        flat.assign(meta=[{"depth": n % 2} for n in range(len(flat))]).to_json(
            folder / "my flat.json", orient="records"
        )
        (folder / "config.yaml").write_text(SURVEY)

    return shared_study(tmp_path_factory, "surveyed", prepare=prepare)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """`hopdepth` from a wheel, in an environment that borrows this one's other packages."""
    folder = tmp_path_factory.mktemp("installed")
    run(folder, sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, copy_checkout(folder / "checkout"))
    shutil.rmtree(folder / "checkout")
    run(folder, sys.executable, "-m", "venv", "env")
    run(folder, "env/bin/pip", "install", "--no-deps", *folder.glob("*.whl"))
    (site,) = folder.glob("env/lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "env/bin/hopdepth"
