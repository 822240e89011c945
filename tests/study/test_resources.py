import os
import subprocess
import sys

import pytest
from running import hopdepth

from hopdepth.runtime import locks, machine
from hopdepth.runtime.files import write_json
from hopdepth.study.naming import StorySet, Variant, Work
from hopdepth.study.plan import Study
from hopdepth.study.resources import local_threads, request

MODELS = ["gpt2", "gpt2-xl", "qwen2.5-7b", "phi-4"]
GPUS = [{"memory_gb": 80, "partition": "big"}, {"memory_gb": 16, "model": "t4"}, {"memory_gb": 34}]
STUDY = Study({"models": MODELS, "finetune": {"models": "all"}, "cluster": {"gpus": GPUS}})


def lens(name):
    return Work("lens", Variant(f"{name}@main"), StorySet.parse("family-clutrr-named-test"))


def test_memory_follows_the_models_size_and_the_jobs_kind():
    asked = [request(STUDY, lens(name), 1)["mem_mb"] for name in MODELS]
    assert asked == sorted(set(asked)) and asked[-1] > 14 * 4 * 1000
    lora, full = (request(STUDY, Work("finetune", variant), 1) for variant in STUDY.finetunes("gpt2-xl@main"))
    assert asked[1] < lora["mem_mb"] < 1.5 * 16 * 1000 < full["mem_mb"] and lora["runtime"] < full["runtime"]


def test_a_job_gets_the_smallest_gpu_that_fits_and_a_retry_gets_more_of_everything():
    assert request(STUDY, lens("gpt2"), 1)["gpu_model"] == "t4"
    assert request(STUDY, lens("phi-4"), 1)["slurm_partition"] == "big"
    first, third = (request(STUDY, lens("gpt2-xl"), attempt) for attempt in (1, 3))
    assert third["mem_mb"] > 2 * first["mem_mb"] and third["runtime"] > 3 * first["runtime"]
    assert (first["gpu"], first["gpu_model"], third["gpu"], third["gpu_model"]) == (1, "t4", 1, None)
    assert request(Study({}), lens("gpt2"), 1)["gpu"] is None


def test_only_jobs_that_load_a_model_ask_for_a_gpu(tmp_path):
    (tmp_path / "config.yaml").write_text("cluster: {gpus: [{memory_gb: 40, partition: gpu}]}")
    jobs = hopdepth(tmp_path, "run", "-n").stdout.split("rule ")[1:]
    asking = {job.split(":")[0] for job in jobs if "gpu=1" in job}
    assert asking == {"finetune", "lens", "cutoff", "patching", "examples", "perplexity"}
    assert all(("slurm_partition=gpu" in job) == ("gpu=1" in job) for job in jobs)


def test_jobs_share_a_machine_only_if_they_fit_side_by_side(monkeypatch):
    monkeypatch.setattr(machine, "memory_mb", lambda: 16_000)
    monkeypatch.setattr(machine, "gpu_memory_mb", lambda: None)
    assert [local_threads(STUDY, lens(name), 8) for name in ("gpt2", "gpt2-xl")] == [4, 8]
    monkeypatch.setattr(machine, "gpu_memory_mb", lambda: 40_000)
    assert local_threads(STUDY, lens("gpt2"), 8) == 8


@pytest.mark.parametrize("owner", ["dead", "number reused", "alive", "on another host", "unknown"])
def test_a_lock_is_cleared_only_when_its_owner_is_dead(tmp_path, monkeypatch, owner):
    monkeypatch.chdir(tmp_path)
    lock = tmp_path / ".snakemake/locks/0.output.lock"
    lock.parent.mkdir(parents=True)
    lock.touch()
    if owner == "dead":
        code = "import os; from hopdepth.runtime.locks import announce_run; announce_run(); os._exit(1)"
        subprocess.run([sys.executable, "-c", code], check=False)
    elif owner == "alive":
        locks.announce_run()
    elif owner != "unknown":
        host = os.uname().nodename if owner == "number reused" else "login2"
        write_json(".snakemake/hopdepth/owners/a.json", {"host": host, "pid": os.getpid(), "started": -100})
    locks.clear_abandoned_lock()
    assert lock.exists() == (owner not in ("dead", "number reused"))
