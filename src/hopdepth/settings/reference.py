"""The manual's table of keys, written from the keys themselves."""

import re
from collections.abc import Iterator

import yaml

from hopdepth.runtime.locations import WORKFLOW
from hopdepth.settings.keys import Config
from hopdepth.settings.values import Section

_TABLE = "| Key | Default | Meaning |\n|---|---|---|\n"
MANUAL = WORKFLOW / "config" / "README.md"


def manual() -> str:
    prose = re.split(r"^\| Key \|", MANUAL.read_text(encoding="utf-8"), flags=re.MULTILINE)[0]
    return prose + _TABLE + "".join(_rows(Config()))


def _rows(section: Section, prefix: str = "") -> Iterator[str]:
    for name, field in type(section).model_fields.items():
        if isinstance(field.default, Section):
            yield from _rows(field.default, f"{name}.")
        else:
            default = yaml.safe_dump([field.default], default_flow_style=True).strip()[1:-1]
            yield f"| `{prefix}{name}` | `{default}` | {field.description} |\n"


if __name__ == "__main__":
    MANUAL.write_text(manual(), encoding="utf-8")
