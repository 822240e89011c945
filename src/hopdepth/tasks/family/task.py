"""The paper's family stories, and the controls that each take away something that grows with their hops."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import pandas as pd

from hopdepth.tasks.family.audit import examine_family_stories, is_entailed
from hopdepth.tasks.family.chains import (
    ANSWER_RELATIONS,
    Chain,
    clutrr_chains,
    is_held_out,
    sibling_chains,
    strict_chain,
    strict_chains,
)
from hopdepth.tasks.family.counterfactuals import generate_pairs, minimal_counterfactual
from hopdepth.tasks.family.relations import FAMILY_ANSWERS, RELATION
from hopdepth.tasks.family.text import (
    anonymise_pair,
    anonymise_story,
    chain_question,
    chain_sentences,
    draw_forms,
    draw_names,
    scramble_names,
)
from hopdepth.tasks.records import Counterfactual, Pair, Story
from hopdepth.tasks.task import Draw, PairKind, SlopeTerms, Task, Wording

# Sibling links rarely change the answer, so they and the other links also get slopes of their own.
_BY_KIND_OF_LINK: SlopeTerms = (
    ("hops", ()),
    ("other_links", ("sibling_links",)),
    ("sibling_links", ("other_links",)),
)
_BY_KIND_OF_LINK_AND_LENGTH: SlopeTerms = (
    ("hops", ("sentences",)),
    ("sentences", ("hops",)),
    ("other_links", ("sibling_links", "sentences")),
    ("sibling_links", ("other_links", "sentences")),
)
_PAIR_KINDS = (
    PairKind(
        "siblings",
        "sibling pairs",
        "The original has sibling links only, and one is replaced by a parent, uncle or aunt.",
        split="siblings",
        each_link=True,
    ),
    PairKind(
        "mixed",
        "mixed pairs",
        "The original is an ordinary story, and one link is replaced by a sibling.",
        split="mixed",
        each_link=True,
    ),
)


@dataclass(frozen=True)
class FamilyTask(Task):
    """What all family tasks share. Finetunes read their stories with the people renamed to Person1 … PersonK.

    A story's details hold its `people` in the order of the chain and then any of the distractor, the chain's words as
    `relations`, its number of `sentences`, and whether its pattern is `held_out` of training.
    """

    group: str = "family"
    wording: Wording = Wording(candidates="the family relations", probability="p(family)")
    fits: SlopeTerms = _BY_KIND_OF_LINK

    def sentence_counts(self, hops: int, longest: int) -> list[int]:
        """The lengths that stories of this hop count take in turn, in a set that goes up to `longest` hops."""
        return [hops]

    def recognises(self, story: Story) -> bool:
        words = story.details.get("relations")
        return (
            isinstance(words, list)
            and {"sentences", "people"} <= story.details.keys()
            and all(str(word) in RELATION for word in words)
        )

    def tokens(self, hops: int, longest: int, *, finetuned: bool) -> float:
        sentences = fmean(self.sentence_counts(hops, longest))
        if finetuned:
            return 9.6 * sentences + 8
        return 7.5 * sentences + 6

    def minimal_change(self, story: Story) -> Counterfactual | None:
        return minimal_counterfactual(story)

    def for_finetunes(self, record: Story | Pair, *, seed: int) -> Story | Pair:
        if isinstance(record, Pair):
            return anonymise_pair(record, seed=seed)
        return anonymise_story(record, seed=seed)

    def story_columns(self, story: Story) -> dict[str, Any]:
        relations = [RELATION[word] for word in story.details["relations"]]
        sibling_links = relations.count("sibling")
        return {
            # Chains that differ only in their people's genders are solved alike.
            "cluster": str(story.details.get("cluster", " ".join(relations))),
            "sentences": story.details["sentences"],
            "sibling_links": sibling_links,
            "other_links": len(relations) - sibling_links,
        }

    def covariates(self, story: Story) -> dict[str, Any]:
        return {"sentences": story.details["sentences"]}

    def scrambled(self, story: Story, *, seed: int) -> Story:
        return scramble_names(story, seed=seed)

    def examine(self, stories: Sequence[Story]) -> pd.DataFrame:
        return examine_family_stories(stories)


class Clutrr(FamilyTask):
    """The paper's stories, in the style of CLUTRR's generator. People can recur, and some answers do not follow."""

    def stream(self, hops: int, draw: Draw) -> Iterator[Story]:
        rng = random.Random(f"{draw.seed}:{draw.split}:{hops}")
        for number, chain in enumerate(clutrr_chains(hops, rng, seed=draw.seed, split=draw.split)):
            story = _story_from_chain(f"{draw.split}-{hops}-{number}", chain, rng, draw)
            if self.keeps(story):
                yield story

    def pairs(self, kind: str, hops: Sequence[int], per_link: int, *, seed: int) -> list[Pair]:
        return generate_pairs(kind, hops, per_link, seed=seed)

    def pair_columns(self, pair: Pair) -> dict[str, Any]:
        if pair.link == 1:
            place = "first"
        elif pair.link == pair.hops:
            place = "last"
        else:
            place = "inner"
        old_relation = RELATION[pair.details["relations"][pair.link - 1]]
        new_relation = RELATION[pair.details["replacement"]]
        return {"cluster": pair.story_id, "replacement": f"{place} {old_relation} to {new_relation}"}


class Entailed(Clutrr):
    """Those of the paper's stories whose answer follows from the text."""

    def keeps(self, story: Story) -> bool:
        return is_entailed(story)


class Strict(FamilyTask):
    """Chains of different people, by sound rules, with every answer equally common."""

    def stream(self, hops: int, draw: Draw) -> Iterator[Story]:
        lengths = self.sentence_counts(hops, draw.longest)
        rng = random.Random(f"{draw.seed}:{self.name}:{draw.split}:{hops}")
        for number, chain in enumerate(strict_chains(hops, rng, seed=draw.seed, split=draw.split)):
            extra_sentences = lengths[number % len(lengths)] - hops
            distractor = None
            if extra_sentences:
                # They form one chain, so that the number of people follows from the length alone.
                relation = rng.choice(ANSWER_RELATIONS)
                gender = rng.randrange(2)
                distractor = strict_chain(extra_sentences, relation, gender, rng)
            yield _story_from_chain(f"{self.name}-{draw.split}-{hops}-{number}", chain, rng, draw, distractor)


class Matched(Strict):
    """Strict stories, padded with an unrelated chain so that a story's length says nothing of its hops."""

    def sentence_counts(self, hops: int, longest: int) -> list[int]:
        """Three lengths, each of which holds the longest chain."""
        step = math.ceil(longest / 4)
        return [longest + 2 * step, longest, longest + step]


class Siblings(FamilyTask):
    """Chains of different people who are all siblings, as in the paper's patching. Only their length varies.

    They have too few patterns to set some aside, so a test set has them all. Training still avoids those held out.
    """

    def stream(self, hops: int, draw: Draw) -> Iterator[Story]:
        rng = random.Random(f"{draw.seed}:{self.name}:{draw.split}:{hops}")
        for number, chain in enumerate(sibling_chains(hops, rng)):
            if draw.split == "train" and is_held_out(chain.words, draw.seed):
                continue
            story = _story_from_chain(f"{self.name}-{draw.split}-{hops}-{number}", chain, rng, draw)
            # Without their genders, all stories of one length would be one cluster.
            yield replace(story, details=story.details | {"cluster": " ".join(chain.words)})


def _story_from_chain(
    story_id: str, chain: Chain, rng: random.Random, draw: Draw, distractor: Chain | None = None
) -> Story:
    """Put a chain into words. The sentences of the `distractor`, about other people, are dealt in between its own."""
    chains = [chain] if distractor is None else [chain, distractor]
    names_by_chain = draw_names(chains, rng)
    queues = []
    for names, named_chain in zip(names_by_chain, chains, strict=True):
        forms = draw_forms(named_chain.words, rng)
        queues.append(chain_sentences(names, named_chain.words, forms))

    # The order has a generator of its own, so that shuffling changes nothing else.
    order_rng = random.Random(f"{draw.seed}:{story_id}:order")
    turns = [index for index, queue in enumerate(queues) for _ in queue]
    order_rng.shuffle(turns)
    sentences = [queues[index].pop(0) for index in turns]
    if draw.shuffle:
        order_rng.shuffle(sentences)

    return Story(
        id=story_id,
        prompt=" ".join([*sentences, chain_question(names_by_chain[0])]),
        answer=chain.answer,
        hops=len(chain.words),
        candidates=FAMILY_ANSWERS,
        details={
            "people": [name for names in names_by_chain for name in names],
            "relations": list(chain.words),
            "sentences": len(sentences),
            "held_out": draw.split == "test" and is_held_out(chain.words, draw.seed),
        },
    )


def _shared_fields(name: str) -> dict[str, Any]:
    return {
        "name": name,
        "prefix": f"family-{name}-named",
        "finetuned_prefix": f"family-{name}-anonymous",
        "can_shuffle": True,
    }


TASKS = [
    Clutrr(**_shared_fields("clutrr"), label="paper", pair_kinds=_PAIR_KINDS),
    Strict(**_shared_fields("strict")),
    Matched(**_shared_fields("matched"), fits=_BY_KIND_OF_LINK_AND_LENGTH),
    Entailed(**_shared_fields("entailed"), tested_on="clutrr"),
    Siblings(**_shared_fields("siblings"), fits=(("hops", ()),)),
]
