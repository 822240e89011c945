"""Fields within fields, such as `meta.depth`, and rows that hold several questions."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from hopdepth.tasks.own.rows import Row, column_name, is_list_of_objects

_DEEPEST, _MOST_SHOWN = 4, 40


def stories_in(row: Row, answer_fields: Collection[str]) -> int:
    return len(found[1]) if (found := _list_of_answers(row, answer_fields)) else 1


def _list_of_answers(row: Row, answer_fields: Collection[str]) -> tuple[str, list[Any]] | None:
    """The name and the items of the list of objects in which the answer lies, if it does."""
    for name in (name for name in answer_fields if "." in name and name not in row.cells):
        value, rest = _followed(row.cells, name.split("."))
        if rest:
            return name.rsplit(".", len(rest))[0], value
    return None


def flattened(row: Row, wanted: Collection[str], answer_fields: Collection[str]) -> list[Row]:
    """With a cell for each wanted field. If the answer lies in a list of objects, each of those makes a row.

    A field in any other list of objects becomes the list of its values.
    """
    paths = {name: name.split(".") for name in wanted if "." in name and name not in row.cells}
    if not (answers := _list_of_answers(row, answer_fields)):
        return [replace(row, cells=row.cells | {name: _gathered(row.cells, keys) for name, keys in paths.items()})]
    holder, items = answers
    followed = {name: _followed(row.cells, keys) for name, keys in paths.items()}
    lists = {name.rsplit(".", len(rest))[0] for name, (_, rest) in followed.items() if rest}
    if len(lists) > 1:
        raise row.error(
            f"`columns` names fields in several lists, {' and '.join(sorted(lists))}, whose items cannot be paired."
        )
    cells = row.cells | {name: value for name, (value, rest) in followed.items() if not rest}
    rows = []
    for number, item in enumerate(items, start=1):
        # Questions about one text are not separate evidence.
        own = {"cluster": row.where.rpartition(", ")[2]} | cells
        own |= {"id": f"{row.text('id')}-{number}"} if row.has("id") else {}
        own |= {name: _gathered(item, rest) for name, (_, rest) in followed.items() if rest}
        own.pop(holder, None)
        rows.append(Row(f"{row.where}, item {number} of `{holder}`", own))
    return rows


class Gathered(list[Any]):
    """One field's values in each object of a list. Unlike a list that the file has, its length means nothing."""


def _gathered(value: Any, keys: list[str]) -> Any:
    value, rest = _followed(value, keys)
    if not rest:
        return value
    values = Gathered()
    for found in (_gathered(item, rest) for item in value):
        values += found if isinstance(found, Gathered) else [found]
    return values if any(found is not None for found in values) else None


def _followed(value: Any, keys: list[str]) -> tuple[Any, list[str]]:
    """What the keys lead to, or a list of objects on the way and the keys that are left."""
    for place, key in enumerate(keys):
        if isinstance(value, list) and key.isdecimal():
            value = value[int(key)] if int(key) < len(value) else None
        elif is_list_of_objects(value):
            return value, keys[place:]
        elif isinstance(value, dict):
            value = next((own for name, own in value.items() if column_name(name) == column_name(key)), None)
        else:
            return None, []
    return value, []


def described(row: Row) -> str:
    """Its fields, a line each, by the names that `columns` takes."""
    lines = [f"  {name}: {shown}" for name, shown in _fields(row.cells, "", _DEEPEST)]
    return "\n".join(lines[:_MOST_SHOWN] + ["  …"] * (len(lines) > _MOST_SHOWN))


def _fields(cells: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    for name, value in cells.items():
        if isinstance(value, list):
            yield (
                prefix + name,
                f"a list of {len(value)}" + f", such as {value[:1]!r:.50}" * (not is_list_of_objects(value)),
            )
        if (inner := value[0] if is_list_of_objects(value) else value) and isinstance(inner, dict) and depth:
            yield from _fields(inner, f"{prefix}{name}.", depth - 1)
        elif not isinstance(value, list):
            yield prefix + name, f"{value!r:.60}"
