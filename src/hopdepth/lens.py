"""The logit lens."""

from hopdepth.analyses.passes.lens import logit_lens

__all__ = ["logit_lens"]
