import asyncio
import os

import pytest
import snakemake_executor_plugin_slurm as plugin

from hopdepth.runtime import slurm

NODES = (
    "cpu*|16|64000|(null)|4:00:00\ngpu|32|256000|gpu:a100:2(S:0),gpu:1g.10gb:1|2-00:00:00\nbig|8|900000|gpu:4|infinite"
)


@pytest.fixture
def site(tmp_path, monkeypatch):
    (sinfo := tmp_path / "sinfo").write_text(f"#!/bin/sh\necho '{NODES}'")
    sinfo.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    slurm._nodes.cache_clear()
    yield
    slurm._nodes.cache_clear()


@pytest.mark.parametrize(
    ("asked", "threads", "why"),
    [
        ({"mem_mb": 800_000, "runtime": 9000}, 8, None),
        ({"mem_mb": 200_000, "gpu": 3, "slurm_partition": "gpu"}, 2, None),
        (
            {"mem_mb": 70_000, "slurm_partition": "cpu"},
            2,
            "70,000 MB, and no node that it can use gives more than 64,000",
        ),
        ({"mem_mb": 800_000}, 12, "gives more than 256,000"),
        ({"gres": "gpu:a100:4", "slurm_partition": "gpu,cpu"}, 2, "4 GPUs"),
        ({"runtime": 300, "slurm_partition": "cpu"}, 2, "gives more than 240"),
        ({"slurm_partition": "gpus"}, 2, "which this cluster lacks"),
    ],
)
def test_a_job_that_no_node_holds_is_refused_with_the_cause(site, asked, threads, why):
    found = slurm.refusal(asked, threads)
    assert why in found if why else found is None


def test_spare_memory_and_time_are_cut_to_what_a_node_has(site):
    assert slurm.trimmed({"mem_mb": 70_000, "runtime": 600}, 56_000) == {"mem_mb": 64_000, "runtime": 240}
    too_large = {"mem_mb": 90_000, "runtime": 60, "slurm_partition": "cpu"}
    assert slurm.trimmed(too_large, 72_000) == too_large


def test_a_job_that_stays_preempted_counts_as_failed(monkeypatch):
    polls = iter([{"1": "PREEMPTED", "2": "PREEMPTED"}, {"1": "PREEMPTED", "2": "PENDING"}, None])

    async def query(*_):
        return next(polls), 0.1

    monkeypatch.setattr(plugin, "query_job_status", query)
    slurm.resubmit_when_preempted()
    found = [asyncio.run(plugin.query_job_status("squeue", None))[0] for _ in range(3)]
    assert found == [{"1": "PREEMPTED", "2": "PREEMPTED"}, {"1": "CANCELLED", "2": "PENDING"}, None]
