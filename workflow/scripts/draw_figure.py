from job import running

from hopdepth.plots.data import Spec
from hopdepth.plots.render import render

with running() as job:
    render(job.plan(Spec, "spec"), job.output.data, job.output.images, job.output.preview, dpi=job.settings["dpi"])
