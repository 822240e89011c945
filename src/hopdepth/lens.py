"""The logit lens, and a tuned lens to use in its place."""

from hopdepth.analyses.passes.lens import logit_lens
from hopdepth.analyses.passes.tuned import load_tuned_lens, train_tuned_lens

__all__ = ["load_tuned_lens", "logit_lens", "train_tuned_lens"]
