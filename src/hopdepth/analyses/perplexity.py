"""Perplexity on a corpus."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hopdepth.analyses.analysis import Analysis
from hopdepth.analyses.chunks import batches, resumable
from hopdepth.runtime.sizes import Group, Size
from hopdepth.settings.keys import Config

# By default. Some attention kernels hold a score for every two tokens: tens of GB at a long model's context.
_LONGEST_WINDOW = 2048


def run(
    model: Any,
    corpus: dict[str, str],
    folder: Path,
    *,
    window: int | None,
    stride: int | None,
    stop_above: float | None,
) -> list[pd.DataFrame]:
    from hopdepth.analyses.passes.perplexity import Window, perplexity, split_windows, window_loss, windows
    from hopdepth.prompts.tokens import encode_texts

    def losses(spans: Sequence[Window]) -> list[pd.DataFrame]:
        return [pd.DataFrame({"loss": [window_loss(model, tokens, span) for span in spans]})]

    def summed(spans: Sequence[Window], kept: Path) -> float:
        return resumable(kept, batches(spans, 8), losses, "windows")[0].loss.sum()

    window = window or min(model.context, _LONGEST_WINDOW)
    stride, (tokens,) = stride or window // 2, encode_texts(model, [corpus["text"]])
    label, length, loss = corpus["label"], len(tokens), 0.0
    spans, tenth = list(windows(model, length, window, stride)), length // 10
    if stop_above and tenth > spans[0][1]:
        first, spans = split_windows(spans, tenth)
        loss = summed(first, folder / "first-tenth")
        if perplexity(model, loss, tenth) > stop_above:
            label, length, spans = f"{label}, first tenth", tenth, []
    if spans:
        loss += summed(spans, folder)
    row = {"corpus": label, "text_tokens": length, "window": window, "stride": stride}
    return [pd.DataFrame([{"text_perplexity": perplexity(model, loss, length), **row}])]


def flops(size: Size, groups: Sequence[Group], config: Config) -> float:
    window, stride = config.perplexity.window or _LONGEST_WINDOW, config.perplexity.stride
    passes = window / stride if stride else 2
    return sum(group.tokens for group in groups) * (1.2 * passes * size.token_flops + size.head_flops)


ANALYSIS = Analysis(
    "perplexity",
    "corpus",
    ("perplexity",),
    run,
    flops,
    ("perplexity.window", "perplexity.stride", "perplexity.stop_above"),
)
