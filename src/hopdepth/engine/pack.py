"""Laying many runs of a model out as one unpadded sequence of rows.

A row is one token's state. A run owns the rows from its position `first` on; before that it borrows the rows
of another run that is identical so far, which causal attention allows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Pack:
    # For each run, in order of birth:
    rows: Indices  # [run, position] → row; meaningless past the run's length
    first: Indices
    length: Indices
    birth: Indices  # the first block that the run goes through
    # For each row, in order of birth:
    position: Indices
    origin: Indices  # the prompt row whose position it has, and whose state it starts from
    tokens: Indices  # of the prompts' rows, which come first

    @property
    def final_rows(self) -> Indices:
        return self.rows[np.arange(len(self.rows)), self.length - 1]

    def rows_alive(self, layer: int) -> int:
        return int((self.length - self.first)[self.birth <= layer].sum())


def pack_prompts(prompts: Sequence[Sequence[int]], *, share_prefixes: bool = True) -> Pack:
    length = np.fromiter(map(len, prompts), np.int64)
    places = np.arange(length.max())
    present = places < length[:, None]
    tokens = np.full(present.shape, -1)
    tokens[present] = np.fromiter(chain.from_iterable(prompts), np.int64)

    # In dictionary order, a prompt's longest shared prefix is the one it shares with the prompt before it.
    order = np.lexsort(tokens.T[::-1])
    first = np.zeros_like(length)
    if share_prefixes:
        shared = np.cumprod(tokens[order[1:]] == tokens[order[:-1]], axis=1).sum(axis=1)
        first[order[1:]] = np.minimum(shared, length[order[1:]] - 1)
    owned = (present & (places >= first[:, None]))[order]
    rows = np.empty_like(tokens)
    rows[order] = np.maximum.accumulate(np.where(owned, _numbered(owned), 0), axis=0)
    position = np.nonzero(owned)[1]
    origin = np.arange(len(position))
    return Pack(rows, first, length, np.zeros_like(length), position, origin, tokens[order][owned])


def add_runs(pack: Pack, prompt: Indices, birth: Indices, position: Indices, kin: Indices) -> Pack:
    """Add runs that are their `prompt`'s up to a block and a position. `birth` must be sorted.

    Runs with one number in `kin` share rows where their prompts do.
    """
    places, last = np.arange(pack.rows.shape[1]), pack.length[prompt, None] - 1
    changed = (places >= position[:, None]) & (places <= last)
    names = np.where(places < last, kin[:, None] * len(pack.position) + pack.rows[prompt], -_numbered(changed) - 1)
    _, firsts, which = np.unique(names[changed], return_index=True, return_inverse=True)
    owned, rows = np.zeros_like(changed), pack.rows[prompt]
    owned.flat[np.flatnonzero(changed)[firsts]] = True
    rows[changed] = len(pack.position) + _numbered(owned)[changed][firsts][which]
    return Pack(
        rows=np.concatenate([pack.rows, rows]),
        first=np.concatenate([pack.first, owned.argmax(1)]),
        length=np.concatenate([pack.length, pack.length[prompt]]),
        birth=np.concatenate([pack.birth, birth]),
        position=np.concatenate([pack.position, np.nonzero(owned)[1]]),
        origin=np.concatenate([pack.origin, pack.rows[prompt][owned]]),
        tokens=pack.tokens,
    )


def _numbered(mask: NDArray[np.bool_]) -> Indices:
    return np.cumsum(mask).reshape(mask.shape) - 1
