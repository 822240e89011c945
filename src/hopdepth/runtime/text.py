"""Decoding users' text files."""

import io
import logging
import re
from pathlib import Path

from charset_normalizer import from_bytes

from hopdepth.errors import HopdepthError
from hopdepth.runtime.files import PathLike

log = logging.getLogger(__name__)
LARGEST_FILE_MB = 200
_CURLY = re.compile("[\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_bytes(path: PathLike) -> bytes:
    try:
        if (size := Path(path).stat().st_size) > LARGEST_FILE_MB * 10**6:
            raise HopdepthError(f"{path} has {size / 10**6:,.0f} MB, and the limit is {LARGEST_FILE_MB}. Split it.")
        return Path(path).read_bytes()
    except OSError as error:
        raise HopdepthError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: PathLike) -> str:
    return decode(read_bytes(path), path)


def decode(raw: bytes, path: PathLike) -> str:
    """Text with bare newlines. An encoding other than UTF-8 is named aloud."""
    if (found := from_bytes(raw, cp_isolation=_ENCODINGS).best()) is None:
        raise HopdepthError(
            f"{path} is not text in UTF-8, UTF-16, UTF-32 or Windows-1252. Save it as UTF-8, such as CSV."
        )
    if found.encoding != "utf_8":
        log.warning("%s: read as %s.", path, found.encoding)
    return io.StringIO(str(found), newline=None).read()


def require_text(value: object) -> str:
    if not isinstance(value, str):
        raise HopdepthError(f"A prompt, answer or corpus must be text, not {value!r:.60}.")
    if half := _SURROGATE.search(value):
        raise HopdepthError(
            f"The text {value[max(0, half.start() - 30) : half.end()]!a} ends in half of a character (a lone "
            "surrogate), as when an emoji is cut in two. Remove it."
        )
    return value


def straighten(prompts: list[str]) -> list[str]:
    """Replace curly apostrophes, which tokenise differently, and say so."""
    if count := sum(bool(_CURLY.search(prompt)) for prompt in prompts):
        log.warning("Replaced the curly apostrophe with ' in %d prompt(s).", count)
    return [straight(prompt) for prompt in prompts]


def straight(text: str) -> str:
    return _CURLY.sub("'", text)
