from job import running

import pandas as pd

from hopdepth.tables import read_table, write_csv
from hopdepth.tasks.audit import by_hops

with running() as job:
    write_csv(job.output[0], by_hops(pd.concat(map(read_table, job.input), ignore_index=True)))
