"""The defaults file and the manual's table of keys, written from the keys themselves."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from hopdepth.runtime.locations import WORKFLOW
from hopdepth.settings.keys import Config
from hopdepth.settings.values import Section

_TABLE = "| Key | Default | Meaning |\n|---|---|---|\n"
_DEFAULTS = """\
# The default preset. A preset, or your own file, lists only the keys that it changes; config/README.md explains them.
# `make format` writes this file from src/hopdepth/settings/keys.py, so editing it changes no default.
"""


def generated() -> dict[Path, str]:
    manual, defaults = WORKFLOW / "config" / "README.md", WORKFLOW / "config" / "config.yaml"
    prose = re.split(r"^\| Key \|", manual.read_text(encoding="utf-8"), flags=re.MULTILINE)[0]
    return {
        manual: prose + _TABLE + "".join(_rows(Config())),
        defaults: _DEFAULTS + yaml.safe_dump(Config().model_dump(), sort_keys=False, default_flow_style=None),
    }


def _rows(section: Section, prefix: str = "") -> Iterator[str]:
    for name, field in type(section).model_fields.items():
        if isinstance(field.default, Section):
            yield from _rows(field.default, f"{name}.")
        else:
            default = yaml.safe_dump([field.default], default_flow_style=True).strip()[1:-1]
            yield f"| `{prefix}{name}` | `{default}` | {field.description} |\n"


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
