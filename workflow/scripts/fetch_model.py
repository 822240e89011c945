from job import log, running

from hopdepth.files import write_json
from hopdepth.sources import locate
from hopdepth.study.manifests import manifest

with running() as job:
    log.info("Fetching %s", job.settings["reference"])
    sources = locate(job.settings["reference"], allow_pickle=job.compute["allow_pickle"])
    write_json(job.output[0], manifest(job.settings["name"], sources, job.settings["content"]))
