"""Checking a config against the schema, with messages that say what would be right."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator

from hopdepth.errors import HopdepthError, suggest
from hopdepth.runtime.locations import WORKFLOW
from hopdepth.runtime.text import read_text

Config = dict[str, Any]


@cache
def schema() -> dict[str, Any]:
    return read_yaml(WORKFLOW / "workflow" / "schemas" / "config.yaml")


def read_yaml(path: Path) -> dict[str, Any]:
    return yaml.safe_load(path.read_text(encoding="utf-8"))


class _UniqueKeyLoader(yaml.SafeLoader):
    """YAML lets a repeated key silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_overrides(paths: Iterable[Path]) -> Config:
    """Users' config files, each laid over those before it."""
    overrides: Config = {}
    for path in paths:
        try:
            content = yaml.load(read_text(path).replace("\N{NO-BREAK SPACE}", " "), _UniqueKeyLoader)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            where = f"{path}, line {mark.line + 1}" if mark else path
            raise HopdepthError(f"{where}: {getattr(error, 'problem', error)}.") from error
        if not isinstance(content, dict | None):
            raise HopdepthError(f"{path} must hold `key: value` lines, such as `seed: 0`.")
        overrides = merged(overrides, tidied(content or {}))
    return overrides


def tidied(value: Any) -> Any:
    """Keys in lower case, and text without the stray spaces and curly quotes that editors leave."""
    if isinstance(value, dict):
        plain = {str(tidied(key)).lower(): tidied(item) for key, item in value.items()}
        if len(plain) < len(value):
            raise HopdepthError(f"The config gives a key twice among {list(value)}.")
        return plain
    if isinstance(value, list):
        return list(map(tidied, value))
    if isinstance(value, str):
        return re.sub(r"^[\u2018\u201c](.*)[\u2019\u201d]$", r"\1", value.strip())
    return value


def merged(base: Config, overrides: Config) -> Config:
    """Mappings merge key by key; lists and everything else are replaced."""
    result = dict(base)
    for key, value in overrides.items():
        both_mappings = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_mappings else value
    return result


def validated(overrides: Config) -> Config:
    """The defaults with `overrides` on top, or an error that lists every fault."""
    config = _typed(merged(read_yaml(WORKFLOW / "config" / "config.yaml"), tidied(overrides)), schema())
    errors = Draft202012Validator(schema()).iter_errors(config)
    if faults := sorted({line for error in errors for line in _describe(error, config)}):
        raise HopdepthError("The config is not valid:\n" + "\n".join(f"  {fault}" for fault in faults))
    return config


def _typed(value: Any, rule: dict[str, Any]) -> Any:
    """YAML reads `2e-4` as text, and `--config` passes everything in a list or mapping as text."""
    if isinstance(value, dict):
        return {key: _typed(item, rule.get("properties", {}).get(key, {})) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, rule.get("items", {})) for item in value]
    types = rule.get("type", [])
    if isinstance(value, str):
        word = value.strip().lower()
        if any(word in option.get("enum", ()) for option in (rule, *rule.get("anyOf", ()))):
            return word
        if "boolean" in types and word in ("true", "false"):
            return word == "true"
        if "null" in types and word in ("null", "none"):
            return None
        if "integer" in types or "number" in types:
            with suppress(ValueError):
                value = int(word) if word.isdecimal() else float(word)
    if type(value) is int and types == "string":
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, float) and "integer" in types and value.is_integer():
        return int(value)
    return float(value) if type(value) is int and "number" in types else value


def _describe(error: Any, config: Config) -> Iterator[str]:
    keys = list(takewhile(lambda key: isinstance(key, str), error.absolute_path))
    rule, value = schema(), config
    for key in keys:
        rule, value = rule["properties"][key], value[key]
    if error.validator == "additionalProperties" and "properties" in rule:
        for key in value.keys() - rule["properties"].keys():
            yield f"Unknown key '{'.'.join([*keys, str(key)])}'. {suggest(str(key), rule['properties'])}"
    elif "properties" in rule:
        yield f"{'.'.join(keys)} is {value!r}, but must hold keys from: {', '.join(rule['properties'])}."
    else:
        yield f"{'.'.join(keys)} is {value!r}, but must be {rule['description']}."
