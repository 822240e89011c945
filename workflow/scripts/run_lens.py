from functools import partial

from job import running

from model_job import load, write

from hopdepth.analyses.chunks import batches, resumable
from hopdepth.analyses.passes.lens import lens_and_residual
from hopdepth.tasks.records import load_stories

with running() as job:
    chunks = batches(load_stories(job.input.stories), 100)
    write(job, resumable(job.partial_folder, chunks, partial(lens_and_residual, load(job)), "stories"))
