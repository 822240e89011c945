from job import running

from hopdepth.tasks.binding import binding_pairs
from hopdepth.tasks.family.pairs import generate_pairs
from hopdepth.tasks.records import write_records

with running() as job:
    generate = generate_pairs if "kind" in job.settings else binding_pairs
    write_records(job.output[0], generate(**job.settings))
