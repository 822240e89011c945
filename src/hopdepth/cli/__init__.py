"""The `hopdepth` command."""

from hopdepth.cli.commands import main

__all__ = ["main"]
