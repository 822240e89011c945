from job import running

from hopdepth.audit.summary import audit_stories
from hopdepth.tables import write_table
from hopdepth.tasks import load_stories

with running() as job:
    write_table(job.output[0], audit_stories(load_stories(job.input.stories)), job.provenance)
