from job import running

import pandas as pd

from hopdepth.depth.samples import Source, samples
from hopdepth.depth.verdicts import fit_all, slope_table, verdict_table
from hopdepth.tables import write_csv, write_table

with running() as job:
    found = [
        sample for source in job.plan(list[Source], "sources") for sample in samples(source, job.settings["measures"])
    ]
    depths = pd.concat([sample.depths.assign(**sample.labels) for sample in found], ignore_index=True)
    write_table(job.output.depths, depths.astype({"seed": "Int64", "epoch": "Int64"}), job.provenance)
    fits = fit_all(found, job.settings["seed"])
    for name, table in {"slopes": slope_table(fits), "verdicts": verdict_table(fits, job.settings["margin"])}.items():
        write_table(job.output[name], table, job.provenance)
        write_csv(job.output[f"{name}_csv"], table)
