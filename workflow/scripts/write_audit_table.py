from job import running

import pandas as pd

from hopdepth.audit.summary import by_hops
from hopdepth.tables import read_table, write_csv

with running() as job:
    write_csv(job.output[0], by_hops(pd.concat(map(read_table, job.input), ignore_index=True)))
