from job import running

from hopdepth.paper.tables import table2
from hopdepth.tables import write_csv

with running() as job:
    overall, by_hops = table2(job.settings["rows"])
    write_csv(job.output.overall, overall)
    write_csv(job.output.by_hops, by_hops)
