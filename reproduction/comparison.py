"""Our Table 2 beside the paper's."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

_KEYS = ["model", "regime", "max_hops"]
_COLLAPSED = 1000
# How far ours may be from the paper's. The stories are another sample, and a finetune another draw.
_PRETRAINED_RANGES = {"answer": 0.25, "text": 0.02}
_FINETUNED_RANGES = {"answer": 0.40, "text": 0.10}


def beside_paper(ours: pd.DataFrame, paper: list[dict[str, Any]]) -> pd.DataFrame:
    """A row for each of the paper's, whose `note` names any cell that is missing or outside its range."""
    theirs = pd.DataFrame(paper).reindex(columns=[*_KEYS, "answer", "text", "explanation"])
    theirs = theirs.rename(columns={name: f"paper_{name}_perplexity" for name in ("answer", "text")})
    whole_numbers = dict.fromkeys(["max_hops", "stories", "text_tokens", "window", "stride"], "Int64")
    table = theirs.astype({"max_hops": "Int64"}).merge(ours.astype(whole_numbers), on=_KEYS, how="left", validate="1:1")
    table["note"] = [" ".join(_notes(row)) for row in table.to_dict("records")]
    table["paper_text_perplexity"] = table.paper_text_perplexity.replace("collapsed", f">{_COLLAPSED}")
    first = [*_KEYS, "answer_perplexity", "paper_answer_perplexity", "text_perplexity", "paper_text_perplexity", "note"]
    return table[[*first, *(name for name in ours if name not in first)]]


def _notes(row: dict[str, Any]) -> Iterator[str]:
    if pd.isna(row["answer_perplexity"]):
        yield "Not run."
        return
    misses = []
    for name, allowed in (_PRETRAINED_RANGES if row["regime"] == "pretrained" else _FINETUNED_RANGES).items():
        ours, theirs, cell = row[f"{name}_perplexity"], row[f"paper_{name}_perplexity"], f"{name.title()} perplexity"
        if pd.isna(ours):
            yield f"{cell} was not run."
        elif theirs == "collapsed":
            if ours <= _COLLAPSED:
                misses.append(f"{cell} is not above {_COLLAPSED}, as the paper's is.")
        elif abs(gap := ours / theirs - 1) > allowed:
            misses.append(f"{cell} differs from the paper's by {gap:+.1%}, which is outside ±{allowed:.0%}.")
    yield from misses
    if misses:
        yield "The cause has not been looked for." if pd.isna(row["explanation"]) else row["explanation"]
    if str(row["corpus"]).endswith("first tenth"):
        yield "Text perplexity is on the first tenth of the corpus."
