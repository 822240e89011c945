from job import importing, running

from hopdepth.analyses.registry import analyses
from hopdepth.runtime.files import read_json
from hopdepth.tables import write_table
from hopdepth.tasks.records import load_pairs, load_stories

with running() as job:
    on_gpu = job.claim_gpus()
    analysis = analyses()[job.rule]
    read = {"stories": load_stories, "pairs": load_pairs, "corpus": read_json}[analysis.reads]
    settings = dict(job.settings)
    with importing():
        from hopdepth.study.variants import load_variant

    model = load_variant(job.wildcards.variant, job.config.compute, settings.pop("dtype"), on_gpu=on_gpu)
    model = model.prompted(**settings.pop("prompting", {}))
    tables = analysis.run(model, read(job.input[analysis.reads]), job.partial_folder, **settings)
    for path, table in zip(job.output, tables, strict=True):
        write_table(path, table, job.provenance)
