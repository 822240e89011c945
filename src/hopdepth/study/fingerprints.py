"""Digests of code and of users' files: they change when a result could, and not otherwise."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import yaml

from hopdepth.errors import HopdepthError
from hopdepth.files import digest, file_digest, write_text
from hopdepth.locations import PACKAGE, WORKFLOW
from hopdepth.sources import base_of, local_folder, twin_of

SCRIPTS = WORKFLOW / "workflow" / "scripts"
_MODEL_FILES = (".json", ".txt", ".model", ".safetensors", ".bin")


@cache
def code_digest(script: str, environment: str, *modules: str) -> str:
    """Covers a script, all of our code that it imports, `modules` that it loads by name, and its pins."""
    waiting = [SCRIPTS / f"{script}.py", *(path for module in modules for path in _files_of(module))]
    sources: dict[Path, str] = {}
    while waiting:
        if (path := waiting.pop()) not in sources:
            sources[path], imported = _parsed(path)
            waiting += [file for module in imported for file in _files_of(module)]
    pins = yaml.safe_load((WORKFLOW / "envs" / f"{environment}.yaml").read_text(encoding="utf-8"))
    return digest([sorted(sources.values()), pins])


@cache
def _parsed(path: Path) -> tuple[str, list[str]]:
    """A file's code without comments, docstrings or layout, and the modules that it imports."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imported += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return ast.unparse(tree), imported


def _files_of(module: str) -> Iterator[Path]:
    """Our files that importing `module` runs, its packages' included."""
    top, *parts = module.split(".")
    if top != "hopdepth":
        candidates = [SCRIPTS / f"{top}.py"]
    else:
        stems = [PACKAGE.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]
        candidates = [stem / "__init__.py" for stem in stems] + [stem.with_suffix(".py") for stem in stems[1:]]
    # By listing, since some file systems would find `model.py` when asked for the class `Model`.
    return (path for path in candidates if path.is_file() and path in set(path.parent.iterdir()))


def model_digest(folder: Path, memo: Path) -> str:
    """Covers a local model's files, and those of a local base model under it."""
    folders = [folder]
    while (base := local_folder(twin_of(base_of(folders[-1]) or "")[0])) and base not in folders:
        folders.append(base)
    files = [path for each in folders for path in sorted(each.iterdir()) if path.suffix in _MODEL_FILES]
    return digest([(path.name, content_digest(path, memo)) for path in files])


def content_digest(path: Path, memo: Path) -> str:
    """A file's hash. Weights are too large to read at every start, so `memo` keeps it while the file rests."""
    stat = path.stat()
    state = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    note = memo / digest(str(path.resolve()))
    with suppress(OSError, ValueError):
        noted_state, noted_digest = json.loads(note.read_text(encoding="utf-8"))
        if noted_state == state:
            return noted_digest
    found = file_digest(path)
    with suppress(OSError, HopdepthError):
        write_text(note, json.dumps([state, found]))
    return found
