"""Every config key, with its type, default and help. `make format` writes the manual's table and the schema from these.

The sections have comments in place of docstrings, which pydantic would copy into the schema.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from hopdepth.io.numbers import parse_number
from hopdepth.tokenization.tokens import Prompting

Item = TypeVar("Item")


class Section(BaseModel):
    # YAML reads `2e-4` as text, and `--config` passes everything as text, so the types are lax.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def key(default: Any, description: str) -> Any:
    """Declare a key, with the description that the manual and editors show."""
    return Field(default, description=description)


# The types of values


@dataclass(frozen=True)
class MustBe:
    """An annotation on a key's type, which completes the error message "KEY is VALUE, but must be …"."""

    requirement: str


def _none_if_null(value: object) -> object:
    return None if str(value).lower() in ("null", "none") else value


def _lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _to_number(value: object) -> float:
    # With one parameter, since pydantic may pass its own context to a second.
    return parse_number(value)


def _require_distinct(values: Sequence[Any]) -> Sequence[Any]:
    if len(set(values)) < len(values):
        raise ValueError
    return values


def _refuse_one(values: Sequence[Any]) -> Sequence[Any]:
    if len(values) == 1:
        raise ValueError
    return values


Nullable = BeforeValidator(_none_if_null)
AnyCase = BeforeValidator(_lower_case)
NotEmpty = Field(min_length=1)

WholeNumber = Annotated[int, BeforeValidator(_to_number)]
Number = Annotated[float, BeforeValidator(_to_number)]
Text = Annotated[str, Field(min_length=1)]
Distinct = Annotated[list[Item], AfterValidator(_require_distinct)]

Boolean = Annotated[bool, MustBe("true or false")]
BooleanOrNull = Annotated[bool | None, Nullable, MustBe("null, true or false")]
Natural = Annotated[WholeNumber, Field(ge=0), MustBe("a whole number of 0 or more")]
Count = Annotated[WholeNumber, Field(ge=1), MustBe("a whole number of 1 or more")]
CountOrNull = Annotated[Count | None, Nullable, MustBe("null or a whole number of 1 or more")]
StoryCount = Annotated[WholeNumber, Field(ge=1, le=10**6), MustBe("a whole number from 1 to 1000000")]
Seed = Annotated[WholeNumber, Field(ge=0, lt=2**32), MustBe("a whole number from 0 to 4294967295")]
Positive = Annotated[Number, Field(gt=0), MustBe("a number above 0")]
Share = Annotated[Number, Field(gt=0, lt=1), MustBe("a number between 0 and 1")]
ShareOrZero = Annotated[Number, Field(ge=0, lt=1), MustBe("0 or more, and less than 1")]
HopCount = Annotated[WholeNumber, Field(ge=2, le=15)]
HopsOrEmpty = Annotated[Distinct[HopCount], MustBe("a list of different hop counts from 2 to 15, such as [3, 5]")]
Hops = Annotated[HopsOrEmpty, NotEmpty]
ModelSelection = Annotated[
    Literal["first", "all"] | list[str], AnyCase, MustBe("first, all, or a list out of `models`, such as [gpt2]")
]
StoryFile = Annotated[
    Text | Annotated[dict[Text, Text], NotEmpty] | None,
    Nullable,
    MustBe("null, the path of a CSV, TSV, JSONL or Parquet file, or a mapping such as {three.json: 3, five.json: 5}"),
]
Regime = Annotated[Literal["lora", "full"], AnyCase]
# The registry of tasks decides which names there are.
Names = Annotated[Distinct[Annotated[str, AnyCase]], MustBe("a list of different names")]


# The sections


class TaskKeys(Section):
    file: StoryFile = key(
        None,
        "[Your own stories](../docs/own-task.md#task-files), in place of the generated ones. A mapping gives several "
        "files, each with its difficulty",
    )
    train_file: StoryFile = key(None, "Stories to finetune on")
    train_share: ShareOrZero = key(0.5, "The share of `task.file` to finetune on, if nothing else says which")
    candidates: Annotated[
        Annotated[Distinct[Text], AfterValidator(_refuse_one)] | None,
        Nullable,
        MustBe("null, [] or a list of different answers, such as [red, blue], with quotes around 'true' and 'false'"),
    ] = key(None, "The possible answers. `[]` makes them [open](../docs/own-task.md#open-answers)")
    columns: Annotated[dict[str, Text], MustBe('a mapping such as {prompt: "{story} {question}", answer: label}')] = (
        key({}, "[The file's names for our columns](../docs/own-task.md#other-columns), or templates that join several")
    )
    levels: Annotated[
        Distinct[Text] | None, Nullable, MustBe("null or a list of different labels, such as [easy, hard]")
    ] = key(None, "If the difficulties are labels, their order, easiest first")
    covariates: Annotated[Distinct[Text], MustBe("a list of different column names")] = key(
        [], "Columns to fit beside difficulty in a conclusion"
    )
    chat: Boolean = key(False, "Put each prompt in the model's chat template, as the user's message")
    prefix: Annotated[str, MustBe("a text")] = key("", "Text to put before every prompt, such as worked examples")
    answer_space: BooleanOrNull = key(
        None,
        "Whether a space comes before the answer; null goes by how the prompt ends",
    )
    whole_answers: Boolean = key(
        True, "Score every token of an answer. False scores those that tell it from the others"
    )

    @property
    def prompting(self) -> Prompting:
        """How prompts are put and answers scored under these keys."""
        # None is the library's default, which scores all but generated family stories whole.
        whole_answers = None if self.whole_answers else False
        return Prompting(self.chat, self.prefix, self.answer_space, whole_answers)

    def reading(self, finetuning: bool) -> dict[str, Any]:
        """Return the arguments of `read_task`. No story is set aside for training unless something is finetuned."""
        arguments = self.model_dump(include={"file", "train_file", "candidates", "columns", "levels", "covariates"})
        return arguments | {"train_share": self.train_share if finetuning else 0}


class StoryKeys(Section):
    hops: Hops = key(list(range(2, 11)), "Hop counts of the family stories to test on")
    long_hops: HopsOrEmpty = key(list(range(11, 16)), "Further hop counts, for the lens before and after finetuning")
    per_hop: StoryCount = key(5, "Stories for each hop count")
    shuffle: Boolean = key(False, "Shuffle the sentences of family and binding stories. Pairs keep their order")


# An entry of `finetune.leave_out`.
class LeftOut(Section):
    model: str | None = None
    regime: Regime | None = None
    max_hops: WholeNumber | None = None

    @model_validator(mode="after")
    def _require_any_key(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError
        return self


class FinetuneKeys(Section):
    models: ModelSelection = key("first", "`first`, `all`, or a list out of `models`, which may be empty")
    regimes: Annotated[Distinct[Regime], MustBe("a list out of [lora, full]")] = key(
        ["lora", "full"], "`lora`, `full` or both"
    )
    train_on: Annotated[Names, NotEmpty] = key(
        ["clutrr"], "[Tasks](../docs/tasks.md) to train on, with a finetune for each. `clutrr` is the paper's"
    )
    seeds: Annotated[
        Annotated[Distinct[Seed], NotEmpty] | None,
        Nullable,
        MustBe("null or a list of different whole numbers, such as [0, 1, 2]"),
    ] = key(None, "A finetune for each; null is `seed` alone. The paper's figures and Table 2 show the first")
    analyse_epochs: Annotated[Distinct[Count], MustBe("a list of different epochs from 1 up, such as [1, 5, 10]")] = (
        key([], "Earlier epochs to keep and measure. Adding one retrains")
    )
    max_hops: Hops = key([5], "A training set for each, from 2 hops up to it. Patching uses the longest")
    leave_out: Annotated[
        list[LeftOut],
        MustBe("a list of mappings with any of model, regime and max_hops, such as [{model: gpt2, regime: full}]"),
    ] = key([], "Finetunes not to train. An entry has any of `model`, `regime` and `max_hops`, and all must match")
    examples: StoryCount = key(360, "Stories in a training set. For `pointer`, fresh texts in an epoch")
    epochs: Count = key(2, "Passes over them")
    learning_rate: Positive = key(2e-4, "The rate at the end of the warm-up")
    batch_size: Count = key(8, "Stories in a step")
    warmup_steps: Natural = key(50, "Steps over which the rate rises from 0")
    max_length: Count = key(512, "A training story of more tokens than this is refused")
    lora_rank: Count = key(16, "LoRA's rank")
    lora_alpha: Count = key(32, "LoRA's alpha")
    lora_dropout: ShareOrZero = key(0.05, "Dropout on LoRA's input")


class PatchingKeys(Section):
    models: ModelSelection = key("all", "As `finetune.models`. Their finetunes are patched too")
    kinds: Names = key(["siblings", "mixed"], "[Kinds of pair](../docs/method.md#patching) to patch")
    hops: Hops = key([3, 5], "Hop counts to patch")
    pairs: CountOrNull = key(
        None, "Pairs that flip, to keep for each hop count and link; null is 2, or 4 of `task.file`"
    )
    candidates: StoryCount = key(60, "Pairs among which to look for them")
    routes: Count = key(
        10, "Pairs at each hop count whose [route](../docs/mechanisms.md#the-route) the target `route` finds"
    )
    engine: Annotated[Literal["fast", "mixed", "nnsight"], AnyCase, MustBe("fast, mixed or nnsight")] = key(
        "fast",
        "`fast`; [`mixed`](../docs/performance.md#mixed-products), which rounds; or `nnsight`, the slow reference",
    )


class DepthKeys(Section):
    models: ModelSelection = key(
        "all", "Those that get conclusions, as `finetune.models`. The others get only the lens, which costs far less"
    )
    on_family: BooleanOrNull = key(True, "False draws no conclusions on family stories, which saves most of their cost")
    controls: Names = key(
        [],
        "Further [tasks](../docs/tasks.md) to test on. Those trained on or patched are added",
    )
    hops: Hops = key([2, 3, 4, 5], "Hop counts of the `strict`, `matched`, `siblings` and `binding` test stories")
    per_hop: StoryCount = key(21, "Stories for each. A multiple of 21 balances 7 answers and 3 lengths")
    skipping: Boolean = key(False, "Also leave out each block in turn. With L layers that costs as much as L/2 lenses")
    probe: Boolean = key(False, "Also give a linear probe's depth beside each conclusion. It decides nothing")
    plausible: Share = key(0.5, "The probability of the candidates at which a layer's prediction is plausible")
    margin: Annotated[Share | None, Nullable, MustBe("null or a number between 0 and 1")] = key(
        None, "The [margin](../docs/depth.md#slopes), as a share of the layers for each hop; null is the usual one"
    )


class PointerKeys(Section):
    hops: Hops = key([2, 3, 4, 5], "Hop counts of the [`pointer` task](../docs/tasks.md#pointer)'s test stories")
    per_hop: StoryCount = key(100, "Stories for each")


class ScratchKeys(Section):
    train: BooleanOrNull = key(
        None,
        "Train a small model from scratch on `pointer`, up to the highest of `pointer.hops`. Null does so unless "
        "`models`, `stand_ins`, `task.file`, `finetune.models` or `finetune.regimes` is given",
    )
    seeds: Annotated[Distinct[Seed], NotEmpty, MustBe("a list of different whole numbers")] = key(
        [0], "A model for each"
    )
    layers: Count = key(6, "Its blocks")
    width: Annotated[Count, Field(multiple_of=16), MustBe("a multiple of 16")] = key(64, "Of its residual stream")
    steps: Count = key(3000, "Training steps")
    contexts: Count = key(32, "Fresh texts in a step, each with all of its questions")
    learning_rate: Positive = key(2e-3, "The rate after the warm-up")


class PerplexityKeys(Section):
    models: ModelSelection = key("all", "As `finetune.models`. Their finetunes are scored too")
    corpus: Annotated[Text, MustBe("wikitext2, sample or the path of a text file")] = key(
        "sample", "`wikitext2` from the Hub, `sample`, or a text or Parquet file such as `wiki.test.raw`"
    )
    window: Annotated[
        Annotated[WholeNumber, Field(ge=2)] | None, Nullable, MustBe("null or a whole number of 2 or more")
    ] = key(None, "In tokens; null is the model's context, up to 2,048")
    stride: CountOrNull = key(None, "In tokens; null is half the window")
    stop_above: Annotated[Annotated[Number, Field(gt=1)] | None, Nullable, MustBe("null or a number above 1")] = key(
        None, "A model above this perplexity on the corpus's first tenth is scored on that alone, as Table 2 then says"
    )


class PlotKeys(Section):
    formats: Annotated[
        Distinct[Annotated[Literal["png", "pdf", "svg"], AnyCase]], NotEmpty, MustBe("a list out of [png, pdf, svg]")
    ] = key(["png", "pdf"], "Any of `png`, `pdf` and `svg`")
    dpi: Annotated[WholeNumber, Field(ge=50, le=600), MustBe("a whole number from 50 to 600")] = key(
        200, "Of PNG files"
    )
    selection: Annotated[Literal["all", "paper"], AnyCase, MustBe("all or paper")] = key(
        "all", "`all`: each figure shows every model. `paper`: each shows those that the paper's does"
    )


class ComputeKeys(Section):
    dtype: Annotated[Literal["float32", "bfloat16"], AnyCase, MustBe("float32 or bfloat16")] = key(
        "float32", "`float32` or `bfloat16`, for analyses. Finetuning is always in float32"
    )
    allow_pickle: Boolean = key(False, "Read weights from `.bin` files where a model has no safetensors")
    memory_mb: CountOrNull = key(None, "The budget for activations; null is 512 on a CPU and 4096 on a GPU")
    checkpoint_seconds: Natural = key(300, "How often a finetune saves its state")
    check_memory: Boolean = key(True, "Refuse to download a model that this machine cannot hold")


# An entry of `survey.tasks`.
class Surveyed(Section):
    task: Text  # a generated task's name, or a file
    models: list[Text] | None = None
    per_level: StoryCount | None = None
    candidates: list[Text] | None = None
    columns: dict[str, Text] = Field(default_factory=dict)
    levels: list[Text] | None = None
    covariates: list[Text] = Field(default_factory=list)


def _as_survey_entry(value: object) -> object:
    """Expand a bare name or path to a mapping with that as its `task`."""
    return value if isinstance(value, dict | Surveyed) else {"task": value}


class SurveyKeys(Section):
    tasks: Annotated[
        list[Annotated[Surveyed, BeforeValidator(_as_survey_entry, json_schema_input_type=str | Surveyed)]],
        MustBe(
            "a list of tasks' names and files. An entry may be a mapping with `task`, and any of `models`, "
            "`per_level`, and for a file `candidates`, `columns`, `levels` and `covariates`"
        ),
    ] = key([], "Tasks and files for a [survey](../docs/runs.md#a-survey), in place of the paper's study")
    per_level: StoryCount = key(
        60,
        "Stories for each difficulty of a [task for pretrained models](../docs/tasks.md#tasks-for-pretrained-models)",
    )


# An entry of `cluster.gpus`.
class Gpu(Section):
    memory_gb: Positive
    per_node: Count = 1
    partition: str | None = None
    # Snakemake's SLURM plugin takes no other characters, and would say so only as it submits a job.
    model: Annotated[str, Field(pattern=r"^[\w.]+$")] | None = None
    gres: Annotated[str, Field(pattern=r"^\w+(:[A-Za-z][\w.]*)?$")] | None = None
    constraint: str | None = None
    qos: str | None = None


class ClusterKeys(Section):
    threads: Count = key(2, "For each job that loads a model")
    max_hours: Positive = key(24.0, "The longest time limit to ask for")
    gpus: Annotated[
        list[Gpu],
        MustBe(
            "a list such as [{memory_gb: 40, partition: gpu, model: a100}]. Only memory_gb is required, and there are "
            "also per_node, gres (without a count), constraint and qos. A model or gres cannot hold a hyphen: choose "
            "such a card by its partition or constraint"
        ),
    ] = key([], "[The site's kinds of GPU](../docs/cluster.md#a-gpu-site)")


class CondaKeys(Section):
    torch: Annotated[
        Annotated[str, Field(pattern=r"^\d[\w.]*(\+[\w.]+)?$")] | None,
        Nullable,
        MustBe("null or a version of PyTorch, such as 2.13.0+cu126"),
    ] = key(None, "Under `--sdm conda`, [the build of PyTorch](../docs/runs.md#conda) in place of the pinned one")
    index_url: Annotated[
        Annotated[str, Field(pattern=r"^(https?|file)://\S+$")] | None,
        Nullable,
        MustBe("null or the address of a package index"),
    ] = key(None, "The package index that has that build")


class Config(Section):
    preset: Annotated[Text, MustBe("a text")] = key("default", "What the report calls this run's preset")
    seed: Seed = key(0, "Of the stories, the holdout and finetuning")
    models: Annotated[list[Text], NotEmpty, MustBe("a list of catalogue names, Hub ids or folders, such as [gpt2]")] = (
        key(["gpt2"], "[Catalogue names, Hub ids, folders, adapters or random twins](../docs/own-task.md#models)")
    )
    stand_ins: Boolean = key(False, "Replace each catalogue model with a tiny random one of its architecture and depth")
    additions: Boolean = key(
        True, "False runs [the paper alone](../docs/runs.md#the-paper-alone), without conclusions or further tasks"
    )
    task: TaskKeys = TaskKeys()
    stories: StoryKeys = StoryKeys()
    finetune: FinetuneKeys = FinetuneKeys()
    patching: PatchingKeys = PatchingKeys()
    depth: DepthKeys = DepthKeys()
    pointer: PointerKeys = PointerKeys()
    scratch: ScratchKeys = ScratchKeys()
    survey: SurveyKeys = SurveyKeys()
    perplexity: PerplexityKeys = PerplexityKeys()
    plots: PlotKeys = PlotKeys()
    compute: ComputeKeys = ComputeKeys()
    cluster: ClusterKeys = ClusterKeys()
    conda: CondaKeys = CondaKeys()

    @property
    def pairs(self) -> int:
        """`patching.pairs`. Generated stories have a pair for each of their links, and so need fewer for each."""
        return self.patching.pairs or (4 if self.task.file else 2)

    def values(self, *keys: str) -> dict[str, object]:
        """Return the values of dotted keys by their last names: "patching.engine" gives {"engine": "fast"}."""
        return {path.rpartition(".")[2]: attrgetter(path)(self) for path in keys}
