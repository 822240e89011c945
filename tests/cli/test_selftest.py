import json

from hopdepth.cli import selftest
from hopdepth.engine import run


def outcome(folder):
    passed = selftest.selftest("cpu", folder / "found.json")
    return passed, json.loads((folder / "found.json").read_text())["checks"]


def test_it_passes_at_toy_sizes_and_says_what_it_could_not_run(tmp_path):
    passed, rows = outcome(tmp_path)
    assert passed and len(rows) == 42
    assert {row["check"] for row in rows if row["result"] != "ok"} == {"out of memory"}


def test_it_finds_an_engine_that_is_wrong_only_on_large_packs(tmp_path, monkeypatch):
    right = run.packed_pass
    monkeypatch.setattr(run, "packed_pass", lambda *args: [one.roll(int(len(args[2]) > 5), -1) for one in right(*args)])
    monkeypatch.setattr(selftest, "DTYPES", {"float32": selftest.DTYPES["float32"]})
    passed, rows = outcome(tmp_path)
    assert not passed and "patching, heads" in {row["check"] for row in rows if row["result"].startswith("FAILED")}
