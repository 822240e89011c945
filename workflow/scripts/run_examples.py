from functools import partial

from job import running

from model_job import load, write

from hopdepth.analyses.chunks import by_hops, resumable
from hopdepth.analyses.passes.examples import example_tables
from hopdepth.tasks.records import load_pairs

with running() as job:
    tables = partial(example_tables, load(job), engine=job.settings["engine"])
    write(job, resumable(job.partial_folder, by_hops(load_pairs(job.input.pairs)), tables, "candidate pairs"))
