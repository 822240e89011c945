"""What an engine is asked, and what it answers."""

from dataclasses import dataclass

from torch import Tensor

from hopdepth.engine.pack import Indices
from hopdepth.engine.tokens import Tokens


@dataclass(frozen=True)
class Cells:
    """Patches to run. Prompts 2n and 2n+1 are a pair, so a cell's target is `source ^ 1`."""

    prompts: list[Tokens]
    replaced: Indices  # for each pair, the one position at which it differs
    source: Indices
    layer: Indices
    position: Indices


@dataclass(frozen=True)
class LogitDiffs:
    top: Tensor  # each prompt's top token
    clean: Tensor  # for each prompt: the logit of its top token less that of its partner's
    patched: Tensor  # for each cell: the logit of the source's top token less that of the target's
