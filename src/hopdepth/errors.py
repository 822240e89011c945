"""The error raised for anything that the user can put right."""

import difflib
from collections.abc import Iterable
from numbers import Integral
from typing import TypeVar

Item = TypeVar("Item")


class HopdepthError(ValueError):
    """Bad input, or a model that cannot be analysed. The message names the cause."""


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise HopdepthError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def listed(name: str, values: Iterable[Item]) -> list[Item]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise HopdepthError(f"{name} must be a list, not {values!r:.60}.")
    return list(values)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or all of them."""
    options = list(choices)
    if near := difflib.get_close_matches(word.lower(), options, n=1) or options[:1] * (len(options) == 1):
        return f"Did you mean '{near[0]}'?"
    return f"Choose from: {', '.join(options)}."
