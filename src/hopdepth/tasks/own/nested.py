"""Fields within fields, such as `meta.depth`, and rows that hold several questions."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from hopdepth.tasks.own.rows import Row, column_name, is_list_of_objects

_DEEPEST, _MOST_SHOWN = 4, 40


def flattened(row: Row, wanted: Collection[str]) -> list[Row]:
    """With a cell for each wanted field. If they lie in a list of objects, each of those makes a row."""
    nested = [name for name in wanted if "." in name and name not in row.cells]
    found = {name: _followed(row.cells, name.split(".")) for name in nested}
    lists = {name.rsplit(".", len(rest))[0]: value for name, (value, rest) in found.items() if rest}
    if len(lists) > 1:
        raise row.error(
            f"`columns` names fields in several lists, {' and '.join(lists)}, whose items cannot be paired."
        )
    cells = row.cells | {name: value for name, (value, rest) in found.items() if not rest}
    if not lists:
        return [replace(row, cells=cells)]
    ((holder, items),), rows = lists.items(), []
    for number, item in enumerate(items, start=1):
        # Questions about one text are not separate evidence.
        own = {"cluster": row.where.rpartition(", ")[2]} | cells
        own |= {"id": f"{row.text('id')}-{number}"} if row.has("id") else {}
        own |= {name: _followed(item, rest)[0] for name, (_, rest) in found.items() if rest}
        own.pop(holder, None)
        rows.append(Row(f"{row.where}, item {number} of `{holder}`", own))
    return rows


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
