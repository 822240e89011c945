"""How a story's text is put to a model."""

import re
import unicodedata
from dataclasses import asdict, dataclass
from typing import Any

_UNSPACED_SCRIPTS = ("CJK", "IDEOGRAPHIC", "FULLWIDTH", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
# A line break, a bracket, a quote or currency sign that opens, an `=` with no space before it, or a chat marker.
_LEADS_STRAIGHT_ON = re.compile(r"""(\s|[(\[{\u201c\u201e\u00ab]|(^|[\s(\[{=:,])["'`$£€]|\S=|\|>)\Z""")


@dataclass(frozen=True)
class Prompting:
    chat: bool = False  # as a user's message, in the model's chat template
    prefix: str = ""  # such as worked examples
    answer_space: bool | None = None  # whether a space comes before the answer; None goes by the prompt's end
    whole_answers: bool = False  # score every token, and not only those that tell the candidates apart

    @property
    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value != getattr(Prompting, name)}


def wants_space(prompt: str) -> bool:
    """Whether a writer would put a space before the next word."""
    unspaced = bool(prompt) and unicodedata.name(prompt[-1], "").startswith(_UNSPACED_SCRIPTS)
    return not (unspaced or _LEADS_STRAIGHT_ON.search(prompt[-2:]))
