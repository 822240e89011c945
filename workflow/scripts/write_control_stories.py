from job import running

from hopdepth.tasks.family.controls import control_stories
from hopdepth.tasks.records import write_records

with running() as job:
    write_records(job.output[0], control_stories(**job.settings))
