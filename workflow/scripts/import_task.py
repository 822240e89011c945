import logging

from job import running

from hopdepth.reading.task_files import read_task
from hopdepth.tasks import write_records

with running() as job:
    logging.getLogger("hopdepth").setLevel(logging.ERROR)  # how the file was read has been said at the start
    write_records(job.output[0], read_task(**job.config["task_reading"]).records(job.wildcards.split))
