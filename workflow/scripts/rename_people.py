from job import running

from hopdepth.tasks.family.anonymise import anonymise_pair, anonymise_story
from hopdepth.tasks.records import load_pairs, load_stories, write_records

with running() as job:
    source, target = job.input[0], job.output[0]
    if job.wildcards.records == "pairs":
        write_records(target, [anonymise_pair(pair, **job.settings) for pair in load_pairs(source)])
    else:
        write_records(target, [anonymise_story(story, **job.settings) for story in load_stories(source)])
