"""Decoding users' text files."""

import codecs
import logging
from pathlib import Path

from hopdepth.errors import HopdepthError
from hopdepth.files import PathLike

log = logging.getLogger(__name__)


def read_text(path: PathLike) -> str:
    """The text of a UTF-8 file, or of a UTF-16 one with a byte order mark. Lines end in a bare newline."""
    try:
        raw = Path(path).read_bytes()
    except OSError as error:
        raise HopdepthError(f"Cannot read {path}: {error.strerror}.") from error
    encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise HopdepthError(f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise HopdepthError(f"{path} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def straighten(prompts: list[str]) -> list[str]:
    """Replace curly apostrophes, which tokenise differently, and say so."""
    curly = "\N{RIGHT SINGLE QUOTATION MARK}"
    if count := sum(curly in prompt for prompt in prompts):
        log.warning("Replaced the curly apostrophe with ' in %d prompt(s).", count)
    return [prompt.replace(curly, "'") for prompt in prompts]
