"""The grammar of every name under results/.

story set   task-style-naming-split                     family-clutrr-named-test
model       name@revision                               gpt2@main
variant     model+pretrained                            gpt2@main+pretrained
            model+regime+training set+seed+epoch        gpt2@main+lora+family-clutrr-anonymous-train2to5+seed0+epoch20
"""

from dataclasses import dataclass

MODEL = r"[^/+@]+@[^/+@]+"
STORY_SET = r"\w+-\w+-\w+-\w+"
FINETUNED = rf"{MODEL}\+(lora|full)\+{STORY_SET}\+seed\d+\+epoch\d+"
VARIANT = rf"({MODEL}\+pretrained|{FINETUNED})"
REGIME_LABELS = {"pretrained": "pretrained", "lora": "LoRA", "full": "full"}


def story_set(naming: str, split: str) -> str:
    """`naming` is named or anonymous; `split` is test, long, train2toN, or a kind of pair."""
    return f"family-clutrr-{naming}-{split}"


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

    @classmethod
    def parse(cls, name: str) -> "Variant":
        model, regime, *rest = name.split("+")
        if not rest:
            return cls(model)
        training_set, seed, epoch = rest
        return cls(model, regime, training_set, int(seed.removeprefix("seed")), int(epoch.removeprefix("epoch")))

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
        return "{} {}\N{EN DASH}{}".format(REGIME_LABELS[self.regime], *trained_range(self.training_set))

    def __str__(self) -> str:
        training = f"+{self.training_set}+seed{self.seed}+epoch{self.epoch}" if self.finetuned else ""
        return f"{self.model}+{self.regime}{training}"
