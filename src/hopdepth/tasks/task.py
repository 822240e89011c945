"""`Task`: what hopdepth needs to know about one kind of story, and the small records that its methods exchange."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from itertools import islice
from typing import Any

import pandas as pd

from hopdepth.errors import HopdepthError
from hopdepth.io.text import normalise_answer
from hopdepth.tasks.candidates import aliases_of, as_candidate, spellings_of
from hopdepth.tasks.records import Counterfactual, Pair, Story

_MAX_CHANGED_WORDS = 4  # between a generated story and its counterfactual

# How many stories to generate at each difficulty, as (hops, count).
HopCounts = list[tuple[int, int]]
# The regressions of depth, as (term, covariates): the column that gets a slope, and the columns fitted with it.
SlopeTerms = tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True)
class Wording:
    """How figures and sentences speak of a task."""

    difficulty: str = "hop count"  # as in "pairs that differ in hop count"
    axis: str = "Hops"  # the label of a figure's axis of difficulty
    level: str = "{} hops"  # the format of one difficulty
    step: str = "hop"  # the unit of difficulty, as in "0.5 layers a hop"
    candidates: str = "the candidate answers"
    first_choice: str = "top candidate"  # what a model's answer is taken to be
    probability: str = "p(candidates)"  # the label of the candidates' total probability


@dataclass(frozen=True)
class PairKind:
    """One way in which a task makes pairs for activation patching."""

    name: str  # the word for it in the config's `patching.kinds`
    label: str  # in figures and tables
    replacement: str  # a sentence for captions, which says what is replaced
    split: str = "pairs"  # the end of its set's name
    each_link: bool = False  # whether every link is replaced in turn, or only one


@dataclass(frozen=True)
class Draw:
    """Which of a task's stories to generate. The same draw must always give the same stories."""

    seed: int
    split: str = "test"  # "test", "train", or "pairs" for stories from which patching pairs are made
    longest: int = 0  # the set's highest hop count, for tasks that give all stories the same length
    shuffle: bool = False  # whether to put each story's sentences in random order


@dataclass(frozen=True)
class Question:
    """One question of a curriculum sample. Its prompt is the sample's context followed by `text`."""

    text: str
    answer: str
    hops: int


@dataclass(frozen=True)
class CurriculumSample:
    """A training context with many questions about it, which share one forward pass over the context."""

    context: str
    questions: list[Question]


@dataclass(frozen=True)
class Task:
    """One kind of story.

    A new task is a subclass that overrides `stream`, with an instance in the `TASKS` list of a module that
    `registry.MODULES` names. All else has a default, and is overridden to get more:

    - `minimal_change` gives its stories counterfactuals, on which depth is then measured.
    - `pairs` and `pair_kinds` give the workflow pairs for activation patching.
    - `curriculum_sample` and `has_curriculum` have it trained with a curriculum.
    - `examine` lets the audit check its labels and shortcuts.
    - `story_columns`, `fits` and `covariates` say what the statistics must account for.
    """

    # The `style` of `generate_stories`, and the word for the task in a config.
    name: str
    # Three words joined by hyphens, with which the names of its sets begin, such as "family-clutrr-named".
    prefix: str
    # What tables call it, if not its name.
    label: str = ""
    # A name shared by related tasks. A finetune on one task of a group is tested only within that group.
    group: str = ""
    # The prefix of the sets that finetunes read, if `for_finetunes` rewrites the stories for them.
    finetuned_prefix: str = ""
    # The name of another task, if this one has no test set of its own and is tested on what it `keeps` of that one's.
    tested_on: str = ""
    # The difficulties that can be generated.
    hops: range = range(2, 16)
    wording: Wording = Wording()
    # The kinds of pair that `pairs` can generate.
    pair_kinds: tuple[PairKind, ...] = ()
    # The slopes that get a verdict, over `hops` and the `story_columns`. The first term is the task's difficulty.
    fits: SlopeTerms = (("hops", ()),)
    # Whether the difficulty is the story's length, which then does not count as a confound.
    difficulty_is_length: bool = False
    # Whether its stories' sentences can come in any order, and do so with `draw.shuffle`.
    can_shuffle: bool = False
    # Whether it overrides `curriculum_sample`, and is trained on fresh samples instead of a fixed set of stories.
    has_curriculum: bool = False
    # The name of a task of which this is a variation. It is tested whenever that one is, and is never trained on.
    arm_of: str = ""
    # The name of its negative control: a task on which depth must not grow, and which is tested whenever this one is.
    control: str = ""

    def __post_init__(self) -> None:
        for declared in fields(self):
            if declared.default is not MISSING and getattr(type(self), declared.name) != declared.default:
                raise TypeError(
                    f"{type(self).__name__} sets `{declared.name}` in its class, where it would be ignored. "
                    "Pass it to the constructor."
                )

    # Generating stories

    def stream(self, hops: int, draw: Draw) -> Iterator[Story]:
        """An endless supply of stories with this hop count.

        Seed all randomness from `draw.seed`, `draw.split` and `hops`, so that the splits differ and a larger set only
        adds to a smaller one. Give each story a unique id that begins with the task's name and a hyphen.
        """
        raise NotImplementedError

    def draw_stories(self, counts: HopCounts, draw: Draw) -> list[Story]:
        """The first stories of each hop count's stream, in the order of `counts`.

        Override this instead of `stream` if stories of different hop counts are made together.
        """
        stories: list[Story] = []
        for hops, count in counts:
            stories.extend(islice(self.stream(hops, draw), count))
        return stories

    def generate(self, counts: HopCounts, *, seed: int, split: str, shuffle: bool = False) -> list[Story]:
        """A set of stories. Those of the "test" split have their counterfactuals in their details."""
        longest = max(hops for hops, _ in counts)
        stories = self.draw_stories(counts, Draw(seed, split, longest, shuffle))
        if split != "test":
            return stories
        return [self._with_counterfactual(story) for story in stories]

    def _with_counterfactual(self, story: Story) -> Story:
        counterfactual = self.minimal_change(story)
        if counterfactual is None:
            return story
        return replace(story, details=story.details | counterfactual.as_details())

    def keeps(self, story: Story) -> bool:
        """Whether a stored story belongs to this task. Only a task with `tested_on` needs to turn any down."""
        return True

    def recognises(self, story: Story) -> bool:
        """Whether a story that comes without its task, as in a call of the library, was generated by this one."""
        return story.id.startswith(f"{self.name}-")

    def in_same_group(self, other: "Task") -> bool:
        """Whether a finetune on either task can be tested on the other."""
        return (self.group or self.name) == (other.group or other.name)

    def tokens(self, hops: int, longest: int, *, finetuned: bool) -> float:
        """A story's rough length in tokens, for estimates of time and memory.

        `longest` is its set's highest hop count, and `finetuned` says whether `for_finetunes` has rewritten it.
        """
        story = next(self.stream(hops, Draw(0, longest=longest)))
        return rough_tokens(story.prompt)

    # Counterfactuals and pairs

    def minimal_change(self, story: Story) -> Counterfactual | None:
        """Work out from a story's text the same story with only the fact that decides its answer changed.

        None if it has no such counterfactual. If no story of a set has one, each is paired with another story.
        """
        return None

    def counterfactual(self, story: Story) -> Counterfactual | None:
        """The counterfactual on which a story's depth is measured: that in its details, or else its `minimal_change`.

        None if the one in its details lacks an answer, or has the story's own prompt or answer.
        """
        prompt = story.details.get("counterfactual")
        answer = story.details.get("counterfactual_answer")
        if _is_blank(prompt):
            return self.minimal_change(story)
        if _is_blank(answer):
            return None
        if not (isinstance(prompt, str) and isinstance(answer, str)):
            raise HopdepthError(
                f"The `counterfactual` and `counterfactual_answer` of story {story.id} must be text, not "
                f"{prompt!r:.60} and {answer!r:.60}."
            )
        if prompt == story.prompt or normalise_answer(answer) in map(normalise_answer, spellings_of(story)):
            return None
        if self.is_outdated(prompt, story):
            return self.minimal_change(story)
        aliases = aliases_of(story, "counterfactual_aliases")
        return Counterfactual(prompt, as_candidate(answer, story.candidates), aliases=aliases)

    def is_outdated(self, counterfactual: str, story: Story) -> bool:
        """Whether a generated story was rewritten while its counterfactual was not, so that they are no pair.

        It was if the two prompts differ in more than a few words.
        """
        story_words = Counter(story.prompt.split())
        counterfactual_words = Counter(counterfactual.split())
        removed = (story_words - counterfactual_words).total()
        added = (counterfactual_words - story_words).total()
        return max(removed, added) > _MAX_CHANGED_WORDS

    def pairs(self, kind: str, hops: Sequence[int], per_link: int, *, seed: int) -> list[Pair]:
        """Generate the workflow's patching pairs: `per_link` for each link that is replaced, at each of `hops`.

        `kind` is the name of one of the task's `pair_kinds`.
        """
        raise NotImplementedError

    def patching_pairs(self, story: Story) -> list[Pair]:
        """The pairs on which a story's route is traced. By default just one, with the counterfactual in its details."""
        counterfactual = story.details.get("counterfactual")
        if _is_blank(counterfactual):
            return []
        details: dict[str, Any] = {}
        if "cluster" in story.details:
            details["cluster"] = str(story.details["cluster"]).strip()
        details["any_length"] = True  # the two prompts need not be one token apart
        counterfactual_answer = story.details.get("counterfactual_answer", story.answer)
        if counterfactual_answer != story.answer:
            details["answers"] = [story.answer, counterfactual_answer]
        pair = Pair(
            id=story.id,
            story_id=story.id,
            hops=story.hops,
            link=story.details.get("link", 1),
            original=story.prompt,
            counterfactual=story.details["counterfactual"],
            candidates=story.candidates,
            details=details,
        )
        return [pair]

    # Training

    def curriculum_sample(self, longest: int, rng: random.Random) -> CurriculumSample:
        """A fresh context, drawn with `rng`, and every question about it. None has more hops than `longest`."""
        raise NotImplementedError

    def words(self) -> list[str]:
        """Texts that hold every word of its curriculum samples, for the vocabulary of a model trained from scratch."""
        texts = []
        for seed in range(100):
            sample = self.curriculum_sample(self.hops[-1], random.Random(seed))
            if sample.questions:
                question = sample.questions[0]
                texts.append(f"{sample.context}{question.text} {question.answer}")
        return texts

    def for_finetunes(self, record: Story | Pair, *, seed: int) -> Story | Pair:
        """A story or pair as finetunes are trained and tested on it. To have it used, also set `finetuned_prefix`."""
        return record

    # Statistics and the audit

    def story_columns(self, story: Story) -> dict[str, Any]:
        """A story's `cluster`, and its value of each term that `fits` names besides `hops`.

        The stories of a cluster count as one piece of evidence. By default twins form one, and so do equal prompts.
        """
        cluster = story.details.get("cluster", story.details.get("twin", story.prompt))
        return {"cluster": str(cluster)}

    def pair_columns(self, pair: Pair) -> dict[str, Any]:
        """A patching pair's `cluster`, and its kind of `replacement`. Slopes are fitted within each kind."""
        return {"cluster": pair.details.get("cluster", pair.original), "replacement": f"link {pair.link}"}

    def covariates(self, story: Story) -> dict[str, Any]:
        """By name, what a conclusion must tell difficulty from, besides the answer and the length in tokens."""
        return dict(story.details.get("covariates", {}))

    def scrambled(self, story: Story, *, seed: int) -> Story | None:
        """The story with its names mixed up, so that no chain can be followed in it. None if the task cannot do so.

        A model that answers these as well as the real ones is taking a shortcut.
        """
        return None

    def examine(self, stories: Sequence[Story]) -> pd.DataFrame:
        """The task's part of the audit: a table with a row for each story.

        Its `label`, one of `audit.LABELS`, says whether the answer follows from the text. Each `guess_NAME` column says
        whether the shortcut NAME gets the answer right. Any other column is a number that describes the story's shape.
        """
        return pd.DataFrame({"label": ["unchecked"] * len(stories)})


def _is_blank(value: object) -> bool:
    """Whether a value is what an empty cell of a table is read as: None, NaN or white space."""
    if isinstance(value, str):
        return not value.strip()
    return pd.isna(value) is True


def training_counts(max_hops: int, examples: int) -> HopCounts:
    """Exactly `examples` stories of 2 to `max_hops` hops, spread as evenly as that number allows."""
    per_hop, remainder = divmod(examples, max_hops - 1)
    counts = []
    for index, hops in enumerate(range(2, max_hops + 1)):
        counts.append((hops, per_hop + 1 if index < remainder else per_hop))
    return counts


def rough_tokens(text: str) -> int:
    """Estimate a text's tokens without a tokenizer: one for each run of up to 8 letters, and for each other mark.

    Only the start of a long text is counted, and the rest is taken to be like it.
    """
    start = text[:10_000]
    tokens_in_start = len(re.findall(r"[A-Za-z]{1,8}|\S", start))
    return tokens_in_start * len(text) // max(1, len(start))
