"""Times hopdepth and each baseline in turn, checks that they agree, and prints Markdown tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from hopdepth.stories import generate_stories

HERE = Path(__file__).parent
# Stories, difficulties and pairs for each. The first change their second token, and so share next to no work.
PAIRED_TASKS = [("agreement", [0, 1, 2, 3], 8), ("lists", [1, 2, 3], 10)]
MODELS = ["gpt2", "pythia-160m-deduped"]
PARTS = ["grid", "mixed", "curves", "heads", "edges", "lens", "prefix", "measures", "finetuning", "stories", "deep"]
Result = dict[str, Any]
_fastest: dict[str, Result] = {}


def measure(
    name: str, task: Result, *, python: str = sys.executable, script: str = "workloads.py", **env: str
) -> Result:
    """The fastest result of any round so far, since other work on a machine only ever slows a run down."""
    label = json.dumps([name, task, env])
    if label in _fastest and "seconds" not in _fastest[label]:
        return _fastest[label]
    shown = {key: value for key, value in task.items() if key in ("model", "engine", "regime", "stock", "per_hop")}
    print(f"measuring {script} {name} {shown} {env or ''}", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        command = [python, str(HERE / script), name, json.dumps(task), str(answer)]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{name} failed:\n{done.stderr[-3000:]}")
        result = json.loads(answer.read_text())
    if label not in _fastest or result["seconds"] < _fastest[label]["seconds"]:
        _fastest[label] = result
    return _fastest[label]


def ours(name: str, task: Result) -> Result:
    """Where the engine uses oneDNN, it is also timed on the stock kernel that the baselines have."""
    result = measure(name, task)
    return result | {"stock_kernel": measure(name, task, HOPDEPTH_ONEDNN="0") if result["onednn"] else result}


class Comparisons:
    def __init__(self) -> None:
        self.rows = [
            "| Work | Model | Baseline | Baseline, s | Ours, s | Ratio | Target | Ratio without oneDNN "
            "| Largest difference | Peak GB, baseline / ours |",
            "|---" * 10 + "|",
        ]
        self.speeds = {
            "header": "| Work | Model | Useful GFLOP/s | Plain product | Share | Without oneDNN |\n" + "|---" * 6 + "|"
        }
        self.disagreements: list[str] = []

    def add(self, work: str, model: str, against: str, target: float, mine: Result, baseline: Result) -> None:
        # The grid baselines leave out layer L, which comes last.
        difference = np.abs(np.subtract(baseline["values"], mine["values"][: len(baseline["values"])])).max()
        if not difference <= 5e-3:
            self.disagreements.append(f"{work}, {model}, {against}: {difference:.1e}")
        stock = mine["stock_kernel"]
        self.rows.append(
            f"| {work} | {model} | {against} | {baseline['seconds']:.3g} | {mine['seconds']:.3g} "
            f"| {baseline['seconds'] / mine['seconds']:.1f} | {target} | {baseline['seconds'] / stock['seconds']:.1f} "
            f"| {difference:.0e} | {baseline['peak_gb']:.1f} / {mine['peak_gb']:.1f} |"
        )
        self.speeds[work + model] = (
            f"| {work} | {model} | {mine['gflops']:.0f} | {mine['product_gflops']:.0f} "
            f"| {mine['gflops'] / mine['product_gflops']:.0%} | {stock['gflops'] / stock['product_gflops']:.0%} |"
        )
        print(self.rows[-1], self.speeds[work + model], sep="\n", file=sys.stderr, flush=True)


def compare(model: str, parts: list[str], lens_python: str, table: Comparisons, notes: list[str]) -> None:
    task: Result = {"model": model}
    if {"grid", "mixed", "curves", "heads"} & set(parts):
        pair = task | measure("pick_pair", task)
        notes.append(
            f"{model}: the pair has {len(pair['source_ids'])} tokens, and the link is token {pair['replaced']}."
        )
    if "grid" in parts:
        mine = ours("patching", pair | {"curves": False, "engine": "fast"})
        theirs = measure("grid", pair, python=lens_python, script="transformer_lens_grid.py")
        table.add("Grid", model, "TransformerLens", 55, mine, theirs)
        theirs = measure("patching", pair | {"curves": False, "engine": "nnsight"})
        table.add("Grid", model, "nnsight, a pass a cell", 55, mine, theirs)
        table.add("Grid", model, "nnsight, a batch a layer", 11, mine, measure("batched_grid", pair))
    if "mixed" in parts:
        exact, mixed = (measure("patching", pair | {"curves": False, "engine": one}) for one in ("fast", "mixed"))
        gain = (
            f"make the grid {exact['seconds'] / mixed['seconds']:.2f} times as fast (target: 1.6), and move a logit "
            f"difference by up to {np.abs(np.subtract(exact['values'], mixed['values'])).max():.1e}"
        )
        unused = f"were too rough, by {mixed['largest_error']:.3f}" if mixed["largest_error"] else "cannot be used here"
        notes.append(f"{model}: mixed products {gain if mixed['engine'] == 'mixed' else unused}.")
    if "curves" in parts:
        mine = ours("patching", pair | {"curves": True, "engine": "fast"})
        theirs = measure("patching", pair | {"curves": True, "engine": "nnsight"})
        table.add("Two curves", model, "nnsight, a pass a cell", 15, mine, theirs)
    if "heads" in parts:
        mine = ours("heads", pair | {"engine": "fast"})
        theirs = measure("grid", pair | {"heads": True}, python=lens_python, script="transformer_lens_grid.py")
        table.add("All heads", model, "TransformerLens", 8, mine, theirs)
        table.add("All heads", model, "a hooked pass a head", 6, mine, measure("heads", pair | {"engine": "hooks"}))
    if "prefix" in parts:
        behind = task | {"per_hop": 10, "examples": 10}
        table.add("Lens, prefix", model, "a call a story", 12, ours("lens", behind), measure("lens_per_story", behind))
    for style, levels, per_level in PAIRED_TASKS if "measures" in parts and model == "gpt2" else ():
        pairs = task | {"style": style, "levels": levels, "per_hop": per_level}
        mine = ours("pair_measures", pairs)
        hooks = measure("pair_measures", pairs | {"engine": "hooks"})
        table.add(f"Steps, cutoff and path, {style}", model, "a hooked pass of the pair for each", 3, mine, hooks)
        if style == PAIRED_TASKS[0][0]:
            more = measure("pair_measures", pairs | {"per_hop": 4 * per_level})
            notes.append(
                f"{model}: four times as many pairs take {more['seconds'] / mine['seconds']:.1f} times as long, and "
                f"{more['peak_gb']:.2f} GB at their peak against {mine['peak_gb']:.2f}."
            )
    if "lens" in parts:
        mine, tenth = ours("lens", task | {"per_hop": 100}), measure("lens", task | {"per_hop": 10})
        table.add("Lens", model, "a call a story", 2, mine, measure("lens_per_story", task | {"per_hop": 100}))
        notes.append(
            f"{model}: the lens over 900 stories takes {mine['seconds'] / tenth['seconds']:.1f} times as long as "
            f"over 90, and {mine['peak_gb']:.2f} GB at its peak against {tenth['peak_gb']:.2f}."
        )
    for regime, target in (("lora", 3), ("full", 2.5)) if "finetuning" in parts else ():
        own, stock = (task | {"regime": regime, "stock": stock} for stock in (False, True))
        mine, theirs = ours("finetuning", own), measure("finetuning", stock)
        for result, settings in ((mine, own), (theirs, stock)):
            result["values"] = measure("finetuning", settings | {"agreement": True})["values"]
        table.add(f"Step, {regime}", model, "stock SFTTrainer", target, mine, theirs)


def compare_edges(circuit_python: str, table: Comparisons, notes: list[str]) -> None:
    """The baselines are timed on a sample of the edges, since all would take them hours."""
    told = "When Mary and John went to the store, {} gave a drink to"
    pair = {"model": "gpt2", "source": told.format("Mary"), "target": told.format("John"), "answers": ["John", "Mary"]}
    exact, estimate = (measure("edges", pair | {"method": method}) for method in ("exact", "gradient"))
    hooks = measure("hooked_edges", pair | {"sample": exact["sample"]})
    few = exact["sample"][::8]
    circuit = measure("edges", pair | {"sample": few}, python=circuit_python, script="auto_circuit_edges.py")
    notes.append(f"gpt2: {exact['count']:,} edges take {exact['seconds']:.3g} s and {exact['peak_gb']:.1f} GB.")
    for name, baseline, sample in (("a hooked pass for each", hooks, exact["sample"]), ("auto-circuit", circuit, few)):
        if not (difference := np.abs(np.subtract(baseline["values"], [row[2] for row in sample])).max()) <= 5e-3:
            table.disagreements.append(f"Edges, {name}: {difference:.1e}")
        ratio = exact["count"] * baseline["seconds"] / exact["seconds"]
        notes.append(f"That is {ratio:.1f} times faster than {name}, and differs by {difference:.0e}.")
    notes.append(f"Their estimate takes as long as {estimate['seconds'] / hooks['seconds']:.1f} passes (target: 6).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--only", nargs="+", default=PARTS, choices=PARTS)
    parser.add_argument("--rounds", type=int, default=1, help="more, on a busy machine; each side's fastest counts")
    parser.add_argument("--deep-width", type=int, default=384, help="of the 48-layer model; gpt2-xl has 1600")
    parser.add_argument("--transformer-lens-python", default=".venv-transformer-lens/bin/python")
    parser.add_argument("--auto-circuit-python", default=".venv-auto-circuit/bin/python")
    args = parser.parse_args()

    table, notes = Comparisons(), []
    if "stories" in args.only:
        started = time.process_time()
        generate_stories(range(2, 11), 100, seed=0)
        notes.append(f"900 stories take {time.process_time() - started:.2f} CPU-seconds (target: 2).")
    for model in args.models:
        for _ in range(args.rounds - 1):
            compare(model, args.only, args.transformer_lens_python, Comparisons(), [])
        compare(model, args.only, args.transformer_lens_python, table, notes)
    if "edges" in args.only:
        compare_edges(args.auto_circuit_python, table, notes)
    if "deep" in args.only:
        deep = measure("deep_grid", {"width": args.deep_width})
        notes.append(
            f"A 15-hop grid of {deep['cells']:,} cells on 48 layers of width {args.deep_width} takes "
            f"{deep['seconds']:.0f} s, and {deep['peak_gb']:.1f} GB at its peak."
        )
    print(*table.rows, "", *table.speeds.values(), "", *(f"- {note}" for note in notes), sep="\n")
    if table.disagreements:
        sys.exit("These disagree by more than 5e-3:\n" + "\n".join(table.disagreements))


if __name__ == "__main__":
    main()
