from job import running

from hopdepth.paper.observations import observation_tables
from hopdepth.tables import read_table, write_csv

with running() as job:
    summary, checks = observation_tables(verdicts=read_table(job.input.verdicts), **job.settings)
    write_csv(job.output.summary, summary)
    write_csv(job.output.checks, checks)
