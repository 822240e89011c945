import json

import pytest

from hopdepth.cli import selftest
from hopdepth.engine import editing, run


def outcome(folder):
    passed = selftest.selftest("cpu", folder / "found.json")
    return passed, json.loads((folder / "found.json").read_text())["checks"]


def test_it_passes_at_toy_sizes_and_says_what_it_could_not_run(tmp_path):
    passed, rows = outcome(tmp_path)
    assert passed and len(rows) == 78
    assert {row["check"] for row in rows if row["result"] != "ok"} == {"out of memory"}


@pytest.fixture
def failures(tmp_path, monkeypatch):
    monkeypatch.setattr(selftest, "_SIZES", {"qwen2": selftest._SIZES["qwen2"]})
    monkeypatch.setattr(selftest, "_training_step", lambda model: {"result": "ok"})

    def found(dtype):
        monkeypatch.setattr(selftest, "DTYPES", {dtype: selftest.DTYPES[dtype]})
        return {row["check"] for row in outcome(tmp_path)[1] if row["result"].startswith("FAILED")}

    return found


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_every_analysis_fails_if_the_fast_pass_is_wrong(failures, monkeypatch, dtype):
    right = run.packed_pass
    monkeypatch.setattr(run, "packed_pass", lambda *args: [one.flip(0) for one in right(*args)])
    assert failures(dtype) >= set(selftest._ANALYSES) - {"knockouts"}  # which take plain passes


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_every_intervention_fails_if_its_edits_do_nothing(failures, monkeypatch, dtype):
    monkeypatch.setattr(editing._Change, "apply", lambda *args: args[-1])
    monkeypatch.setattr(editing._Change, "add_update", lambda *args: args[-1])
    monkeypatch.setattr(editing._Detour, "enter", lambda *args: args[-1])
    monkeypatch.setattr(editing.Editor, "blinded", lambda *args: args[-1])
    assert failures(dtype) >= set(selftest._ANALYSES) - {"lens", "residual"} | {"whole patches and knockouts"}
