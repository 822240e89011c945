from job import running

from hopdepth.tasks.family.generate import clutrr_stories
from hopdepth.tasks.records import write_records

with running() as job:
    write_records(job.output[0], clutrr_stories(**job.settings))
