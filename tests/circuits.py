"""Llamas wired by hand, each with stories whose true number of steps is known."""

import random
from collections import defaultdict
from dataclasses import replace
from itertools import count, permutations

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from hopdepth.models import wrap_model
from hopdepth.stories import Story

COLOURS, FILLERS, LENGTH = ("red", "green", "blue"), ("It", "a", "then", "grey"), 20
_WIDTH, _UNITS, _WORDS, _STILL = 128, 32, 256, 32


class Circuit:
    """Its residual stream is a set of named registers. Until it is wired, every block passes its input on."""

    def __init__(self, layers, colours=COLOURS):
        sizes = {"hidden_size": _WIDTH, "intermediate_size": _UNITS, "num_attention_heads": 1, "head_dim": 128}
        angles = {"rope_type": "default", "rope_theta": 1e30}  # the dimensions from _STILL on stand still
        config = LlamaConfig(
            vocab_size=_WORDS, num_hidden_layers=layers, rms_norm_eps=1e12, rope_parameters=angles, **sizes
        )
        self.network, self.colours = LlamaForCausalLM(config).requires_grad_(False), colours
        for weight in self.network.parameters():
            weight.fill_(1e6 if weight.ndim == 1 else 0.0)  # so the norms do nothing
        self.words, self.registers = defaultdict(count().__next__), defaultdict(count().__next__)
        self.units, self.values = defaultdict(count), defaultdict(count)
        self.network.model.embed_tokens.weight[:, self.registers["one"]] = 1
        self.network.lm_head.weight[:, self.registers["one"]] = -1000
        for word in ("?", "is", *FILLERS):
            self.word(word)
        for colour in colours:
            self.network.lm_head.weight[self.words[colour]] = torch.eye(_WIDTH)[self.registers["out", colour]]

    def word(self, text, *registers, value=1.0):
        self.network.model.embed_tokens.weight[self.words[text], [self.registers[one] for one in registers]] = value
        return text

    def unit(self, block, gate, source, target, gain=1.0):
        """In the MLP: adds `source` times the positive part of `gate`, a register or a weighted sum, to `target`."""
        mlp, unit = self.network.model.layers[block - 1].mlp, next(self.units[block])
        for register, weight in (gate if isinstance(gate, dict) else {gate: 1}).items():
            mlp.gate_proj.weight[unit, self.registers[register]] = 1e4 * weight  # where SiLU is a ReLU
        mlp.up_proj.weight[unit, self.registers[source]] = 1e-4
        mlp.down_proj.weight[self.registers[target], unit] = gain

    def copy(self, block, source, target, gain=1.0):
        for colour in self.colours:
            self.unit(block, "one", (source, colour), (target, colour), gain)

    def carry(self, block, source, target, gain):
        attention, value = self.network.model.layers[block - 1].self_attn, next(self.values[block])
        attention.v_proj.weight[value, self.registers[source]] = 1
        attention.o_proj.weight[self.registers[target], value] = gain

    def fetch(self, block, source, target="out", gain=LENGTH):
        """By attention, which is even unless it is aimed: the sum over a story's tokens."""
        for colour in self.colours:
            self.carry(block, (source, colour), (target, colour), gain)

    def aim(self, block, pairs):
        """Tokens that hold the first register of a pair attend to those that hold the second."""
        attention = self.network.model.layers[block - 1].self_attn
        for place, (query, key) in enumerate(pairs, _STILL):
            attention.q_proj.weight[place, self.registers[query]] = 500
            attention.k_proj.weight[place, self.registers[key]] = 1

    def with_stories(self, levels, words_for, each=60, shuffle=True):
        """`words_for` takes a difficulty, the answer, the counterfactual's answer and a generator.

        Where the counterfactual differs, it gives a tuple of the two words. Fillers give all stories one length.
        """
        rng, stories = random.Random(0), []
        for number in range(each * len(levels)):
            hops = levels[number % len(levels)]
            answer, other = rng.sample(self.colours, 2)
            words = words_for(hops, answer, other, rng)
            words = [*rng.choices(FILLERS, k=LENGTH - 1 - len(words)), *words]
            words = [*rng.sample(words, len(words)), "is"] if shuffle else ["So", *words]
            prompt, changed = (" ".join(w if isinstance(w, str) else w[side] for w in words) for side in (0, 1))
            details = {"counterfactual": changed, "counterfactual_answer": other}
            stories.append(Story(f"s{number}", prompt, answer, hops, self.colours, details))
        backend = Tokenizer(models.WordLevel(dict(self.words), unk_token="?"))
        backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        return wrap_model(self.network, PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="?")), stories

    def clue(self, register, colour, value=1.0):
        return self.word(f"{register}-{colour}-{value}".replace(" ", ""), (register, colour), value=value)

    def fact(self, register, answer, other, value=1.0):
        """The word that gives the answer, and the one that takes its place in the counterfactual."""
        return self.clue(register, answer, value), self.clue(register, other, value)

    def route(self, name, blocks):
        """The colour in the register `(name, 0)` goes through these blocks in turn, and the last of them fetches it."""
        for step, block in enumerate(blocks[:-1]):
            self.copy(block, (name, step), (name, step + 1))
        self.fetch(blocks[-1], (name, len(blocks) - 1))


def without_counterfactuals(stories):
    return [replace(story, details={}) for story in stories]


def upstream():
    """Each of 8 blocks hands the colour one link down a chain of assignments. The final token fetches it in block 9."""
    circuit, names = Circuit(10), "bcdefghjkmnp"
    for block in range(1, 10):
        circuit.aim(block, [(("right" if block < 9 else "asked", name), ("left", name)) for name in names])
        circuit.fetch(block, "colour", "colour" if block < 9 else "out", 1)
    circuit.word("So", ("left", "none"))
    for block in range(1, 10):  # a token with nothing to look up attends to the first, which holds no colour
        attention = circuit.network.model.layers[block - 1].self_attn
        attention.q_proj.weight[_STILL + 20, circuit.registers["one"]] = 250
        attention.k_proj.weight[_STILL + 20, circuit.registers["left", "none"]] = 1

    def words(hops, answer, other, rng):
        own = rng.sample(names, 12)
        (third,) = set(COLOURS) - {answer, other}
        lines = []
        for chain, colours in ((own[:6], (answer, other)), (own[6:], (third, third))):
            first = tuple(circuit.word(f"{chain[0]}={c}", ("left", chain[0]), ("colour", c)) for c in colours)
            rest = zip(chain[1:], chain, strict=False)
            lines.append([first, *(circuit.word(f"{a}={b}", ("left", a), ("right", b)) for a, b in rest)])
        return [
            *rng.choice([lines[0] + lines[1], lines[1] + lines[0]]),
            circuit.word(f"ask-{own[hops - 1]}", ("asked", own[hops - 1])),
        ]

    return circuit.with_stories(range(1, 7), words, shuffle=False)


def in_the_mlps():
    """Block 1 gathers a start and a table for each hop, and each later MLP applies one."""
    circuit, hops = Circuit(8), range(1, 6)
    circuit.fetch(1, "given", 0)
    for step in hops:
        circuit.carry(1, ("given", step, "last"), (step, "last"), LENGTH)
        for a in COLOURS:
            for b in COLOURS:
                circuit.carry(1, ("given", step, a, b), (step, a, b), LENGTH)
                circuit.unit(step + 1, (step - 1, a), (step, a, b), (step, b))
                circuit.unit(step + 1, {(step - 1, a): 1, (step, "last"): 1, "one": -1}, (step, a, b), ("out", b))

    def words(count, answer, other, rng):
        found, colours = [], (answer, other)
        for step in range(count, 0, -1):
            table = dict(zip(COLOURS, rng.choice(list(permutations(COLOURS))), strict=True))
            registers = [("given", step, *entry) for entry in table.items()] + [("given", step, "last")] * (
                step == count
            )
            found.append(circuit.word(f"{step}{step == count}{''.join(table.values())}", *registers))
            colours = [next(a for a, b in table.items() if b == colour) for colour in colours]
        return [*found, circuit.fact("given", *colours)]

    return circuit.with_stories(hops, words)


def chains(blocks, layers=12, size=lambda hops, rng: 1, colours=COLOURS, guess=0):
    """At each difficulty the colour goes through its own `blocks` in turn, and the last of them fetches it.

    With `guess`, a chain that is broken ends in a random colour, with a signal of that size.
    """
    circuit = Circuit(layers, colours)
    for hops, own in blocks.items():
        circuit.route(hops, own)
    if guess:
        circuit.fetch(1, "given", "guess")
        for colour in colours:
            nothing = {"one": 1} | {("out", other): -1 for other in colours}
            circuit.unit(layers, nothing, ("guess", colour), ("out", colour), guess)

    def words(hops, answer, other, rng):
        return [circuit.fact((hops, 0), answer, other, size(hops, rng)), circuit.clue("given", rng.choice(colours))]

    return circuit.with_stories(list(blocks), words)


def votes(hops, answer, other, rng):
    """Of nine witnesses, the more vote for the other answer the harder the story. The counterfactual turns them all."""
    return rng.sample([(other, answer)] * hops + [(answer, other)] * (9 - hops), 9)


def gatherer(late=False):
    """Block j adds the vote of witness j, and reads nothing that another block wrote. If `late`, only one votes."""
    circuit = Circuit(10)
    for witness in range(1, 10):
        circuit.fetch(witness, witness)

    def words(hops, answer, other, rng):
        cast = {2 * hops + 1: (answer, other)} if late else dict(enumerate(votes(hops, answer, other, rng), 1))
        return [circuit.fact(witness, *colours) for witness, colours in cast.items()]

    return circuit.with_stories(range(5), words)


def fragile(growth=0):
    """Block 1 counts the votes. Then pairs of blocks add a rumour and take it out again.

    With `growth`, each block also multiplies the count, so that damage shrinks the lead as well.
    """
    circuit = Circuit(9)
    circuit.fetch(1, "vote")
    for block in range(2, 10, 2):
        circuit.fetch(block, ("rumour", block), "out", 4 * LENGTH)
        circuit.fetch(block, ("rumour", block), ("heard", block), 4 * LENGTH)
        circuit.copy(block + 1, ("heard", block), "out", -1)
    if growth:
        circuit.fetch(1, "vote", "count")
        for block in range(2, 10):
            circuit.copy(block, "count", "count", growth)
            circuit.copy(block, "count", "out", growth)

    def words(hops, answer, other, rng):
        rumours = [circuit.clue(("rumour", block), rng.choice(COLOURS)) for block in range(2, 10, 2)]
        return rumours + [circuit.fact("vote", *colours) for colours in votes(hops, answer, other, rng)]

    return circuit.with_stories(range(5), words)


def saturating_amplifier():
    """Each block doubles the signal until it reaches 1. A fainter one takes more blocks to the same lead."""
    circuit = Circuit(8)
    circuit.fetch(1, "given")
    circuit.network.lm_head.weight[circuit.words["red"], circuit.registers["one"]] = 0.6
    for block in range(2, 9):
        circuit.copy(block, "out", "out")
        for colour in COLOURS:
            circuit.unit(block, {("out", colour): 2, "one": -1}, "one", ("out", colour), -1)

    def words(hops, answer, other, rng):
        return [circuit.fact("given", answer, other, 2.0**-hops)]

    return circuit.with_stories(range(1, 7), words)
