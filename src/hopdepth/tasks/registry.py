"""Every task. Each module named here has a list called TASKS."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module

from hopdepth.tasks.records import Story
from hopdepth.tasks.task import PairKind, Task

# By name, so that a job's code digest covers only the tasks that it uses.
MODULES = ("family.task", "binding", "pointer", "suite.tellers", "own.task")
PAPER, OWN = "clutrr", "own"


def modules() -> list[str]:
    return [f"hopdepth.tasks.{name}" for name in MODULES]


@cache
def tasks() -> dict[str, Task]:
    return {task.name: task for module in modules() for task in import_module(module).TASKS}


def generated_tasks() -> dict[str, Task]:
    return {name: task for name, task in tasks().items() if name != OWN}


def pair_kinds() -> dict[str, tuple[Task, PairKind]]:
    return {kind.name: (task, kind) for task in generated_tasks().values() for kind in task.pair_kinds}


def task_of(stories: Sequence[Story]) -> Task:
    """The generator that made all of these stories. If there is none, they are the user's own."""
    return next((task for task in generated_tasks().values() if all(map(task.recognises, stories))), tasks()[OWN])
