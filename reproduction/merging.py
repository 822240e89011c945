"""A study's tables and figures, from the results at hand and, where those are missing, from what is published."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from hopdepth.depth.verdicts import UNSOLVED, DepthSample, VerdictInputs, fit_samples, load_depth_samples, verdict_table
from hopdepth.errors import HopdepthError
from hopdepth.paper.evidence import FINETUNED_REGIMES, Check, Evidence, ObservationInputs
from hopdepth.paper.observations import OBSERVATIONS, tables_from_checks
from hopdepth.paper.tables import table2, with_top_token_accuracy
from hopdepth.pipeline.outputs import Outputs
from hopdepth.pipeline.plan import Study
from hopdepth.pipeline.sets import GeneratedSets
from hopdepth.plots.render import KINDS, save
from hopdepth.plots.spec import Part, Spec
from hopdepth.plots.style import theme
from hopdepth.tables import read_table, write_csv, write_table

# A CSV file does not tell empty text from a missing value, or whole numbers with gaps from fractions.
_TEXT_COLUMNS = ("direction", "seed_slopes", "links_without_flip")
_WHOLE_NUMBER_COLUMNS = ("layer", "position", "replaced")
_COLUMNS_OF_EVERY_SAMPLE = ("cluster", "depth", "crossed", "hops", "layers")


@dataclass(frozen=True)
class MergedResults:
    study: Study
    outputs: Outputs
    at_hand: set[str]  # the result files to take from the current folder
    published: Path | None  # the folder that has the rest, if they are to be kept

    def has(self, *files: str | None) -> bool:
        """Whether all of these files are at hand. None stands for a file that is not needed."""
        return self.at_hand.issuperset(filter(None, files))

    def published_rows(self, file: str, labels: dict[str, Any]) -> pd.DataFrame:
        """The rows of a published table that have these labels. A label of None matches a missing value."""
        if not self.published:
            return pd.DataFrame()
        path = self.published / file
        if not path.exists():
            return pd.DataFrame()
        table = read_table(path) if path.suffix == ".parquet" else _read_csv(path)
        for name, value in labels.items():
            matches = table[name].isna() if value is None else table[name].isin([value])
            table = table[matches]
        return table

    def perplexities(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Table 2 without the paper's columns, and the answers' perplexity at each hop count."""
        overall_tables = []
        by_hops_tables = []
        for row in self.outputs.table2:
            if self.has(*row.files):
                overall, by_hops = table2([row])
            else:
                labels = {key: getattr(row, key) for key in ("model", "regime", "max_hops", "story_set")}
                overall = self.published_rows("table2.csv", labels)
                by_hops = self.published_rows("answers_by_hops.csv", labels)
            if overall.empty and self.has(row.lens):  # Scoring the text can take hours longer than the answers.
                overall, by_hops = table2([replace(row, text=None)])
            overall_tables.append(overall.drop(columns=overall.filter(regex="^paper_|^note$").columns))
            by_hops_tables.append(by_hops)
        return with_top_token_accuracy(_concat(overall_tables)), with_top_token_accuracy(_concat(by_hops_tables))

    def depths_and_verdicts(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """All depths, and the verdicts on their slopes.

        Every slope is fitted again, so that the correction counts the old comparisons and the new together.
        """
        all_samples: list[DepthSample] = []
        for source in self.outputs.sources:
            if self.has(*source.files):
                all_samples += load_depth_samples(source, self.study.measure_settings(), self.study.config.depth.margin)
            else:
                all_samples += self._published_samples(source)
        depths = pd.concat([sample.depths.assign(**sample.labels) for sample in all_samples], ignore_index=True)
        verdicts = verdict_table(fit_samples(all_samples))
        return depths.astype({"seed": "Int64", "epoch": "Int64"}), verdicts

    def _published_samples(self, source: VerdictInputs) -> Iterator[DepthSample]:
        """The source's depths by each measure, put together again from the published depths and verdicts."""
        variant_labels = {key: getattr(source.labels, key) for key in ("model", "regime", "control")}
        for row in self.published_rows("verdicts.csv", variant_labels | {"term": "hops"}).itertuples():
            labels = vars(source.labels) | {"measure": row.measure, "direction": row.direction}
            depths = self.published_rows("depths.parquet", labels).drop(columns=list(labels))
            # The published table has the columns of all samples, and those of the others are empty here.
            columns = [name for name in depths if name in _COLUMNS_OF_EVERY_SAMPLE or depths[name].notna().any()]
            solved = row.verdict != UNSOLVED
            yield DepthSample(
                labels,
                depths[columns],
                row.accuracy,
                row.majority_guess,
                solved,
                row.margin,
                source.fits,
                best_baseline=getattr(row, "best_baseline", float("nan")),
            )

    def observations(self, verdicts: pd.DataFrame, depths: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The paper's observations, and the checks behind them."""
        checks_by_model: dict[str, list[list[Check]]] = {}
        for plan in self.outputs.observed:
            model = plan.model
            is_complete = self.has(*plan.files)
            published_checks = self.published_rows("observation_checks.csv", {"model": model})
            if not is_complete and published_checks.empty:
                print(f"No observation is checked on {model}: that takes all of its results in one folder.")
                continue
            settings: dict[str, Any] = self.study.config.values("depth.plausible")
            evidence = Evidence(plan, verdicts[verdicts.model == model], depths[depths.model == model], **settings)
            evidence.stories = [story for stories in self._test_sets for story in stories]
            if is_complete:
                checks_by_model[model] = [
                    [*observation.on_depths(evidence), *observation.on_results(evidence)]
                    for observation in OBSERVATIONS
                ]
                continue
            if evidence.has("lens") and self._replaces_a_finetune(plan):
                raise HopdepthError(
                    f"The published observations rest on an earlier finetune of {model}. To replace it, finish "
                    f"{min(set(plan.files) - self.at_hand)} and the rest of what they compare."
                )
            checks_by_model[model] = _refitted_checks(published_checks, evidence)
        return tables_from_checks(checks_by_model)

    def _replaces_a_finetune(self, plan: ObservationInputs) -> bool:
        """Whether one of the two finetunes that the observations compare is both at hand and published already."""
        finetunes = [plan.regimes[regime] for regime in FINETUNED_REGIMES]
        return any(
            len(self.published_rows("verdicts.csv", {"model": plan.model, "regime": finetune.label}))
            for finetune in finetunes
            if self.has(*finetune.files)
        )

    @cached_property
    def _test_sets(self) -> list[list[Any]]:
        """The stories of each test set, generated afresh, since a folder with a part of the study may lack them."""
        sets = GeneratedSets(self.study.config)
        return [sets.generation(story_set).records() for story_set in sets.test_sets(finetuned=False, long=True)]

    def write_figure(self, spec: Spec, folder: Path, **depth_tables: pd.DataFrame) -> None:
        """Write a figure's PNG and CSV. One that is not of variants reads one of the `depth_tables`, by its name."""
        if spec.variants:
            tables = [self._variant_figure_table(spec, part) for part in spec.parts]
            any_at_hand = any(self.has(*part.paths) for part in spec.parts)
            columns_differ = len({frozenset(table.columns) for table in tables if len(table)}) > 1
            if self.published and (not any_at_hand or columns_differ):
                if any_at_hand:
                    print(
                        f"{spec.name} stays as published: its rows hold another statistic. Give it all of its results."
                    )
                folder.mkdir(exist_ok=True)
                for path in self.published.glob(f"figures/{spec.name}.*"):
                    shutil.copy(path, folder)
                return
            data = _concat(tables)
        else:
            data = _depth_figure_table(spec, depth_tables)
        if len(data):
            with theme():
                save(KINDS[spec.kind].draw(data, spec), [folder / f"{spec.name}.png"], dpi=self.study.config.plots.dpi)
            write_csv(folder / f"{spec.name}.csv", data)

    def _variant_figure_table(self, spec: Spec, part: Part) -> pd.DataFrame:
        """One variant's rows of a figure's table."""
        if self.has(*part.paths):
            return KINDS[spec.kind].table(replace(spec, parts=(part,)))
        return self.published_rows(f"figures/{spec.name}.csv", {"model": part.model, "regime": part.regime})


def _refitted_checks(published_checks: pd.DataFrame, evidence: Evidence) -> list[list[Check]]:
    """Each observation's checks on a model whose results are not at hand.

    Those that take only depths, which are published, are made again. The others stay, and none is added.
    """
    checks_by_observation = []
    for number, observation in enumerate(OBSERVATIONS, start=1):
        rows = published_checks[published_checks.observation == number].filter(items=list(Check.__annotations__))
        checks = [Check(**row) for row in rows.to_dict("records")]
        if checks:
            refitted = list(observation.on_depths(evidence))
            if refitted:
                checks = refitted
        checks_by_observation.append(checks)
    return checks_by_observation


def _depth_figure_table(spec: Spec, depth_tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """A figure's table from a table in memory, by way of a file, which is all that a figure can read."""
    (name,) = spec.reads
    with TemporaryDirectory() as scratch:
        path = Path(scratch, name)
        write_table(path, depth_tables[name], {})
        return KINDS[spec.kind].table(replace(spec, parts=(Part({name: [str(path)]}),)))


def _read_csv(path: Path) -> pd.DataFrame:
    """A published table, with the types that it had before it was written."""
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype=dict.fromkeys(_TEXT_COLUMNS, str))
    with_gaps = table.select_dtypes(float).columns.intersection(_WHOLE_NUMBER_COLUMNS)
    return table.fillna(dict.fromkeys(_TEXT_COLUMNS, "")).astype(dict.fromkeys(with_gaps, "Int64"))


def _concat(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """The rows of all tables, of which any or all may be empty."""
    with_rows = [table for table in tables if len(table)]
    return pd.concat(with_rows, ignore_index=True) if with_rows else pd.DataFrame()
