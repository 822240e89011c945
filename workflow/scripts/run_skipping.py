from job import running

from model_job import load, write

from hopdepth.analyses.chunks import batches, resumable
from hopdepth.analyses.passes.skipping import skip_blocks
from hopdepth.tasks.records import load_stories

with running() as job:
    model, chunks = load(job), batches(load_stories(job.input.stories), 100)
    write(job, resumable(job.partial_folder, chunks, lambda stories: [skip_blocks(model, stories)], "stories"))
