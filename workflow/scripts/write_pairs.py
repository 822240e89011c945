from job import running

from hopdepth.family.pairs import generate_pairs
from hopdepth.tasks import write_records

with running() as job:
    write_records(job.output[0], generate_pairs(**job.settings))
