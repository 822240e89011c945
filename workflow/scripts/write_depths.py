from job import Job, running

import pandas as pd

from hopdepth.depth.concluding import Case, conclusion_tables
from hopdepth.depth.samples import Source, samples
from hopdepth.depth.verdicts import fit_all, slope_table, verdict_table
from hopdepth.tables import write_csv, write_table


def verdict_tables(job: Job) -> dict[str, pd.DataFrame]:
    found = [
        one
        for source in job.plan(list[Source], "sources")
        for one in samples(source, job.settings["measures"], job.settings["margin"])
    ]
    depths = pd.concat([sample.depths.assign(**sample.labels) for sample in found], ignore_index=True)
    fits = fit_all(found)
    return {
        "depths": depths.astype({"seed": "Int64", "epoch": "Int64"}),
        "slopes": slope_table(fits),
        "verdicts": verdict_table(fits),
    }


with running() as job:
    if job.rule == "verdicts":
        tables = verdict_tables(job)
    else:
        settings = {key: job.settings[key] for key in ("margin", "together")}
        tables = conclusion_tables(job.plan(list[Case], "cases"), **settings)
    for name, table in tables.items():
        write_table(job.output[name], table, job.provenance)
        if csv := job.output.get(f"{name}_csv"):
            write_csv(csv, table)
