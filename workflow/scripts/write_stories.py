from job import running

from hopdepth.family.generate import generate_stories, training_stories
from hopdepth.tasks import write_records

with running() as job:
    training = job.wildcards.split.startswith("train")
    stories = training_stories(**job.settings) if training else generate_stories(**job.settings)
    write_records(job.output[0], stories)
