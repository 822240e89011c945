"""Where a study's stories come from: the family generator, or the user's files."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from hopdepth.settings.files import Config
from hopdepth.study import naming
from hopdepth.study.naming import Variant
from hopdepth.study.work import Group
from hopdepth.tasks.family.controls import CONTROLS, matched_lengths
from hopdepth.tasks.family.generate import Counts, training_counts
from hopdepth.tasks.own.splits import TaskFiles, read_task
from hopdepth.tasks.records import records_digest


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
        finetune = self.config["finetune"]
        splits = [f"train2to{hops}" for hops in sorted(finetune["max_hops"])]
        styles = sorted(finetune["train_on"], key=lambda style: style != "clutrr")  # the paper's tests need its own
        return [naming.story_set("anonymous", split, style) for style in styles for split in splits]

    @property
    def longest_trained(self) -> int:
        return max(self.config["finetune"]["max_hops"])

    def controls(self, variant: Variant) -> list[str]:
        """The paper's stories, and whatever is asked for, trained on or patched. A finetune keeps to its task."""
        wanted = {
            *self.config["depth"]["controls"],
            *self.config["finetune"]["train_on"],
            *self.config["patching"]["kinds"],
        }
        listed = ["paper", *(control for control in CONTROLS if control in wanted)]
        return [one for one in listed if not variant.finetuned or (one == "binding") == (variant.style == "binding")]

    def control_set(self, control: str, *, beside_finetunes: bool) -> str:
        style = "clutrr" if control in ("paper", "entailed") else control
        return naming.story_set("anonymous" if beside_finetunes else "named", "test", style)

    def test_sets(self, *, beside_finetunes: bool, long: bool = False) -> list[str]:
        splits = ["test", "long"] if long and self.long_hops else ["test"]
        return [naming.story_set("anonymous" if beside_finetunes else "named", split) for split in splits]

    def pair_set(self, kind: str, *, beside_finetunes: bool) -> str | None:
        if kind not in self.config["patching"]["kinds"]:
            return None
        names = "anonymous" if beside_finetunes else "named"
        return naming.story_set(names, "pairs", kind) if kind == "binding" else naming.story_set(names, kind)

    def counts(self, story_set: str) -> Counts:
        split, stories = story_set.rpartition("-")[2], self.config["stories"]
        if split.startswith("train"):
            return training_counts(naming.trained_range(split)[1], self.config["finetune"]["examples"])
        if split not in ("test", "long"):
            return [(hops, self.config["patching"]["candidates"]) for hops in self.pair_hops]
        sizes = stories if naming.style_of(story_set) in ("clutrr", "entailed") else self.config["depth"]
        return [(hops, sizes["per_hop"]) for hops in (self.long_hops if split == "long" else sorted(sizes["hops"]))]

    def groups(self, story_set: str) -> tuple[Group, ...]:
        counts, style = self.counts(story_set), naming.style_of(story_set)
        longest = max(hops for hops, _ in counts)

        def tokens(hops: int) -> float:
            if style == "binding":
                return 12 * longest + 3
            sentences = fmean(matched_lengths(longest)) if style == "matched" else hops
            return 9.6 * sentences + 8 if "anonymous" in story_set else 7.5 * sentences + 6

        each_link = story_set.endswith(("siblings", "mixed"))
        return tuple(Group(count, tokens(hops), links=hops if each_link else 1) for hops, count in counts)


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
        self.longest_trained = max(trained, default=0)
        self.sets = [naming.own_set("test"), *self.training_sets, *[naming.own_set("pairs")] * bool(self.pair_hops)]

    def test_sets(self, *, beside_finetunes: bool, long: bool = False) -> list[str]:
        return [naming.own_set("test")]

    def controls(self, variant: Variant) -> list[str]:
        return ["own"]

    def control_set(self, control: str, *, beside_finetunes: bool) -> str:
        return naming.own_set("test")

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
        return {"content": records_digest(self.files.records(split))}
