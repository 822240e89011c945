"""A checked config, turned into the models, variants and settings that the rules ask for."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hopdepth.errors import HopdepthError
from hopdepth.loading.manifests import model_digest
from hopdepth.runtime.contents import content_digest
from hopdepth.runtime.locations import PACKAGE
from hopdepth.settings.files import Config, tidied, validated
from hopdepth.study import naming
from hopdepth.study.naming import Variant
from hopdepth.study.sets import FamilyTask, OwnTask
from hopdepth.study.subjects import Subject, subject
from hopdepth.study.work import Work

log = logging.getLogger(__name__)
_GENERATOR_KEYS = {
    "stories": ("hops", "long_hops", "per_hop", "shuffle"),
    "finetune": ("max_hops", "examples", "train_on"),
    "depth": ("controls", "hops", "per_hop"),
    "patching": ("hops", "candidates"),
}
_TRAINING_KEYS = ("learning_rate", "batch_size", "warmup_steps", "max_length")
_LORA_KEYS = ("lora_rank", "lora_alpha", "lora_dropout")


class Study:
    def __init__(self, overrides: Config) -> None:
        self.config = config = validated(overrides)
        self.models = self._subjects("models", config["models"])
        self.finetuned, self.patched, self.scored = map(self._chosen, ("finetune", "patching", "perplexity"))
        finetuning = bool(self.finetuned and config["finetune"]["regimes"])
        self.own_task = OwnTask(config, finetuning) if config["task"]["file"] else None
        self.task = self.own_task or FamilyTask(config)
        if self.own_task:
            _explain_own_task(self.own_task, overrides, finetuning)
        elif config["task"]["train_file"] or config["task"]["candidates"]:
            raise HopdepthError("task.train_file and task.candidates need task.file, the stories to test on.")
        self._check_across_keys()
        self._left_out = {one for entry in config["finetune"]["leave_out"] for one in self._matching(entry)}

    def _subjects(self, key: str, names: Iterable[str]) -> dict[str, Subject]:
        found: dict[str, Subject] = {}
        for name in names:
            try:
                one = subject(name.strip(), stand_in=self.config["stand_ins"])
            except HopdepthError as error:
                raise HopdepthError(f"{key}: {error}") from error
            if twin := next((s for s in found.values() if s.key == one.key or s.label == one.label), None):
                raise HopdepthError(
                    f"{key}: '{twin.reference}' and '{name}' would both be called {one.label}. Drop or rename one."
                )
            found[one.key] = one
        return found

    def _chosen(self, section: str) -> list[str]:
        names = self.config[section]["models"]
        if isinstance(names, str):
            return list(self.models)[: 1 if names == "first" else None]
        chosen = self._subjects(f"{section}.models", names)
        for key, one in chosen.items():
            if key not in self.models:
                raise HopdepthError(
                    f"{section}.models names '{one.label}', which is not in `models`. Add it there, or choose "
                    f"from: {', '.join(model.label for model in self.models.values())}."
                )
        return list(chosen)

    def _check_across_keys(self) -> None:
        patching, perplexity, finetune = (self.config[key] for key in ("patching", "perplexity", "finetune"))
        if not self.own_task and patching["candidates"] < patching["pairs"]:
            raise HopdepthError(
                f"patching.candidates is {patching['candidates']}, but must be at least patching.pairs, "
                f"{patching['pairs']}, since the pairs are picked from the candidates."
            )
        if finetune["examples"] < max(finetune["max_hops"]) - 1:
            raise HopdepthError(
                f"finetune.examples is {finetune['examples']}, but must be at least "
                f"{max(finetune['max_hops']) - 1}: one for each hop count up to finetune.max_hops."
            )
        if max(finetune["analyse_epochs"], default=0) > finetune["epochs"]:
            raise HopdepthError(
                f"finetune.analyse_epochs is {finetune['analyse_epochs']}, but must not go past finetune.epochs, "
                f"{finetune['epochs']}."
            )
        if perplexity["window"] and (perplexity["stride"] or 0) > perplexity["window"]:
            raise HopdepthError("perplexity.stride must not exceed perplexity.window, or tokens are left out.")
        if self.corpus_file and not self.corpus_file.is_file():
            raise HopdepthError(
                f"perplexity.corpus is '{perplexity['corpus']}', but must be wikitext2, sample or the path of "
                "a text file, and there is no such file."
            )

    def _matching(self, entry: dict[str, Any]) -> list[Variant]:
        wanted = dict(entry)
        if "model" in entry:
            (wanted["model"],) = self._subjects("finetune.leave_out", [entry["model"]])
        combinations = [variant for model in self.finetuned for variant in self._combinations(model)]
        found = [one for one in combinations if all(getattr(one, key) == value for key, value in wanted.items())]
        if not found:
            raise HopdepthError(
                f"finetune.leave_out has {entry}, but no finetune is like that. Remove it, or choose from "
                "finetune.models, finetune.regimes and finetune.max_hops."
            )
        return found

    def every_finetune(self, model: str) -> list[Variant]:
        return [variant for variant in self._combinations(model) if variant not in self._left_out]

    def _combinations(self, model: str) -> list[Variant]:
        settings = self.config["finetune"]
        return [
            Variant(model, regime, training_set, seed, settings["epochs"])
            for regime in ("lora", "full")
            for training_set in self.task.training_sets
            for seed in settings["seeds"] or [self.config["seed"]]
            if model in self.finetuned and regime in settings["regimes"]
        ]

    def finetunes(self, model: str, *, longest_only: bool = False, seed: int | None = None) -> list[Variant]:
        """Those in the paper's figures and tables, whose stories are of families: the first seed and style."""
        every = [variant for variant in self.every_finetune(model) if variant.style != "binding"]
        return [
            variant
            for variant in every
            if (variant.seed, variant.style) == (every[0].seed if seed is None else seed, every[0].style)
            and (not longest_only or variant.max_hops == self.task.longest_trained)
        ]

    @property
    def earlier_epochs(self) -> list[int]:
        settings = self.config["finetune"]
        return sorted(set(settings["analyse_epochs"]) - {settings["epochs"]})

    def work(self, rule: str, variant: Variant, stories: str = "") -> Work:
        used = variant.training_set if rule == "finetune" else stories
        return Work(rule, variant, stories, self.task.groups(used) if used else ())

    def subject(self, key: str) -> Subject:
        if key not in self.models:
            raise HopdepthError(f"{key} is not among the config's models: {', '.join(self.models)}.")
        return self.models[key]

    @property
    def corpus_file(self) -> Path | None:
        corpus = self.config["perplexity"]["corpus"]
        if corpus == "wikitext2":
            return None
        return PACKAGE / "data" / "sample.txt" if corpus == "sample" else Path(corpus).expanduser()

    # Each rule's slice of the config. A rule reruns when its slice changes, so a slice holds nothing spare.

    def story_settings(self, name: str) -> dict[str, Any]:
        style = naming.style_of(name)
        return {
            **({} if style == "clutrr" else {"style": style}),
            "counts": FamilyTask(self.config).counts(name),
            "seed": self.config["seed"],
            "split": "train" if "-train" in name else "test",
            "shuffle": self.config["stories"]["shuffle"],
        }

    def pair_settings(self, name: str) -> dict[str, Any]:
        patching = self.config["patching"]
        kind = {} if naming.style_of(name) == "binding" else {"kind": name.rpartition("-")[2]}
        return {
            "seed": self.config["seed"],
            **kind,
            "hops": sorted(patching["hops"]),
            "per_link": patching["candidates"],
        }

    def depth_settings(self, *keys: str, **plan: Any) -> dict[str, Any]:
        return {"seed": self.config["seed"], **{key: self.config["depth"][key] for key in keys}, **plan}

    def fetch_settings(self, key: str) -> dict[str, Any]:
        one = self.subject(key)
        content = model_digest(one.folder) if one.folder else None
        return {"name": one.name, "reference": one.reference, "content": content}

    def stand_in_settings(self, key: str) -> dict[str, Any]:
        entry = self.subject(key).entry
        assert entry
        return {"name": entry.name, "architecture": entry.architecture, "layers": entry.layers}

    def finetune_settings(self, name: str) -> dict[str, Any]:
        variant = Variant.parse(name)
        keys = _TRAINING_KEYS + (_LORA_KEYS if variant.regime == "lora" else ())
        recipe = {"regime": variant.regime, "seed": variant.seed, "epochs": variant.epoch}
        # The between-workflow cache does not look at wildcards, so the variant is spelt out.
        recipe |= {key: self.config["finetune"][key] for key in keys}
        return {"variant": name, "recipe": recipe, "keep_epochs": self.earlier_epochs}

    def corpus_settings(self) -> dict[str, Any]:
        content = content_digest(self.corpus_file) if self.corpus_file else None
        return {"corpus": self.config["perplexity"]["corpus"], "content": content}

    def analysis_settings(self, section: str | None = None, *keys: str) -> dict[str, Any]:
        chosen = {key: self.config[section][key] for key in keys} if section else {}
        return {"dtype": self.config["compute"]["dtype"], **chosen}

    def report_settings(self) -> dict[str, Any]:
        shown = {key: value for key, value in self.config.items() if key != "cluster"}
        return shown | {"compute": self.analysis_settings()}


def _explain_own_task(task: OwnTask, overrides: Config, finetuning: bool) -> None:
    given = tidied(overrides)
    unused = [f"{part}.{key}" for part, keys in _GENERATOR_KEYS.items() for key in keys if key in given.get(part, {})]
    if unused:
        log.warning("All of task.file is used, so these keys of the generator do nothing: %s.", ", ".join(unused))
    if finetuning and not task.training_sets:
        log.warning("No story is for training, so nothing is finetuned. Give task.train_file, or a `split` column.")
