from collections.abc import Sequence

from job import running

import numpy as np
import pandas as pd
from model_job import load, write

from hopdepth.files import read_json
from hopdepth.perplexity import Window, window_loss, windows
from hopdepth.study.resume import batches, resumable
from hopdepth.tokens import encode_texts

with running() as job:
    model, corpus = load(job), read_json(job.input.corpus)
    window = job.settings["window"] or model.context
    stride = job.settings["stride"] or window // 2
    (tokens,) = encode_texts(model, [corpus["text"]])

    def losses(spans: Sequence[Window]) -> list[pd.DataFrame]:
        return [pd.DataFrame({"loss": [window_loss(model, tokens, span) for span in spans]})]

    chunks = batches(list(windows(model, len(tokens), window, stride)), 8)
    (summed,) = resumable(job.partial_folder, chunks, losses, "windows")
    row = {"corpus": corpus["label"], "text_tokens": len(tokens), "window": window, "stride": stride}
    write(job, [pd.DataFrame([{"text_perplexity": np.exp(summed.loss.sum() / (len(tokens) - 1)), **row}])])
