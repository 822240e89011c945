"""Reading a file whose columns have other names than ours, and whose difficulties are labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import Formatter

from hopdepth.errors import HopdepthError, listed, suggest
from hopdepth.runtime.numbers import readings
from hopdepth.tasks.own.nested import described
from hopdepth.tasks.own.rows import Row, column_name

ROLES = (
    "prompt",
    "answer",
    "hops",
    "counterfactual",
    "counterfactual_answer",
    "link",
    "candidates",
    "split",
    "cluster",
    "id",
)
_SCALES = (
    ("trivial", "very easy", "easy", "medium", "hard", "very hard"),
    ("easy", "moderate", "difficult"),
    ("low", "medium", "high"),
)


class Columns:
    """For each of our columns, the file's name for it or a template such as "{story} {question}"."""

    def __init__(self, given: Mapping[str, str] | None) -> None:
        if not isinstance(given := given or {}, Mapping):
            raise HopdepthError(f"columns must be a mapping, such as {{'answer': 'label'}}, not {given!r:.60}.")
        self.parts: dict[str, list[tuple[str, str | None]]] = {}
        for name, source in given.items():
            if (role := column_name(str(name))) not in ROLES:
                raise HopdepthError(f"columns has the unknown key '{name}'. {suggest(role, ROLES)}")
            try:
                parsed = list(Formatter().parse(source if "{" in str(source) else f"{{{source}}}"))
            except (ValueError, TypeError) as error:
                raise HopdepthError(f"columns.{name} is {source!r}: {error}. Double a brace that is text.") from None
            self.parts[role] = [(text, field if field is None else column_name(field)) for text, field, *_ in parsed]

    @property
    def header(self) -> set[str]:
        """The columns by which the header is known."""
        return {name for role in ROLES[:2] for _, name in self.parts.get(role, [("", role)]) if name}

    def apply(self, row: Row) -> Row:
        cells = dict(row.cells)
        for role, parts in self.parts.items():
            (text, name), *more = parts
            if name and not (text or more):
                cells[role] = row.cells.get(name, name if _is_constant(role, name) else None)
            elif role in ROLES[:3] or all(row.has(name) for _, name in parts if name):
                cells[role] = "".join(text + (_as_part(row, role, name) if name else "") for text, name in parts)
        if isinstance(cells.get("hops"), list):
            cells["hops"] = len(cells["hops"])
        return replace(row, cells=cells)

    @property
    def used(self) -> set[str]:
        return {name for parts in self.parts.values() for _, name in parts if name}

    def require_in(self, rows: Sequence[Row], first: Row, path: object) -> None:
        """`first` is a row as it was saved."""
        present = sorted({name for row in rows for name in row.cells if "." not in name or row.has(name)})
        for role, parts in self.parts.items():
            names = (name for _, name in parts if name is not None and not _is_constant(role, name))
            if missing := next((name for name in names if name not in present), None):
                choices = f"It has:\n{described(first)}" if "." in missing else suggest(missing, present)
                raise HopdepthError(f"{path} has no column `{missing}`, which columns.{role} names. {choices}")


def _is_constant(role: str, name: str) -> bool:
    """A file may be all of one difficulty."""
    return role == "hops" and name.isdecimal()


def _as_part(row: Row, role: str, name: str) -> str:
    """A list takes a line for each of its items."""
    if isinstance(items := row.cells.get(name), list):
        return "\n".join(row.as_text(name, item) for item in items)
    return row.prompt(name) if role in ("prompt", "counterfactual") else row.text(name)


def ranked(rows: list[Row], levels: Sequence[str] | None) -> list[Row]:
    """If the difficulties are labels, `hops` becomes their rank from 1, and `level` keeps the label."""
    labels = [row.text("hops").casefold() for row in rows]
    if levels is None:
        if any(map(readings, labels)):
            return rows
        if not (scale := next((scale for scale in _SCALES if set(labels) <= set(scale)), None)):
            raise rows[0].error(
                f"the difficulties are labels, such as {labels[0]!r}. Give their order, easiest first, as `levels` "
                "(`task.levels` in a config)."
            )
        levels = [label for label in scale if label in labels]
    levels = list(map(str, listed("levels", levels)))
    ranks = {level.casefold(): rank for rank, level in enumerate(levels, start=1)}
    for row, label in zip(rows, labels, strict=True):
        if label not in ranks:
            raise row.error(f"the difficulty {row.text('hops')!r} is not among the levels {levels}.")
    return [
        replace(row, cells=row.cells | {"hops": ranks[label], "level": levels[ranks[label] - 1]})
        for row, label in zip(rows, labels, strict=True)
    ]
