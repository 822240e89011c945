"""The manual's examples of a new measure and a new task, followed to the letter."""

import re

import pandas as pd
import pytest
from running import ROOT, copy_checkout, hopdepth, job_counts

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
def test_one_module_and_one_line_reach_the_rules_the_estimate_the_verdicts_and_the_report(tmp_path):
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
    assert job_counts(run)["sureness"] == 2 and "2 sureness" in estimate

    lens = read_table(tmp_path / "results/lens/gpt2@stand-in+pretrained/flips-card-colours-test.parquet")
    surest = lens.loc[lens.groupby("story_id").entropy.idxmin()]
    verdicts = pd.read_csv(tmp_path / "results/tables/verdicts.csv").query("measure == 'surest' and control == 'flips'")
    assert verdicts.slope.item() == pytest.approx(surest.layer.cov(surest.hops) / surest.hops.var(), abs=1e-6)
    assert "Slope of the surest layer on hop count" in (tmp_path / "results/report.html").read_text()
