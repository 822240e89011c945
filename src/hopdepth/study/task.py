"""Where a study's stories come from: the family generator, or the user's files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hopdepth.files import digest
from hopdepth.reading.task_files import TaskFiles, read_task
from hopdepth.study import naming
from hopdepth.study.settings import Config
from hopdepth.study.work import Group


@dataclass(frozen=True)
class FamilyTask:
    config: Config

    @property
    def long_hops(self) -> list[int]:
        return sorted(set(self.config["stories"]["long_hops"]) - set(self.config["stories"]["hops"]))

    @property
    def pair_hops(self) -> list[int]:
        return sorted(self.config["patching"]["hops"])

    @property
    def training_sets(self) -> list[str]:
        return [naming.story_set("anonymous", f"train2to{n}") for n in sorted(self.config["finetune"]["max_hops"])]

    def test_sets(self, *, beside_finetunes: bool, long: bool = False) -> list[str]:
        splits = ["test", "long"] if long and self.long_hops else ["test"]
        return [naming.story_set("anonymous" if beside_finetunes else "named", split) for split in splits]

    def pair_set(self, kind: str, *, beside_finetunes: bool) -> str | None:
        chosen = kind in self.config["patching"]["kinds"]
        return naming.story_set("anonymous" if beside_finetunes else "named", kind) if chosen else None

    def groups(self, story_set: str) -> tuple[Group, ...]:
        _, _, names, split = story_set.split("-")

        def tokens(hops: int) -> float:
            return 9.6 * hops + 8 if names == "anonymous" else 7.5 * hops + 6

        if split.startswith("train"):
            counts = range(2, naming.trained_range(split)[1] + 1)
            return tuple(Group(self.config["finetune"]["examples"] / len(counts), tokens(hops)) for hops in counts)
        if split in ("test", "long"):
            chosen = self.long_hops if split == "long" else self.config["stories"]["hops"]
            return tuple(Group(self.config["stories"]["per_hop"], tokens(hops)) for hops in chosen)
        return tuple(Group(self.config["patching"]["candidates"], tokens(hops), links=hops) for hops in self.pair_hops)


class OwnTask:
    def __init__(self, config: Config, finetuning: bool) -> None:
        task = config["task"]
        self.name = Path(task["file"]).name
        self.reading = {
            **{key: task[key] for key in ("file", "train_file", "candidates")},
            "train_share": task["train_share"] if finetuning else 0,
            "seed": config["seed"],
        }
        self.files: TaskFiles = read_task(**self.reading)
        self.levels = sorted({story.hops for story in self.files.test})
        self.pair_hops = sorted({pair.hops for pair in self.files.pairs})
        trained = [story.hops for story in self.files.train]
        self.training_sets = [naming.own_set(f"train{min(trained)}to{max(trained)}")] if trained else []
        self.sets = [naming.own_set("test"), *self.training_sets, *[naming.own_set("pairs")] * bool(self.pair_hops)]

    def test_sets(self, *, beside_finetunes: bool, long: bool = False) -> list[str]:
        return [naming.own_set("test")]

    def pair_set(self, kind: str, *, beside_finetunes: bool) -> str | None:
        """The file's pairs take the place of the main figures' sibling pairs."""
        return naming.own_set("pairs") if kind == "siblings" and self.files.pairs else None

    def groups(self, story_set: str) -> tuple[Group, ...]:
        split = story_set.rpartition("-")[2]
        if split != "pairs":
            stories = self.files.test if split == "test" else self.files.train
            return (Group(len(stories), sum(len(story.prompt) for story in stories) / len(stories) / 3.5),)
        groups = []
        for hops in self.pair_hops:
            pairs = [pair for pair in self.files.pairs if pair.hops == hops]
            links = len({pair.link for pair in pairs})
            groups.append(Group(len(pairs) / links, len(pairs[0].original) / 3.5, links))
        return tuple(groups)

    def content(self, split: str) -> dict[str, Any]:
        """As read, so that saving the file in another way, or editing another split, reruns nothing."""
        return {"content": digest(list(map(repr, self.files.records(split))))}
