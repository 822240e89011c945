from collections.abc import Sequence
from pathlib import Path

from job import log, running

import pandas as pd
from model_job import load, write

from hopdepth.analyses.chunks import batches, resumable
from hopdepth.analyses.passes.perplexity import Window, perplexity, split_windows, window_loss, windows
from hopdepth.engine.tokens import encode_texts
from hopdepth.runtime.files import read_json

with running() as job:
    model, corpus = load(job), read_json(job.input.corpus)
    window = job.settings["window"] or model.context
    if not (job.settings["window"] or model.limit):
        log.warning("%s states no context length, so the window is %d (perplexity.window).", model.name, window)
    stride = job.settings["stride"] or window // 2
    (tokens,) = encode_texts(model, [corpus["text"]])

    def losses(spans: Sequence[Window]) -> list[pd.DataFrame]:
        return [pd.DataFrame({"loss": [window_loss(model, tokens, span) for span in spans]})]

    def summed(spans: Sequence[Window], folder: Path) -> float:
        (table,) = resumable(folder, batches(spans, 8), losses, "windows")
        return table.loss.sum()

    label, length, limit, loss = corpus["label"], len(tokens), job.settings["stop_above"], 0.0
    spans, tenth = list(windows(model, length, window, stride)), length // 10
    if limit and tenth > spans[0][1]:
        first, spans = split_windows(spans, tenth)
        loss = summed(first, job.partial_folder / "first-tenth")
        if perplexity(model, loss, tenth) > limit:
            label, length, spans = f"{label}, first tenth", tenth, []
    if spans:
        loss += summed(spans, job.partial_folder)
    row = {"corpus": label, "text_tokens": length, "window": window, "stride": stride}
    write(job, [pd.DataFrame([{"text_perplexity": perplexity(model, loss, length), **row}])])
