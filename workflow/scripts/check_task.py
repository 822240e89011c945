from job import running

from hopdepth.loading.manifests import folders
from hopdepth.prompts.prompting import Prompting
from hopdepth.runtime.files import read_json, write_json
from hopdepth.study.preflight import check_task
from hopdepth.tasks.records import load_pairs, load_stories

with running() as job:
    model = read_json(job.input.manifest)
    stories = [story for path in job.input.stories for story in load_stories(path)]
    pairs = [pair for path in job.input.pairs for pair in load_pairs(path)]
    check_task(model["name"], folders(model), job.plan(Prompting), stories, pairs)
    write_json(job.output[0], {"identity": "passed"})
