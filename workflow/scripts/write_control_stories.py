from job import running

from hopdepth.controls import control_stories
from hopdepth.tasks import write_records

with running() as job:
    write_records(job.output[0], control_stories(**job.settings))
