"""The grammar of every name under results/.

story set   task-style-naming-split                     family-clutrr-named-test
model       name@revision                               gpt2@main
variant     model+pretrained                            gpt2@main+pretrained
            model+regime+training set+seed+epoch        gpt2@main+lora+family-clutrr-anonymous-train2to5+seed0+epoch20

A finetune caught on its way ends in, say, `epoch5of20`.
"""

from dataclasses import dataclass, replace

MODEL = r"[^/+@]+@[^/+@]+"
STORY_SET = r"\w+-\w+-\w+-\w+"
FINETUNED = rf"{MODEL}\+(lora|full)\+{STORY_SET}\+seed\d+\+epoch\d+"
VARIANT = rf"({MODEL}\+pretrained|{FINETUNED}(of\d+)?)"
REGIME_LABELS = {"pretrained": "pretrained", "lora": "LoRA", "full": "full"}


def story_set(naming: str, split: str, style: str = "clutrr") -> str:
    """`naming` is named or anonymous; `split` is test, long, train2toN, or a kind of pair."""
    return f"binding-chains-letters-{split}" if style == "binding" else f"family-{style}-{naming}-{split}"


def style_of(name: str) -> str:
    """A family set's style, or else the set's task."""
    task, style, *_ = name.split("-")
    return style if task == "family" else task


def result_path(table: str, variant: "Variant", stories: str) -> str:
    return f"results/{table}/{variant}/{stories}.parquet" if table != "training" else f"results/finetunes/{variant}"


def own_set(split: str) -> str:
    """Of the user's file: test, trainMtoN or pairs."""
    return f"own-file-verbatim-{split}"


def trained_range(split: str) -> tuple[int, int]:
    lowest, highest = split.rpartition("train")[2].split("to")
    return int(lowest), int(highest)


@dataclass(frozen=True)
class Variant:
    model: str
    regime: str = "pretrained"
    training_set: str = ""
    seed: int = 0
    epoch: int = 0
    out_of: int = 0  # the epochs of the whole finetune, if this is an earlier one

    @classmethod
    def parse(cls, name: str) -> "Variant":
        model, regime, *rest = name.split("+")
        if not rest:
            return cls(model)
        training_set, seed, epoch = rest
        epochs = map(int, epoch.removeprefix("epoch").split("of"))
        return cls(model, regime, training_set, int(seed.removeprefix("seed")), *epochs)

    @property
    def finished(self) -> "Variant":
        return replace(self, epoch=self.out_of or self.epoch, out_of=0)

    @property
    def style(self) -> str:
        return style_of(self.training_set)

    @property
    def finetuned(self) -> bool:
        return self.regime != "pretrained"

    @property
    def max_hops(self) -> int | None:
        return trained_range(self.training_set)[1] if self.finetuned else None

    @property
    def regime_label(self) -> str:
        if not self.finetuned:
            return "pretrained"
        label = "{} {}\N{EN DASH}{}".format(REGIME_LABELS[self.regime], *trained_range(self.training_set))
        return label if self.style in ("clutrr", "own") else f"{label} on {self.style}"

    def __str__(self) -> str:
        training = f"+{self.training_set}+seed{self.seed}+epoch{self.epoch}" if self.finetuned else ""
        return f"{self.model}+{self.regime}{training}" + (f"of{self.out_of}" if self.out_of else "")
