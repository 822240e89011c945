"""The manual's examples of a new measure and a new task, followed to the letter."""

import re
import sys

import pandas as pd
import pytest
from running import ROOT, copy_checkout, hopdepth, job_counts
from running import run as command

from hopdepth.tables import read_table

EXAMPLE = r"`(src/\S+)`:\n\n```python\n(.*?)```\n\nThen add `(\S+)` to `MODULES` in `(\S+)`"
CONFIG = """
finetune: {models: []}
patching: {models: []}
perplexity: {models: []}
stories: {long_hops: []}
depth: {controls: [flips], per_hop: 6}
"""


@pytest.mark.slow
def test_one_module_and_one_line_reach_assess_the_rules_the_estimate_the_verdicts_and_the_report(tmp_path):
    checkout = copy_checkout(tmp_path / "checkout")
    examples = re.findall(EXAMPLE, (ROOT / "docs/development.md").read_text(encoding="utf-8"), re.DOTALL)
    assert len(examples) == 2
    for module, code, name, registry in examples:
        (checkout / module).write_text(code)
        (checkout / registry).write_text(
            (checkout / registry).read_text().replace("MODULES = (", f"MODULES = ({name}, ")
        )
    (tmp_path / "config.yaml").write_text(CONFIG)
    run, estimate = (
        hopdepth(tmp_path, command, "--preset", "smoke", PYTHONPATH=str(checkout / "src")).stdout
        for command in ("run", "estimate")
    )
    assert job_counts(run)["cutoff"] == 2 and "2 cutoff" in estimate

    table = read_table(tmp_path / "results/settling/gpt2@stand-in+pretrained/flips-card-colours-test.parquet")
    last = table[table.cosine <= 0.9].groupby("story_id").last()
    verdicts = pd.read_csv(tmp_path / "results/tables/verdicts.csv").query(
        "measure == 'settles' and control == 'flips'"
    )
    assert verdicts.slope.item() == pytest.approx(last.layer.cov(last.hops) / last.hops.var(), abs=1e-6)
    assert "settles_slope" in pd.read_csv(tmp_path / "results/tables/conclusions.csv")
    assert "Slope of the layer at which the state settles" in (tmp_path / "results/report.html").read_text()

    code = """if True:
        from hopdepth.depth import assess
        from hopdepth.models import load_model
        from hopdepth.stories import generate_stories
        from pointer_model import save_pointer_model
        test, train = (generate_stories([1, 5], 200, seed=0, style="flips", split=split) for split in ("test", "train"))
        assert not {story.prompt for story in test} & {story.prompt for story in train}
        save_pointer_model("links", layers=6)
        found = assess(load_model("./links"), generate_stories(range(2, 6), 30, seed=0, style="binding"))
        print(found.slopes.trend["settles"], found.depths.measure.nunique(), len(found.plot().axes[0].lines))"""
    found = command(tmp_path, sys.executable, "-c", code, PYTHONPATH=f"{checkout / 'src'}:{ROOT / 'tests'}")
    assert found.stdout.endswith("rises 5 5\n")
