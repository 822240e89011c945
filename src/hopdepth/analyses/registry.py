"""Every analysis. Each module named here has a record called ANALYSIS."""

from functools import cache
from importlib import import_module
from operator import attrgetter

from hopdepth.analyses.analysis import Analysis, Measure
from hopdepth.settings.keys import Config

# By name, so that a job's code digest covers its own analysis and no other.
MODULES = ("lens", "cutoff", "skipping", "patching", "examples", "perplexity")


def module_of(analysis: str) -> str:
    return f"hopdepth.analyses.{analysis}"


@cache
def analyses() -> dict[str, Analysis]:
    return {name: import_module(module_of(name)).ANALYSIS for name in MODULES}


def writer_of(table: str) -> Analysis | None:
    return next((analysis for analysis in analyses().values() if table in analysis.tables), None)


def measures() -> dict[str, Measure]:
    return {measure.name: measure for analysis in analyses().values() for measure in analysis.measures}


def measure_settings(config: Config) -> dict[str, object]:
    return {key: attrgetter(key)(config) for measure in measures().values() for key in measure.settings}
