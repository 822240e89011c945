"""The paper's seven observations, each beside the statistics that test it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from hopdepth.analyses.lens import answer_depth, plausibility_depth
from hopdepth.analyses.patching import crossing
from hopdepth.depth.samples import about_pairs, about_stories
from hopdepth.depth.slope import Slope, Unidentified, cluster_mean, depth_slope
from hopdepth.depth.verdicts import EARLIER, FEWEST_CLUSTERS, INCONCLUSIVE, LESS, MORE, NO_EFFECT, NOT_SOLVED
from hopdepth.runtime.files import read_json
from hopdepth.tables import read_table
from hopdepth.tasks.records import load_pairs, load_stories
from hopdepth.tasks.registry import PAPER, tasks

SUPPORTED, NOT_SUPPORTED, NOT_RUN = "supported", "not supported", "not run with these models"
_LARGE = 6.5e9  # the paper sees Observation 2 from its 7B models up
_REGIMES = ("lora", "full")
_CONTROLS = ("paper", "sibling pairs")


@dataclass(frozen=True)
class Check:
    statistic: str
    status: str
    value: float = float("nan")
    low: float = float("nan")
    high: float = float("nan")


@dataclass(frozen=True)
class Results:
    """Where one variant's results lie."""

    label: str
    lens: str
    long: str | None
    patching: str | None
    text: str | None

    @property
    def files(self) -> list[str]:
        return list(filter(None, (self.lens, self.long, self.patching, self.text)))


@dataclass(frozen=True)
class Observed:
    model: str
    manifest: str
    max_hops: int
    stories: list[str]
    pairs: str | None
    regimes: dict[str, Results]

    @property
    def files(self) -> list[str]:
        results = [path for one in self.regimes.values() for path in one.files]
        return [self.manifest, *self.stories, *filter(None, [self.pairs, *results])]


@dataclass
class Evidence:
    """One model's results."""

    plan: Observed
    verdicts: pd.DataFrame
    seed: int
    plausible: float

    def has(self, *files: str) -> bool:
        return all(getattr(self.plan.regimes.get(regime), file, None) for regime in _REGIMES for file in files)

    def table(self, regime: str, name: str = "lens") -> pd.DataFrame:
        return read_table(getattr(self.plan.regimes[regime], name))

    @cached_property
    def clusters(self) -> pd.Series:
        stories = [story for path in self.plan.stories for story in load_stories(path)]
        return about_stories(tasks()[PAPER], stories).set_index("story_id").cluster

    def mean(self, by_story: pd.Series) -> Slope | None:
        return cluster_mean(by_story, self.clusters[by_story.index], seed=self.seed) if len(by_story) else None

    def gap(self, table: pd.DataFrame, term: str, *beside: str) -> Slope | None:
        try:
            return depth_slope(table, seed=self.seed, term=term, beside=beside)
        except Unidentified:
            return None

    def plausibility(self, regime: str) -> pd.DataFrame:
        return plausibility_depth(self.table(regime), self.plausible).set_index("story_id")

    def solved(self, regime: str, name: str = "lens") -> pd.DataFrame:
        return answer_depth(self.table(regime, name)).set_index("story_id").astype({"crossed": float})

    def spans(self, regime: str) -> pd.DataFrame:
        curves = self.table(regime, "patching")
        spans = crossing(curves[curves.source == "original"], "span")
        spans = spans.merge(about_pairs(tasks()[PAPER], load_pairs(str(self.plan.pairs))), on="pair_id")
        return spans.assign(full=regime == "full", kind=spans.replacement + spans.hops.astype(str))

    def trend(self, regime: str, measure: str, expected: tuple[str, ...], column: str = "trend") -> Check:
        rows = self.verdicts[self.verdicts.direction.isin(["", "original"]) & self.verdicts.control.isin(_CONTROLS)]
        label = self.plan.regimes[regime].label
        (row,) = rows[(rows.regime == label) & (rows.measure == measure) & (rows.term == "hops")].itertuples()
        found = getattr(row, column)
        unclear = found in (INCONCLUSIVE, NOT_SOLVED)
        status = SUPPORTED if found in expected else INCONCLUSIVE if unclear else NOT_SUPPORTED
        return Check(f"{label}: slope of `{measure}` on hops ({found})", status, row.slope, row.low, row.high)


def _between(statistic: str, estimate: Slope | None, least: float, most: float = float("inf")) -> Check:
    if not estimate:
        return Check(statistic, INCONCLUSIVE)
    status = INCONCLUSIVE
    if estimate.clusters >= FEWEST_CLUSTERS:
        if least < estimate.low and estimate.high < most:
            status = SUPPORTED
        elif estimate.high <= least or estimate.low >= most:
            status = NOT_SUPPORTED
    return Check(statistic, status, estimate.slope, estimate.low, estimate.high)


def _decodable_late(model: Evidence) -> Iterator[Check]:
    share = model.mean(model.plausibility("pretrained").depth_share)
    yield _between("plausibility depth, as a share of the layers", share, 0.5, 0.9)
    p_family = model.table("pretrained").pivot(index="story_id", columns="layer", values="p_family")
    peak = p_family.iloc[:, :-1].mean().idxmax()
    yield _between(
        f"p_family at layer {peak}, less that at the last", model.mean(p_family[peak] - p_family.iloc[:, -1]), 0
    )


def _large_models_adapt(model: Evidence) -> Iterator[Check]:
    if read_json(model.plan.manifest).get("size", {}).get("parameters", 0) >= _LARGE:
        yield model.trend("pretrained", "plausibility", (MORE,))


def _mixing_starts_earlier(model: Evidence) -> Iterator[Check]:
    if model.plan.regimes["pretrained"].patching:
        yield model.trend("pretrained", "leaves", (EARLIER,))


def _regimes_differ(model: Evidence) -> Iterator[Check]:
    if not model.has("long", "text"):
        return
    trained = {regime: model.solved(regime).query(f"hops <= {model.plan.max_hops}") for regime in _REGIMES}
    for regime in _REGIMES:
        yield _between(f"{regime}: accuracy on the trained hop counts", model.mean(trained[regime].crossed), 0.5)
    lead = [trained["lora"].crossed - trained["full"].crossed]
    lead.append(model.solved("lora", "long").crossed - model.solved("full", "long").crossed)
    leads = pd.concat(lead, keys=[0, 1], names=["long"]).rename("depth").reset_index("long")
    growth = model.gap(leads.assign(cluster=model.clusters[leads.index]), "long")
    yield _between("LoRA's lead in accuracy on the long stories, less that on the trained", growth, 0)
    earlier = model.plausibility("lora").depth - model.plausibility("full").depth
    yield _between("plausibility depth, LoRA less full", model.mean(earlier), 0)
    base, *finetuned = (model.table(r, "text").iloc[0] for r in ("pretrained", *_REGIMES))
    for regime, text in zip(_REGIMES, finetuned, strict=True):
        ratio = text.text_perplexity / base.text_perplexity
        unlike = "" if text.corpus == base.corpus else f" ({text.corpus}, against {base.corpus})"
        status = SUPPORTED if (ratio > 2) == (regime == "full") else NOT_SUPPORTED
        yield Check(f"{regime}: text perplexity over the base's{unlike}", status, ratio)


def _only_full_adapts(model: Evidence) -> Iterator[Check]:
    if model.has("lens"):
        yield model.trend("full", "answer", (MORE,), "verdict")
        yield model.trend("lora", "answer", (NO_EFFECT, LESS), "verdict")


def _full_mixes_longer(model: Evidence) -> Iterator[Check]:
    if model.has("patching"):
        both = pd.concat(map(model.spans, _REGIMES))
        yield _between("span, full less LoRA", model.gap(both, "full", "kind"), 0)


def _other_tokens_carry_it(model: Evidence) -> Iterator[Check]:
    if model.has("patching"):
        for regime in _REGIMES:
            spans = model.spans(regime)
            mean = cluster_mean(spans.depth, spans.cluster, seed=model.seed) if len(spans) else None
            yield _between(f"{regime}: span", mean, 1)
        yield from _full_mixes_longer(model)


def _span_grows(model: Evidence) -> Iterator[Check]:
    if model.has("patching"):
        yield from (model.trend(regime, "span", (MORE,), "verdict") for regime in _REGIMES)


@dataclass(frozen=True)
class Observation:
    """Its checks on the verdicts come first. They alone depend on the run's other models, through the correction."""

    claim: str
    statistic: str
    on_verdicts: Callable[[Evidence], Iterable[Check]] = lambda _: ()
    on_results: Callable[[Evidence], Iterable[Check]] = lambda _: ()


OBSERVATIONS = [
    Observation(
        "Relations can be decoded from about two thirds of the depth, and the last layers diffuse them.",
        "Mean plausibility depth is 0.5 to 0.9 of the layers, and p_family ends lower than its peak.",
        on_results=_decodable_late,
    ),
    Observation(
        "Large pretrained models reach a plausible answer sooner on easier stories.",
        "In models of 7B and up, plausibility depth rises with hops.",
        on_verdicts=_large_models_adapt,
    ),
    Observation(
        "In pretrained models, longer chains start mixing information across tokens earlier.",
        "The layer at which a change leaves the replaced token falls with hops.",
        on_verdicts=_mixing_starts_earlier,
    ),
    Observation(
        "Both regimes learn the task. Only LoRA carries over to longer stories and keeps its English; "
        "full finetuning decodes earlier.",
        "Both are over half right on the trained hop counts; LoRA gains on full on the long stories; full has the "
        "lower plausibility depth; text perplexity more than doubles for full alone.",
        on_results=_regimes_differ,
    ),
    Observation(
        "Under the lens, fully finetuned models use more depth for harder stories, and LoRA models do not.",
        "The verdict on answer depth is more depth for full, and no effect or less depth for LoRA.",
        on_verdicts=_only_full_adapts,
    ),
    Observation(
        "Finetuned models pass relations along through other tokens, full ones over more of their depth.",
        "Patching from the original story, the mean span is over 1 layer, which a direct copy would give, and is "
        "longer for full.",
        on_results=_other_tokens_carry_it,
    ),
    Observation(
        "Both regimes mix over more layers for harder stories, and full finetunes over more layers in all.",
        "Patching from the original story, the verdict on the span is more depth for both, and the mean span is "
        "longer for full.",
        on_verdicts=_span_grows,
        on_results=_full_mixes_longer,
    ),
]


def observation_tables(
    plans: list[Observed], verdicts: pd.DataFrame, *, seed: int, plausible: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each observation, and one for each check of it on each model."""
    models = [Evidence(plan, verdicts[verdicts.model == plan.model], seed, plausible) for plan in plans]
    return tables_of(
        {
            model.plan.model: [[*one.on_verdicts(model), *one.on_results(model)] for one in OBSERVATIONS]
            for model in models
        }
    )


def tables_of(by_observation: dict[str, list[list[Check]]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """From each model's checks of each observation."""
    summary, details = [], []
    for number, observation in enumerate(OBSERVATIONS, start=1):
        found = {name: checks[number - 1] for name, checks in by_observation.items() if checks[number - 1]}
        details += [{"observation": number, "model": name, **vars(check)} for name in found for check in found[name]]
        statuses = {name: _of_model(checks) for name, checks in found.items()}
        summary.append(
            {
                "observation": number,
                "claim": observation.claim,
                "statistic": observation.statistic,
                "status": _of_most(list(statuses.values())),
                "models": "; ".join(f"{name}: {status}" for name, status in statuses.items()),
            }
        )
    return pd.DataFrame(summary), pd.DataFrame(details, columns=["observation", "model", *Check.__annotations__])


def _of_model(checks: list[Check]) -> str:
    statuses = {check.status for check in checks}
    return next(status for status in (NOT_SUPPORTED, INCONCLUSIVE, SUPPORTED) if status in statuses)


def _of_most(statuses: list[str]) -> str:
    if not statuses:
        return NOT_RUN
    return next((status for status in statuses if 2 * statuses.count(status) > len(statuses)), INCONCLUSIVE)
