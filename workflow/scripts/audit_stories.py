from job import running

from hopdepth.tables import write_table
from hopdepth.tasks.audit import audit_stories
from hopdepth.tasks.records import load_stories
from hopdepth.tasks.registry import tasks

with running() as job:
    write_table(
        job.output[0], audit_stories(tasks()[job.settings["task"]], load_stories(job.input.stories)), job.provenance
    )
