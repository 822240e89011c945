from job import running

from hopdepth.files import write_text
from hopdepth.study.report import report

with running() as job:
    write_text(job.output[0], report(job.input.previews, job.input.tables, job.input.results, job.settings))
