from typing import Any

from job import running

from hopdepth.tasks.generation import Generation
from hopdepth.tasks.records import load_pairs, load_stories, write_records
from hopdepth.tasks.registry import tasks

with running() as job:
    records: list[Any]
    if job.input:
        task = tasks()[job.settings["task"]]
        records = (load_pairs if job.wildcards.records == "pairs" else load_stories)(job.input[0])
        records = [task.for_finetunes(record, seed=job.settings["seed"]) for record in records]
    else:
        records = job.plan(Generation).records()
    write_records(job.output[0], records)
