"""Perplexity on running text."""

from hopdepth.analyses.passes.perplexity import text_perplexity

__all__ = ["text_perplexity"]
