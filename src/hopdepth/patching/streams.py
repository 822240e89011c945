"""What each head and MLP writes in a pair's two runs, and what a receiver makes of a changed residual stream."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hopdepth.engine.model import Model
from hopdepth.engine.parts import noise_like
from hopdepth.engine.run import run, takes_fast_pass
from hopdepth.engine.sites import ASKED, ATTENTION, EVERY, HEAD, MLP, RESIDUAL, Add, Edit, Put, Read, Run, Site
from hopdepth.engine.writers import writers
from hopdepth.errors import HopdepthError
from hopdepth.patching.contrasts import Contrasts
from hopdepth.patching.edge_checks import is_due
from hopdepth.patching.pairs import EncodedPair


class Unit(NamedTuple):
    """The embedding, a head, an MLP or the logits; or with the part `q`, `k` or `v`, an input of a head."""

    layer: int
    part: str
    head: int | None = None

    def __str__(self) -> str:
        if self.part == RESIDUAL:
            return "logits" if self.layer else "embedding"
        return ".".join(str(one) for one in (self.layer, self.head, self.part) if one not in (None, HEAD))


class Streams:
    """Its tensors cover the target's tokens from the first that differs, since nothing changes before it."""

    def __init__(self, model: Model, pair: EncodedPair, probes: Sequence[Add] = ()) -> None:
        """With `probes`, the target runs with those edits and with gradients."""
        self.model, self.pair, self.writers = model, pair, writers(model)
        self.places = list(range(pair.alignment.first, len(pair.prompts[1])))
        layers = range(1, model.layers + 1)
        reads = [Read(layer, RESIDUAL, EVERY) for layer in (0, *layers)]
        reads += [Read(layer, part, EVERY) for layer in layers for part in (HEAD, ATTENTION, MLP)]
        found = run(model, pair.prompts, reads, [Run(0), Run(1, probes)], grad=bool(probes))
        count, partner = len(pair.prompts[0]), pair.alignment.partner[1][self.places]
        own = np.add(self.places, count)
        # A token that the source lacks stands for itself, and so brings no change.
        rows = torch.as_tensor(np.concatenate([np.where(partner < 0, own, partner), own]), device=model.device)
        both = {(read.layer, read.part): one.detach()[rows] for read, one in zip(reads, found, strict=True)}
        self.target = {key: one[len(own) :] for key, one in both.items()}
        last = found[model.layers]
        self.contrasts = Contrasts(model, [pair], last.detach()[[count - 1, -1]]).require_flip()
        with torch.set_grad_enabled(bool(probes)):
            self.last = last[-1:]

        self._split_by_sender(both)
        if self._layer_out_of_balance(both):  # perhaps only since a hook was added
            model.writers.clear()
            self.writers = writers(model)
            self._split_by_sender(both)
        if layer := self._layer_out_of_balance(both):
            raise HopdepthError(
                f"{model.name} has no edges for these prompts: in layer {layer}, what its heads and MLP write does not "
                "add up to the change in the residual stream, as when a hook acts on some tokens alone."
            )
        if not takes_fast_pass(model, pair.prompts) and is_due(model, "side channels"):
            self._require_no_side_channel()
            model.passed.add("side channels")
        self._starts = {one.layer: number for number, one in reversed(list(enumerate(self.senders)))}

    def _split_by_sender(self, both: dict[tuple[int, str], Tensor]) -> None:
        """`both` has each site's values in the source, and then in the target."""
        self.senders = [Unit(0, RESIDUAL)]
        written = [both[0, RESIDUAL][None]]
        for layer, writer in self.writers.items():
            self.senders += [*(Unit(layer, HEAD, head) for head in range(writer.heads)), Unit(layer, MLP)]
            written += [writer.of_heads(both[layer, HEAD]), writer.of_mlp(both[layer, MLP])[None]]
        source, self.written = torch.cat([one.to(self.model.device) for one in written]).chunk(2, dim=1)
        self.changes = source - self.written  # [sender, token, width]

    def _layer_out_of_balance(self, both: dict[tuple[int, str], Tensor]) -> int | None:
        """The first whose senders' changes do not add up to that of its block's update, at some token."""
        rounding = 1e-4 if self.changes.dtype == torch.float32 else 5e-2
        for layer in self.writers:
            before, after = (both[own, RESIDUAL].float() for own in (layer - 1, layer))
            source, target = (after - before).chunk(2)
            sent = self.changes[[sender.layer == layer for sender in self.senders]].float().sum(0)
            size = torch.maximum(before.norm(dim=1), after.norm(dim=1)).view(2, -1).amax(0)
            if ((sent - source + target).norm(dim=1) > 0.01 * sent.norm(dim=1) + rounding * size).any():
                return layer
        return None

    def _require_no_side_channel(self) -> None:
        """A block that reads a shifted stream must change nothing, if its queries, keys, values and MLP are held."""
        model = self.model
        held = [Read(layer, part, self.places) for layer in self.writers for part in (*ASKED, MLP)]
        *values, intact = self.read([*held, Read(model.layers)], [[]])
        runs = []
        for layer in self.writers:
            shift = noise_like(self.target[layer - 1, RESIDUAL])
            edits: list[Edit] = [
                Add(Site(layer - 1, RESIDUAL, self.places), shift),
                Put(Site(layer, RESIDUAL, self.places), self.target[layer, RESIDUAL]),
            ]
            runs.append(
                edits + [Put(site, own[0]) for site, own in zip(held, values, strict=True) if site.layer == layer]
            )
        for layer, state in zip(self.writers, self.read([Read(model.layers)], runs)[0], strict=True):
            if not model.agree(state, intact[0]):
                raise HopdepthError(
                    f"{model.name} has no edges: layer {layer} hands later layers more than the residual stream, as "
                    "when they share its keys and values."
                )

    @property
    def logits(self) -> Unit:
        return Unit(self.model.layers + 1, RESIDUAL)

    def receivers(self, layer: int) -> list[Unit]:
        inputs = (Unit(layer, part, head) for part in ASKED for head in range(self.model.heads(layer, part)))
        return [*inputs, Unit(layer, MLP)]

    def reach(self, receiver: Unit) -> int:
        """How many of the senders come before it."""
        if receiver == self.logits:
            return len(self.senders)
        writer = self.writers[receiver.layer]
        return self._starts[receiver.layer] + writer.heads * (receiver.part == MLP and not writer.parallel)

    def read(self, reads: Sequence[Read], edits: Sequence[Sequence[Edit]]) -> list[Tensor]:
        """Each [run, token, width], of the target with each list of edits."""
        found = run(self.model, self.pair.prompts, reads, [Run(1, own) for own in edits])
        return [one.unflatten(0, (len(edits), -1)) for one in found]

    def asked(self, layer: int, shifts: Tensor) -> dict[str, Tensor]:
        """Queries, keys and values [shift, token, head, width], if each shift were added to what the heads read."""
        edits = [[Add(Site(layer - 1, positions=self.places), shift)] for shift in shifts]
        found = self.read([Read(layer, part, self.places) for part in ASKED], edits)
        return {
            part: one.unflatten(2, (self.model.heads(layer, part), -1)) for part, one in zip(ASKED, found, strict=True)
        }

    def mlp(self, layer: int, shifts: Tensor) -> Tensor:
        """Its output, if each shift were added to what it reads. Attention is held, and so reads none of it."""
        held = Put(Site(layer, ATTENTION, self.places), self.target[layer, ATTENTION])
        edits: list[list[Edit]] = [[Add(Site(layer - 1, positions=self.places), shift), held] for shift in shifts]
        return self.read([Read(layer, MLP, self.places)], edits)[0]

    def after(self, edits: Sequence[Sequence[Edit]]) -> Tensor:
        """The logit difference with each list of edits."""
        return self.contrasts.differences(self.read([Read(self.model.layers)], edits)[0][:, 0])

    def recovery(self, edits: Sequence[Sequence[Edit]]) -> np.ndarray:
        return self.contrasts.recovery(self.after(edits) if edits else [])

    def change_if(self, unit: Unit, token: int, output: Tensor) -> Tensor:
        """In what a head or an MLP writes, if it gives this at that token."""
        writer, before = self.writers[unit.layer], self.written[self.senders.index(unit), token]
        if unit.head is None:
            return writer.of_mlp(output[None])[0].to(before) - before
        heads = self.target[unit.layer, HEAD][token].unflatten(0, (writer.heads, -1)).clone()
        heads[unit.head] = output
        return writer.of_heads(heads.flatten()[None])[unit.head, 0].to(before) - before

    def at_the_logits(self, shifts: Tensor) -> Tensor:
        return self.contrasts.differences(self.last.detach() + shifts[:, -1])
