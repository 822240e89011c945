from job import running

from hopdepth.plots.render import render

with running() as job:
    render(job.settings["spec"], job.output.data, job.output.images, job.output.preview, dpi=job.settings["dpi"])
