import logging

from job import running

from hopdepth.errors import HopdepthError
from hopdepth.tasks.own.splits import read_task
from hopdepth.tasks.records import records_digest, write_records

with running() as job:
    logging.getLogger("hopdepth").setLevel(logging.ERROR)  # how the file was read has been said at the start
    records = read_task(job.config.task, job.config.seed, finetuning=job.context["finetuning"]).records(
        job.wildcards.split
    )
    if records_digest(records) != job.settings["content"]:
        files = " or ".join(filter(None, (job.config.task.file, job.config.task.train_file)))
        raise HopdepthError(f"{files} has changed since the run started. Run the command again.")
    write_records(job.output[0], records)
