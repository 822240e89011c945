from functools import partial

from job import running

from model_job import load, write

from hopdepth.analyses.chunks import by_hops, resumable
from hopdepth.patching.curves import recovery_curves
from hopdepth.tasks.records import load_pairs

with running() as job:
    curves = partial(recovery_curves, load(job), wanted=job.settings["pairs"], engine=job.settings["engine"])
    write(job, resumable(job.partial_folder, by_hops(load_pairs(job.input.pairs)), curves, "candidate pairs"))
