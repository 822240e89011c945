"""A study's tables and figures, from the results at hand and, where those are missing, from what is published."""

import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from hopdepth.depth.samples import Sample, Source, samples
from hopdepth.depth.verdicts import NOT_SOLVED, fit_all, verdict_table
from hopdepth.errors import HopdepthError
from hopdepth.paper.observations import OBSERVATIONS, Check, Evidence, tables_of
from hopdepth.paper.tables import table2
from hopdepth.plots.data import Spec
from hopdepth.plots.render import save
from hopdepth.plots.style import theme
from hopdepth.study.plan import Study
from hopdepth.study.questions import depth_sources, files_named, observation_plans
from hopdepth.study.summaries import table2_rows
from hopdepth.tables import read_table, write_csv, write_table

_MAY_BE_EMPTY = ("direction", "seed_slopes", "links_without_flip")
_WHOLE_NUMBERS = ("layer", "position", "replaced")
_IN_EVERY_SAMPLE = ("cluster", "depth", "crossed", "hops", "layers")


@dataclass(frozen=True)
class Merged:
    study: Study
    at_hand: set[str]
    published: Path | None

    def has(self, plan: Any) -> bool:
        return self.at_hand.issuperset(files_named(plan))

    def earlier(self, file: str, labels: dict[str, Any]) -> pd.DataFrame:
        """The rows of a published table that have these labels."""
        if not self.published or not (path := self.published / file).exists():
            return pd.DataFrame()
        table = read_table(path) if path.suffix == ".parquet" else _read_csv(path)
        for name, value in labels.items():
            table = table[table[name].isna() if value is None else table[name].isin([value])]
        return table

    def perplexities(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        overall, by_hops = [], []
        for row in table2_rows(self.study):
            labels = {key: row[key] for key in ("model", "regime", "max_hops", "story_set")}
            kept = (self.earlier(file, labels) for file in ("table2.csv", "answers_by_hops.csv"))
            whole, parts = table2([row]) if self.has(row) else kept
            if whole.empty and self.has(row["lens"]):  # Scoring the text can take hours longer than the answers.
                whole, parts = table2([row | {"text": None}])
            overall.append(whole.drop(columns=whole.filter(regex="^paper_|^note$").columns))
            by_hops.append(parts)
        return _joined(overall), _joined(by_hops)

    def depths_and_verdicts(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Every slope is fitted again, so that the correction counts the old comparisons and the new together."""
        settings, found = self.study.depth_settings("plausible", "margin"), list[Sample]()
        for source in depth_sources(self.study):
            found += samples(source, settings["plausible"]) if self.has(source) else self._earlier_samples(source)
        depths = pd.concat([sample.depths.assign(**sample.labels) for sample in found], ignore_index=True)
        verdicts = verdict_table(fit_all(found, settings["seed"]), settings["margin"])
        return depths.astype({"seed": "Int64", "epoch": "Int64"}), verdicts

    def _earlier_samples(self, source: Source) -> Iterator[Sample]:
        about = {key: source["labels"][key] for key in ("model", "regime", "control")}
        for row in self.earlier("verdicts.csv", about | {"term": "hops"}).itertuples():
            labels = source["labels"] | {"measure": row.measure, "direction": row.direction}
            depths = self.earlier("depths.parquet", labels).drop(columns=list(labels))
            # The other columns belong to other samples, and would be taken for terms to fit.
            own = [name for name in depths if name in _IN_EVERY_SAMPLE or depths[name].notna().any()]
            yield Sample(labels, depths[own], row.accuracy, row.majority_guess, row.verdict != NOT_SOLVED)

    def observations(self, verdicts: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        found: dict[str, list[list[Check]]] = {}
        for plan in observation_plans(self.study):
            name, fresh = plan["model"], self.has(plan)
            kept = self.earlier("observation_checks.csv", {"model": name})
            if not fresh and kept.empty:
                print(f"No observation is checked on {name}: that takes all of its results in one folder.")
                continue
            model = Evidence(plan, verdicts[verdicts.model == name], **self.study.depth_settings("plausible"))
            if not fresh and model.has("lens") and (self.has(plan["lora"]) or self.has(plan["full"])):
                raise HopdepthError(
                    f"The published observations rest on an earlier finetune of {name}. To replace it, finish "
                    f"{min(set(files_named(plan)) - self.at_hand)} and the rest of what they compare."
                )
            found[name] = []
            for number, observation in enumerate(OBSERVATIONS, start=1):
                if fresh:
                    checks = [*observation.on_verdicts(model), *observation.on_results(model)]
                else:
                    rows = kept[kept.observation == number][list(Check.__annotations__)]
                    checks = [Check(*row) for row in rows.itertuples(index=False)]
                    if checks:
                        corrected = list(observation.on_verdicts(model))
                        checks[: len(corrected)] = corrected
                found[name].append(checks)
        return tables_of(found)

    def draw(self, spec: Spec, folder: Path, **depth_tables: pd.DataFrame) -> None:
        kind, name = importlib.import_module(f"hopdepth.plots.kinds.{spec['kind']}"), spec["name"]
        if "variants" in spec:
            data = _joined(
                [
                    kind.table(spec | {"panels": [panel]})
                    if self.has(panel)
                    else self.earlier(f"figures/{name}.csv", {key: panel[key] for key in ("model", "regime")})
                    for panel in spec["panels"]
                ]
            )
        else:
            with TemporaryDirectory() as scratch:
                (read,) = spec["reads"]
                write_table(path := Path(scratch, read), depth_tables[read], {})
                data = kind.table(spec | {"panels": [{"files": {read: [path]}}]})
        if len(data):
            with theme():
                save(kind.draw(data, spec), [folder / f"{name}.png"], dpi=self.study.config["plots"]["dpi"])
            write_csv(folder / f"{name}.csv", data)


def _read_csv(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype=dict.fromkeys(_MAY_BE_EMPTY, str))
    with_gaps = table.select_dtypes(float).columns.intersection(_WHOLE_NUMBERS)
    return table.fillna(dict.fromkeys(_MAY_BE_EMPTY, "")).astype(dict.fromkeys(with_gaps, "Int64"))


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([part for part in parts if len(part)] or [pd.DataFrame()], ignore_index=True)
