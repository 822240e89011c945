from functools import partial

from job import running

from model_job import load, write

from hopdepth.lens import lens_and_residual
from hopdepth.study.resume import batches, resumable
from hopdepth.tasks import load_stories

with running() as job:
    chunks = batches(load_stories(job.input.stories), 100)
    write(job, resumable(job.partial_folder, chunks, partial(lens_and_residual, load(job)), "stories"))
