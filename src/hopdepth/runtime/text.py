"""Decoding users' text files."""

import codecs
import logging
import re
from pathlib import Path

from hopdepth.errors import HopdepthError
from hopdepth.runtime.files import PathLike

log = logging.getLogger(__name__)
LARGEST_FILE_MB = 200
_CURLY = re.compile("[\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\xbf]{2}")
_NOT_TEXT = {b"PK\x03\x04": "a workbook or zip archive", b"\xd0\xcf\x11\xe0": "a workbook", b"\x1f\x8b": "compressed"}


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
    if kind := next((kind for start, kind in _NOT_TEXT.items() if raw.startswith(start)), None):
        raise HopdepthError(f"{path} is {kind}, not text. Save it as UTF-8 text, such as CSV.")
    encoding = _encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise HopdepthError(f"{path}, line {line}: the encoding is mixed or unknown. Save it as UTF-8.") from error
    if "\0" in text:
        raise HopdepthError(f"{path} holds NUL bytes, so it is not text. Save it as UTF-8.")
    if encoding != "utf-8":
        log.warning("%s: read as %s.", path, encoding)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for encoding, high_bytes in (("utf-16-le", raw[1:200:2]), ("utf-16-be", raw[:200:2])):
        if high_bytes.count(0) > len(high_bytes) / 2:
            return encoding
    try:
        raw.decode()
    except UnicodeDecodeError:
        # Reading the UTF-8 parts of a mixed file as Windows-1252 would garble them without a word.
        return "utf-8" if _UTF8_SEQUENCE.search(raw) else "windows-1252"
    return "utf-8"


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
