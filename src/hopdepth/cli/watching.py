"""Showing a run on a terminal as stages with progress, with Snakemake's own output kept in a file."""

import re
import signal
import subprocess
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

LOG = Path("results/logs/run.log")
_STAGES = {
    "Stories and models": (
        "stories",
        "pairs",
        "anonymise",
        "own_records",
        "audit",
        "fetch",
        "stand_in",
        "untrained",
        "corpus",
    ),
    "Finetuning": ("finetune",),
    "Analyses": (),  # any other rule
    "Conclusions and tables": ("verdicts", "conclusions", "observations", "table1", "table2", "audit_table"),
    "Figures and report": ("figure", "report", "figures"),
}
_COUNT = re.compile(r"(?!total)(\w+) +(\d+)")
_FINISHED = re.compile(r"Finished jobid: \d+ \(Rule: (\w+)\)")
_PROGRESS = re.compile(r"\[(?P<job>.+?)\] (?P<done>\d+)/(?P<total>\d+) [\w ]+, about (?P<left>.+) left")
_WORTH_SHOWING = re.compile(r"\[.+?\] (Error|Unexpected error|Warning)|WorkflowError|Error in rule")


def watch(command: list[str]) -> int:
    """The command's exit status."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
    ) as process:
        signal.signal(signal.SIGINT, lambda *_: None)  # the terminal sends it to Snakemake too
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        assert process.stdout
        ran = show(process.stdout, console := Console(markup=False, highlight=False, emoji=False, soft_wrap=True))
    if ran and process.returncode:
        console.print(f"The run did not finish. Its log is {LOG}, and the same command goes on from here.")
    return process.returncode


def show(lines: Iterable[str], console: Console) -> bool:
    """Whether any job ran. If none did, as in a dry run, the output is passed on whole."""
    lines, opening = iter(lines), []
    for line in lines:
        opening.append(line)
        if line.startswith("Select jobs to execute"):
            break
    else:
        console.print("".join(opening), end="")
        return False
    notes, _, plan = "".join(opening).partition("Job stats:")
    for note in re.findall(r"^hopdepth: (?!Out of date)(.*)", notes, re.MULTILINE):
        console.print(note)
    LOG.parent.mkdir(parents=True, exist_ok=True)
    closing: list[str] = []
    with LOG.open("w", encoding="utf-8", buffering=1) as log, _Stages(console, plan) as stages:
        log.writelines(opening)
        for line in lines:
            log.write(line)
            if line.strip() == "Conclusions" or (closing and not closing[-1].startswith("The report is")):
                closing.append(line)
            elif _WORTH_SHOWING.match(line):
                console.print(line, end="")
            stages.read(line.strip())
    console.print("".join(["\n", *closing]) if closing else "", end="")
    return True


def _stage_of(rule: str) -> str:
    return next((stage for stage, rules in _STAGES.items() if rule in rules), "Analyses")


class _Stages(Progress):
    def __init__(self, console: Console, plan: str) -> None:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
        )
        left = TextColumn("{task.fields[left]}", markup=False)
        super().__init__(*columns, left, console=console, speed_estimate_period=3600, refresh_per_second=1)
        counts = [(_stage_of(found[1]), int(found[2])) for found in map(_COUNT.fullmatch, plan.splitlines()) if found]
        totals = {stage: sum(count for own, count in counts if own == stage) for stage in _STAGES}
        self.stages = {stage: self.add_task(stage, total=total, left="") for stage, total in totals.items() if total}
        self.running: dict[str, dict[str, str]] = {stage: {} for stage in _STAGES}

    def read(self, line: str) -> None:
        if found := _FINISHED.search(line):
            self.running[stage := _stage_of(found[1])].clear()  # those that go on will soon say so again
            self._update(stage, advance=1)
        elif found := _PROGRESS.fullmatch(line):
            self.running[stage := _stage_of(found["job"].split()[0])][found["job"]] = found["left"]
            self._update(stage, advance=None)

    def _update(self, stage: str, advance: int | None) -> None:
        task: TaskID | None = self.stages.get(stage)
        if task is not None:
            left = ", ".join(self.running[stage].values())
            self.update(task, advance=advance, left=left and f"running jobs need {left}")
