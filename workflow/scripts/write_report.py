from job import running

from hopdepth.files import write_text
from hopdepth.study.report import report

with running() as job:
    page = report(job.input.previews, job.input.tables, job.input.verdicts, job.input.results, job.settings)
    write_text(job.output[0], page)
