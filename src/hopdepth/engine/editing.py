"""Edits and reads as operations on rows, which both passes apply. A row is one token's value in one run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hopdepth.engine.model import Model
from hopdepth.engine.pack import Indices
from hopdepth.engine.sites import (
    ASKED,
    ATTENTION,
    HEAD,
    MLP,
    OUTPUT,
    RESIDUAL,
    Add,
    Beside,
    Blind,
    Copy,
    CopyUpdate,
    Edit,
    Put,
    Read,
    Run,
    Site,
    Skip,
)

_BY_HEAD = (HEAD, *ASKED)
Key = tuple[int, str, int]  # layer, part, and which of the part's modules


@dataclass(frozen=True)
class Layout:
    """Where a pass keeps each token. A lane is a prompt's unedited run, or an edited one."""

    rows: Indices  # [lane, position]
    length: Indices
    birth: Indices  # until so many blocks have run, an edited lane is its prompt's
    of_prompt: dict[int, int]
    of_run: Sequence[int]

    def rows_at(self, number: int, run: Run, site: Site) -> Indices:
        lane = self.of_run[number]
        lane = lane if self.birth[lane] <= site.blocks_before else self.of_prompt[run.prompt]
        return self.rows[lane, site.places(self.length[lane])]


class _Kept:
    """The values of some rows, gathered as the pass comes by them."""

    def __init__(self, rows: Sequence[Indices], then: Callable[[Tensor], Tensor] | None = None) -> None:
        self.rows, self.order = np.unique(np.concatenate(rows), return_inverse=True)
        self.then = then
        self.forget()

    def forget(self) -> None:
        self.values, self.started = torch.full((len(self.rows), 1), torch.nan), False

    def __call__(self, local: Indices, value: Tensor) -> Tensor:
        if len(here := np.flatnonzero(local[self.rows] >= 0)):
            found = value[local[self.rows[here]]]
            found = self.then(found) if self.then else found
            if not self.started:
                self.values, self.started = found.new_empty(len(self.rows), found.shape[1]), True
            self.values[here] = found
        return value


@dataclass
class _Change:
    """Edits of one kind at one site, each in another run."""

    edits: list[Edit] = field(default_factory=list)
    into: list[Indices] = field(default_factory=list)
    out_of: list[Indices] = field(default_factory=list)
    inputs: list[Indices] = field(default_factory=list)  # for `CopyUpdate`, the rows that went into the block

    def apply(self, kept: _Kept | None, heads: int, module: tuple[int, int], local: Indices, value: Tensor) -> Tensor:
        into, counts, first = local[np.concatenate(self.into)], list(map(len, self.into)), self.edits[0]
        if not len(here := np.flatnonzero(into >= 0)):
            return value
        if kept:
            new = kept.values[kept.order[here]]
        else:
            given = [edit.value for edit in self.edits if isinstance(edit, Put | Add)]
            new = torch.cat([one.expand(count, -1) for one, count in zip(given, counts, strict=True)])[here]
            new = new.chunk(module[1], dim=1)[module[0]]
        new, index = new.to(value), [into[here]]
        if first.site.head is not None:
            index.append(np.repeat(np.array([edit.site.head for edit in self.edits]), counts)[here])
            new = new.unflatten(1, (heads, -1))[np.arange(len(here)), index[1]] if kept else new
            value = value.unflatten(1, (heads, -1))
        places = [torch.as_tensor(one, device=value.device) for one in index]
        return value.index_put(tuple(places), new, accumulate=isinstance(first, Add)).flatten(1)

    def add_update(
        self, inputs: _Kept, sources_inputs: _Kept, sources_outputs: _Kept, local: Indices, value: Tensor
    ) -> Tensor:
        """The rows become their block's input, plus what that block added to their sources'."""
        into = local[np.concatenate(self.into)]
        if not len(here := np.flatnonzero(into >= 0)):
            return value
        state, source_in, source_out = (
            kept.values[kept.order[here]].to(value) for kept in (inputs, sources_inputs, sources_outputs)
        )
        if len(here) == len(into):
            for kept in (inputs, sources_inputs, sources_outputs):
                kept.forget()
        return value.index_put((torch.as_tensor(into[here], device=value.device),), state + (source_out - source_in))


class _Detour:
    """Some rows go into a block with an earlier layer's state, and get the difference back when they come out."""

    def __init__(self, into: Sequence[Indices], out_of: Sequence[Indices], earlier: _Kept, last: bool) -> None:
        self.into, firsts = np.unique(np.concatenate(into), return_index=True)
        self.out_of = np.searchsorted(earlier.rows, np.concatenate(out_of)[firsts])
        self.earlier, self.last = earlier, last
        self.held: list[tuple[Indices, Tensor]] = []

    def enter(self, local: Indices, value: Tensor) -> Tensor:
        if not len(here := np.flatnonzero(local[self.into] >= 0)):
            return value
        rows, earlier = local[self.into[here]], self.earlier.values[self.out_of[here]].to(value)
        self.held = [(self.into[here], value[rows] - earlier)]
        if self.last:
            self.earlier.forget()
        return value.index_put((torch.as_tensor(rows, device=value.device),), earlier)

    def leave(self, local: Indices, value: Tensor) -> Tensor:
        if not self.held:
            return value
        into, difference = self.held.pop()
        here = np.flatnonzero(local[into] >= 0)
        return value.index_add(0, torch.as_tensor(local[into[here]], device=value.device), difference[here].to(value))


class Editor:
    def __init__(self, model: Model, layout: Layout, runs: Sequence[Run], reads: Sequence[Read]) -> None:
        self.model, self.row_count, self.top = model, int(layout.rows.max()) + 1, max(one.layer for one in reads)
        self.steps: dict[Key, list[Callable[[Indices, Tensor], Tensor]]] = defaultdict(list)
        self.kept_at_top: list[Indices] = []
        late: list[tuple[Key, _Kept]] = []  # what is kept once a site's edits are done
        for (layer, part, _, kind, _), change in sorted(_changes(layout, runs).items(), key=lambda item: item[0][2]):
            if kind is CopyUpdate:
                inputs, sources_inputs, sources_outputs = map(_Kept, (change.inputs, change.out_of, change.out_of))
                late += [((layer - 1, RESIDUAL, 0), kept) for kept in (inputs, sources_inputs)]
                self._keep((layer, OUTPUT, 0), sources_outputs, 0)
                self.steps[layer, OUTPUT, 0].append(partial(change.add_update, inputs, sources_inputs, sources_outputs))
                continue
            heads = model.heads(layer, part) if part in _BY_HEAD else 1
            for key in (keys := self._keys(layer, part)):
                kept = _Kept(change.out_of) if change.out_of else None
                if kept and kind is Skip:
                    late.append(((layer - 1, RESIDUAL, 0), kept))
                elif kept:
                    self._keep(key, kept, 0)
                self.steps[key].append(partial(change.apply, kept, heads, (key[2], len(keys))))
        self.reads: list[list[_Kept]] = []
        for read in reads:
            rows = [layout.rows_at(number, run, read) for number, run in enumerate(runs)]
            then = partial(_of_head, read, model.heads(read.layer, read.part)) if read.part in _BY_HEAD else read.then
            found = [(key, _Kept(rows, then)) for key in self._keys(read.layer, read.part)]
            self.reads.append([kept for _, kept in found])
            late += found
        for key, kept in late:
            self._keep(key, kept, len(self.steps[key]))
        self._add_detours(layout, runs)
        self.blinds: dict[int, list[tuple[Indices, Sequence[int]]]] = defaultdict(list)
        for number, run in enumerate(runs):
            for edit in (edit for edit in run.edits if isinstance(edit, Blind)):
                self.blinds[edit.site.layer].append((layout.rows_at(number, run, edit.site), edit.keys))

    def _add_detours(self, layout: Layout, runs: Sequence[Run]) -> None:
        into: dict[int, dict[int, list[Indices]]] = defaultdict(lambda: defaultdict(list))
        out_of: dict[int, dict[int, list[Indices]]] = defaultdict(lambda: defaultdict(list))
        for number, run in enumerate(runs):
            for edit in (edit for edit in run.edits if isinstance(edit, Beside)):
                earlier = Site(edit.reads, RESIDUAL, edit.site.positions)
                into[edit.reads][edit.site.layer].append(layout.rows_at(number, run, edit.site))
                out_of[edit.reads][edit.site.layer].append(layout.rows_at(number, run, earlier))
        kept = {reads: _Kept([rows for own in blocks.values() for rows in own]) for reads, blocks in out_of.items()}
        for reads, one in kept.items():
            self.steps[reads, RESIDUAL, 0].append(one)
        for reads, blocks in into.items():
            for layer, rows in blocks.items():
                detour = _Detour(rows, out_of[reads][layer], kept[reads], last=layer == max(blocks))
                self.steps[layer - 1, RESIDUAL, 0].append(detour.enter)
                self.steps[layer, OUTPUT, 0].insert(0, detour.leave)

    def _keys(self, layer: int, part: str) -> list[Key]:
        count = len(self.model.taps(layer, part)) if part in (ATTENTION, MLP, HEAD) else 1
        return [(layer, part, module) for module in range(count)]

    def _keep(self, key: Key, kept: _Kept, place: int) -> None:
        self.steps[key].insert(place, kept)
        self.kept_at_top += [kept.rows] * (key[0] == self.top)

    def wants(self, layer: int, part: str) -> bool:
        return (layer, part, 0) in self.steps

    def at(self, key: Key, rows: Indices, value: Tensor) -> Tensor:
        """A pass hands in these rows' value at a site, and goes on with what it gets back."""
        if key not in self.steps:
            return value
        local, flat = np.full(self.row_count, -1), value.reshape(len(rows), -1)
        local[rows] = np.arange(len(rows))
        for step in self.steps[key]:
            flat = step(local, flat)
        return flat.reshape(value.shape)

    def asked(self, layer: int, rows: Indices, *parts: Tensor) -> list[Tensor]:
        """The same for queries, keys and values, each [prompt, head, token, width]."""
        return [
            self.at((layer, part, 0), rows, one.transpose(1, 2)).transpose(1, 2)
            for part, one in zip(ASKED, parts, strict=True)
        ]

    def blinded(self, layer: int, rows: Indices, mask: Tensor) -> Tensor:
        """The mask [prompt, 1, token, token] that is added to attention's scores, or is true where they are hidden."""
        hidden = np.zeros((len(rows), mask.shape[-1]), bool)
        for queries, keys in self.blinds[layer]:
            if (own := np.isin(rows, queries)).any():
                hidden[np.ix_(own, np.array(keys))] = True
        lacking = torch.as_tensor(hidden, device=mask.device).view(-1, 1, *mask.shape[-2:])
        if mask.dtype == torch.bool:
            return mask | lacking
        # Less than the model's own masks take away, or a token that has nothing left would see through those.
        return torch.where(lacking, mask.clamp(max=torch.finfo(mask.dtype).min / 4), mask)

    @contextmanager
    def within(self, layer: int, rows: Indices) -> Iterator[None]:
        """While the block that makes `layer` runs on these rows."""
        with ExitStack() as hooks:
            for part in (part for part in (ATTENTION, MLP, HEAD) if self.wants(layer, part)):
                for module, tap in enumerate(self.model.taps(layer, part)):
                    hooks.enter_context(tap.hooked(partial(self.at, (layer, part, module), rows)))
            yield

    def results(self) -> list[Tensor]:
        device = self.model.device
        return [torch.cat([kept.values[kept.order].to(device) for kept in read], dim=1) for read in self.reads]


def _of_head(read: Read, heads: int, value: Tensor) -> Tensor:
    value = value if read.head is None else value.chunk(heads, dim=1)[read.head]
    return read.then(value) if read.then else value


def _changes(layout: Layout, runs: Sequence[Run]) -> dict[tuple[int, str, int, type, bool], _Change]:
    """By layer, part, turn among a run's edits there, kind, and whether they are of all heads."""
    changes: dict[tuple[int, str, int, type, bool], _Change] = defaultdict(_Change)
    for number, run in enumerate(runs):
        turns: Counter[tuple[int, str]] = Counter()
        for edit in (edit for edit in run.edits if not isinstance(edit, Beside | Blind)):
            site = edit.site
            change = changes[site.layer, site.part, turns[site.layer, site.part], type(edit), site.head is None]
            turns[site.layer, site.part] += 1
            change.edits.append(edit)
            change.into.append(layout.rows_at(number, run, site))
            if isinstance(edit, Copy):
                lane = layout.of_prompt[edit.source]
                change.out_of.append(layout.rows[lane, edit.taken(layout.length[lane])])
            elif isinstance(edit, CopyUpdate):
                lane = layout.of_prompt[edit.source]
                change.out_of.append(layout.rows[lane, site.places(layout.length[lane])])
                change.inputs.append(layout.rows_at(number, run, Site(site.layer - 1, RESIDUAL, site.positions)))
            elif isinstance(edit, Skip):
                change.out_of.append(layout.rows_at(number, run, Site(site.layer - 1, RESIDUAL, site.positions)))
    return changes
