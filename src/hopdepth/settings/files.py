"""Reading config files, and laying one over another."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from hopdepth.errors import HopdepthError
from hopdepth.runtime.text import read_text

Overrides = dict[str, Any]
_VERBATIM = ("prefix", "prompt", "counterfactual")  # text that a model reads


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


def read_overrides(paths: Iterable[Path]) -> Overrides:
    """Users' config files, each laid over those before it."""
    overrides: Overrides = {}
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
        plain = {str(tidied(key)).lower(): item if key in _VERBATIM else tidied(item) for key, item in value.items()}
        if len(plain) < len(value):
            raise HopdepthError(f"The config gives a key twice among {list(value)}.")
        return plain
    if isinstance(value, list):
        return list(map(tidied, value))
    if isinstance(value, str):
        return re.sub(r"^[\u2018\u201c](.*)[\u2019\u201d]$", r"\1", value.strip())
    return value


def merged(base: Overrides, overrides: Overrides) -> Overrides:
    """Mappings merge key by key; lists and everything else are replaced."""
    result = dict(base)
    for key, value in overrides.items():
        both_mappings = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_mappings else value
    return result
