"""The error raised for anything that the user can put right."""

import difflib
from collections.abc import Iterable


class HopdepthError(ValueError):
    """Bad input, or a model that cannot be analysed. The message names the cause."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or all of them."""
    options = list(choices)
    if near := difflib.get_close_matches(word.lower(), options, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Choose from: {', '.join(options)}."
