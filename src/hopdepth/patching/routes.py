"""The few edges, each at one token, that carry a pair's change from where it is made to the logits."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hopdepth.engine.model import Model
from hopdepth.engine.sites import ASKED, HEAD, MLP, QUERY, Edit, Put, Read, Site
from hopdepth.patching.graphs import longest_chain, strengths
from hopdepth.patching.pairs import EncodedPair
from hopdepth.patching.streams import Streams, Unit

_MOST_UNITS, _MOST_NODES, _MOST_EDGES = 20, 32, 60
_THRESHOLDS = (0.5, 0.25, 0.12, 0.06, 0.03, 0.015)  # of recovery
_ENOUGH = 0.8
COLUMNS = {
    **{"sender": str, "sender_layer": int, "sender_position": int, "receiver": str, "unit": str, "layer": int},
    **{"position": int, "recovery": float, "in_chain": bool},
}


class Node(NamedTuple):
    unit: Unit
    token: int  # counted from the first that differs


class Edge(NamedTuple):
    """The sender's change at its token, as read by one input of a unit, and felt at that unit's own token alone."""

    sender: Node
    node: Node
    part: str


Feeds = list[tuple[Edge, Tensor]]  # edges into one node, each with the change that it brings


def route_of(model: Model, pair: EncodedPair) -> tuple[pd.DataFrame, float, int]:
    """The edges, their recovery when patched together, and the blocks in their longest chain."""
    streams, back = Streams(model, pair), Streams(model, pair.reversed())
    edges = _edges_among(streams, _nodes(streams, back))
    mirrored = [Edge(_in_source(streams, one.sender), _in_source(streams, one.node), one.part) for one in edges]
    # Where it takes several edges to bring the change, none does so alone. But each alone can undo it.
    recovery = _larger(_alone(streams, edges), _alone(back, mirrored))
    start = {edge.sender for edge in edges if not edge.sender.unit.layer}
    end = Node(streams.logits, len(streams.places) - 1)
    # With and without the edges that work against the change. A block that overwrites a value needs some.
    both = [strengths([edge[:2] for edge in edges], own, start, end) for own in (recovery, np.abs(recovery))]
    found = {tuple(np.flatnonzero(strength >= least)) for strength in both for least in _THRESHOLDS} - {()}
    sets = list(map(np.array, sorted(found, key=lambda own: (len(own), own))))
    sets = [own for own in sets if len(own) <= _MOST_EDGES] or sets[:1]
    if not sets:
        return pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS), 0.0, 0
    together = _together(streams, [[edges[number] for number in own] for own in sets])
    best = int(np.minimum(together, _ENOUGH).argmax())  # the fewest that are enough
    kept = [edges[number] for number in sets[best]]
    added = [edge.sender.unit.layer < edge.node.unit.layer <= model.layers for edge in kept]
    chain = longest_chain([edge[:2] for edge in kept], added, np.abs(recovery[sets[best]]))
    rows = [
        (
            *(str(edge.sender.unit), edge.sender.unit.layer, streams.places[edge.sender.token]),
            *(
                str(_receiver(streams, edge)),
                str(edge.node.unit),
                edge.node.unit.layer,
                streams.places[edge.node.token],
            ),
            *(recovery[sets[best][number]], number in chain),
        )
        for number, edge in enumerate(kept)
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS)), float(together[best]), sum(added[number] for number in chain)


def _larger(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.where(np.abs(one) >= np.abs(other), one, other)


def _in_source(streams: Streams, node: Node) -> Node:
    return Node(node.unit, int(streams.pair.alignment.partner[1][streams.places[node.token]]) - streams.places[0])


def _nodes(streams: Streams, back: Streams) -> list[Node]:
    """Heads and MLPs that bring or undo some of the change, and then the tokens at which they do."""
    tokens = np.flatnonzero(streams.pair.alignment.partner[1][streams.places] >= 0).tolist()

    def effects(own: Streams, groups: list[list[Node]]) -> np.ndarray:
        places = ((group[0].unit, [own.places[node.token] for node in group]) for group in groups)
        return own.recovery([[own.pair.copy(Site(unit.layer, unit.part, some, unit.head))] for unit, some in places])

    def strongest(groups: list[list[Node]], most: int) -> list[Node]:
        mirrored = [[_in_source(streams, node) for node in group] for group in groups]
        recovery = np.abs(_larger(effects(streams, groups), effects(back, mirrored)))
        return [node for n in np.argsort(-recovery)[:most] if recovery[n] >= _THRESHOLDS[-1] for node in groups[n]]

    of_units = strongest([[Node(unit, token) for token in tokens] for unit in streams.senders[1:]], _MOST_UNITS)
    changed = streams.changes[0].any(dim=1).nonzero()[:, 0].tolist()
    return [Node(streams.senders[0], token) for token in changed] + strongest([[one] for one in of_units], _MOST_NODES)


def _edges_among(streams: Streams, nodes: list[Node]) -> list[Edge]:
    """In an order in which a node's inputs come before its outputs."""
    edges, number = [], {unit: place for place, unit in enumerate(streams.senders)}
    receiving = sorted((node for node in nodes if node.unit.layer), key=lambda node: number[node.unit])
    for node in [*receiving, Node(streams.logits, len(streams.places) - 1)]:
        for sender in (one for one in nodes if number[one.unit] < streams.reach(node.unit) and one.token <= node.token):
            parts = ASKED if node.unit.part == HEAD else [node.unit.part]
            edges += [Edge(sender, node, part) for part in parts if part in ASKED[1:] or sender.token == node.token]
    return edges


def _receiver(streams: Streams, edge: Edge) -> Unit:
    layer, _, head = unit = edge.node.unit
    if head is None:
        return unit
    return Unit(layer, edge.part, head * streams.model.heads(layer, edge.part) // streams.model.heads(layer, QUERY))


def _change(streams: Streams, node: Node) -> Tensor:
    return streams.changes[streams.senders.index(node.unit), node.token]


def _shift(streams: Streams, feeds: Feeds) -> Tensor:
    shift = torch.zeros_like(streams.changes[0])
    for edge, change in feeds:
        shift[edge.sender.token] += change
    return shift


def _outputs(streams: Streams, cases: Sequence[Feeds]) -> list[Tensor]:
    """What each case's node gives at its token. They are all heads of one layer, or all its MLP."""
    nodes, (layer, part, _) = [feeds[0][0].node for feeds in cases], cases[0][0][0].node.unit
    if part == MLP:
        found = streams.mlp(layer, torch.stack([_shift(streams, feeds) for feeds in cases]))
        return [own[node.token] for own, node in zip(found, nodes, strict=True)]
    inputs = [
        (number, own)
        for number, feeds in enumerate(cases)
        for one in ASKED
        if (own := [feed for feed in feeds if feed[0].part == one])
    ]
    asked, edits = streams.asked(layer, torch.stack([_shift(streams, own) for _, own in inputs])), defaultdict(list)
    for row, (number, own) in enumerate(inputs):
        _, part, head = _receiver(streams, own[0][0])
        edits[number].append(Put(Site(layer, part, streams.places, head), asked[part][row, :, head]))
    (found,) = streams.read([Read(layer, HEAD, streams.places)], list(edits.values()))
    found = found.unflatten(2, (streams.writers[layer].heads, -1))
    return [own[node.token, node.unit.head] for own, node in zip(found, nodes, strict=True)]


def _in_stages(edges: Sequence[Edge]) -> list[list[Edge]]:
    stages = defaultdict(list)
    for edge in edges:
        stages[edge.node.unit.layer, edge.node.unit.part == MLP].append(edge)
    return [stages[key] for key in sorted(stages)]


def _alone(streams: Streams, edges: list[Edge]) -> np.ndarray:
    """Each edge's recovery."""
    edits: dict[Edge, list[Edit]] = {}
    found: dict[Edge, float] = {}
    for stage in _in_stages(edges):
        cases = [[(edge, _change(streams, edge.sender))] for edge in stage]
        if stage[0].node.unit == streams.logits:
            found |= zip(stage, _at_the_logits(streams, cases), strict=True)
            continue
        for edge, value in zip(stage, _outputs(streams, cases), strict=True):
            (layer, part, head), token = edge.node
            edits[edge] = [Put(Site(layer, part, [streams.places[token]], head), value)]
    found |= zip(edits, streams.recovery(list(edits.values())), strict=True)
    return np.array([found[edge] for edge in edges])


def _at_the_logits(streams: Streams, cases: Sequence[Feeds]) -> np.ndarray:
    return streams.contrasts.recovery(streams.at_the_logits(torch.stack([_shift(streams, own) for own in cases])))


def _together(streams: Streams, sets: list[list[Edge]]) -> np.ndarray:
    """Each set's recovery, when the change enters at the embedding and can travel by its edges alone."""
    live = [{edge.sender: _change(streams, edge.sender) for edge in own if not edge.sender.unit.layer} for own in sets]

    def cases(stage: list[Edge]) -> dict[tuple[int, Node], Feeds]:
        found, wanted = defaultdict(list), set(stage)
        for number, own in enumerate(sets):
            for edge in filter(wanted.__contains__, own):
                found[number, edge.node].append((edge, live[number][edge.sender]))
        return found

    *stages, last = _in_stages([edge for own in sets for edge in own])
    for feeds in map(cases, stages):
        for (number, node), value in zip(feeds, _outputs(streams, list(feeds.values())), strict=True):
            live[number][node] = streams.change_if(node.unit, node.token, value)
    return _at_the_logits(streams, list(cases(last).values()))
