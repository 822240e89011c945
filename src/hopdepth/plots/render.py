"""From a figure's spec to its files."""

import importlib
from collections.abc import Sequence
from pathlib import Path

from hopdepth.files import PathLike, atomic
from hopdepth.plots.data import Spec
from hopdepth.plots.style import theme
from hopdepth.tables import write_csv

_UNDATED: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


def render(spec: Spec, csv: PathLike, images: Sequence[PathLike], *, dpi: int) -> None:
    # By name, so that a figure's code digest covers its own kind and no other.
    kind = importlib.import_module(f"hopdepth.plots.{spec['kind']}")
    data = kind.table(spec)
    with theme():
        figure = kind.draw(data, spec)
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # laying out is the slow part, and once serves every format
        for image in images:
            image_format = Path(image).suffix[1:]
            with atomic(image) as scratch:
                figure.savefig(scratch, format=image_format, dpi=dpi, metadata=_UNDATED[image_format])
    write_csv(csv, data)
