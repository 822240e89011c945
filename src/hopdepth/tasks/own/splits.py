"""A user's task, divided into training stories, test stories and counterfactual pairs."""

import logging
import random
from dataclasses import dataclass, replace
from pathlib import Path

from hopdepth.errors import HopdepthError
from hopdepth.settings.keys import TaskKeys
from hopdepth.tasks.candidates import candidates_of
from hopdepth.tasks.own.stories import read_stories
from hopdepth.tasks.records import Pair, Story

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskFiles:
    train: list[Story]
    test: list[Story]
    pairs: list[Pair]

    def records(self, split: str) -> list[Story] | list[Pair]:
        return self.pairs if split == "pairs" else self.test if split == "test" else self.train


def read_task(keys: TaskKeys, seed: int, *, finetuning: bool) -> TaskFiles:
    """`train_share` applies only if neither `train_file` nor a `split` column says what to train on."""
    file, train_file = str(keys.file), keys.train_file
    stories = read_stories(Path(file).expanduser(), candidates=keys.candidates)
    try:
        answers = candidates_of(stories)
    except HopdepthError as error:
        raise HopdepthError(f"{file}: {error}") from error
    marked = any("split" in story.details for story in stories)
    if odd := next((s for s in stories if marked and s.details.get("split") not in ("train", "test")), None):
        raise HopdepthError(f"{file}, story {odd.id}: `split` must be train or test, not {odd.details.get('split')!r}.")

    train = [story for story in stories if story.details.get("split") == "train"]
    if not marked and not train_file:
        train = _drawn(stories, keys.train_share if finetuning else 0, seed)
    trained_on = {story.id for story in train}
    test = [story for story in stories if story.id not in trained_on]
    if train_file:
        train += read_stories(Path(train_file).expanduser(), candidates=answers)
    if not test:
        raise HopdepthError(f"{file} has no story to test on: every row's `split` is train.")
    if leaked := len({story.prompt for story in train} & {story.prompt for story in test}):
        log.warning("%s: %d test prompt(s) are also among the training stories.", file, leaked)

    pairs = [
        Pair(s.id, s.id, s.hops, s.details.get("link", 1), s.prompt, s.details["counterfactual"], answers, _cluster(s))
        for s in test
        if "counterfactual" in s.details
    ]
    log.info(
        "%s: %d stories to test on, %d with a counterfactual; %d to train on.", file, len(test), len(pairs), len(train)
    )
    if 0 < len(unclustered := [story for story in test if not _cluster(story)]) < len(test):
        raise HopdepthError(f"{file}, story {unclustered[0].id}: `cluster` is empty, though other stories have one.")
    train = [replace(story, candidates=answers, details={}) for story in train]
    return TaskFiles(train, [replace(story, candidates=answers, details=_cluster(story)) for story in test], pairs)


def _cluster(story: Story) -> dict[str, str]:
    return {"cluster": str(story.details["cluster"]).strip()} if "cluster" in story.details else {}


def _drawn(stories: list[Story], share: float, seed: int) -> list[Story]:
    """That share of each difficulty's prompts, rounded down. Rows with one prompt stay together."""
    chosen: set[str] = set()
    for hops in {story.hops for story in stories}:
        prompts = sorted({story.prompt for story in stories if story.hops == hops})
        chosen.update(random.Random(f"{seed}:{hops}").sample(prompts, int(share * len(prompts))))
    return [story for story in stories if story.prompt in chosen]
