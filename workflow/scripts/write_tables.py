from job import running

import pandas as pd

from hopdepth.paper.evidence import Observed
from hopdepth.paper.observations import observation_tables
from hopdepth.paper.tables import Cell, table1, table2
from hopdepth.tables import read_table, write_csv
from hopdepth.tasks.audit import by_hops

with running() as job:
    tables: tuple[pd.DataFrame, ...]
    if job.rule == "table1":
        tables = (table1(job.settings["catalogue"], list(job.input)),)
    elif job.rule == "table2":
        tables = table2(job.plan(list[Cell], "rows"))
    elif job.rule == "audit_table":
        tables = (by_hops(pd.concat(map(read_table, job.input), ignore_index=True)),)
    else:
        verdicts, depths = read_table(job.input.verdicts), read_table(job.input.depths)
        tables = observation_tables(
            job.plan(list[Observed], "plans"), verdicts, depths, plausible=job.settings["plausible"]
        )
    for path, table in zip(job.output, tables, strict=True):
        write_csv(path, table)
