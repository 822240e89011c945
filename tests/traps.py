"""Wired models that are built to fool the rule: some into a claim that is false, and some out of one that is true."""

from circuits import COLOURS, Circuit

TWO = ("red", "blue")


def shortcut_on_easy_stories():
    """One route of four blocks decides every story. Three hints help, and harder only means that more mislead."""
    circuit = Circuit(7, TWO)
    circuit.route("fact", [2, 3, 4, 5])
    circuit.fetch(1, "hint")

    def words(hops, answer, other, rng):
        hints = [circuit.clue("hint", other if n < hops else answer, rng.choice([0.2, 0.3])) for n in range(3)]
        return [circuit.fact(("fact", 0), answer, other, rng.choice([1, 1.5, 2, 3])), *hints]

    return circuit.with_stories(range(4), words)


def depth_behind_a_shortcut():
    """Harder stories take more blocks. But a loud hint gives every answer in block 1, and misleads in every pair."""
    circuit = Circuit(6, TWO)
    circuit.fetch(1, "hint")
    for hops in range(1, 5):
        circuit.route(hops, range(2, hops + 2))

    def words(hops, answer, other, rng):
        return [circuit.fact((hops, 0), answer, other), circuit.clue("hint", answer, 3)]

    return circuit.with_stories(range(1, 5), words)


def damage_of_a_fixed_size(spread, shrink=0.6):
    """Block 1 answers every story. Later pairs of blocks push against the fact by 1, and take that back.

    Run in parallel they do not take it back, which halves only a small effect. Harder stories have smaller ones, which
    vary by the factor `spread`.
    """
    circuit = Circuit(7, TWO)
    circuit.fetch(1, "loud")
    for block in (2, 4, 6):
        circuit.fetch(block, "push", "out", -20)
        circuit.fetch(block, "push", ("pushed", block))
        circuit.copy(block + 1, ("pushed", block), "out")

    def words(hops, answer, other, rng):
        size = round(5 * shrink**hops * spread ** rng.choice([-1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1]), 3)
        return [circuit.fact("loud", answer, other, size), circuit.fact("push", answer, other)]

    return circuit.with_stories(range(4), words)


def long_way_for_faint_facts():
    """A fact takes three blocks if it is faint, and one if not. Harder stories are more often faint, and no more."""
    circuit = Circuit(5, TWO)
    circuit.route("clear", [1])
    circuit.route("faint", [1, 2, 3])

    def words(hops, answer, other, rng):
        size = round(2 ** rng.gauss(1.5 - hops, 1), 1) + 0.1
        return [circuit.fact(("faint" if size < 1 else "clear", 0), answer, other, round(min(size, 4), 1))]

    return circuit.with_stories(range(4), words)


def guessing_at_the_hardest():
    """One route of two blocks, which fails at the hardest stories. There a faint, deep leak is all that is left."""
    circuit = Circuit(6)
    circuit.route("fact", [1, 2])
    circuit.route("leak", [1, 2, 3, 4, 5])
    circuit.fetch(6, "guess")

    def words(hops, answer, other, rng):
        fact = circuit.fact(("leak", 0), answer, other, 0.05) if hops == 3 else circuit.fact(("fact", 0), answer, other)
        return [fact, circuit.clue("guess", rng.choice(COLOURS), 0.3)]

    return circuit.with_stories(range(4), words)


def depth_in_a_few_stories():
    """A third of the harder stories take the long way, and the size of the effect is anything."""
    circuit = Circuit(6)
    for blocks in range(1, 6):
        circuit.route(blocks, range(1, blocks + 1))

    def words(hops, answer, other, rng):
        blocks = hops if rng.random() < 1 / 3 else 1
        return [circuit.fact((blocks, 0), answer, other, rng.choice([0.3, 1, 4]))]

    return circuit.with_stories(range(1, 6), words)


def depth_with_a_spare_route():
    """Harder stories take more blocks, on either of two routes that each carry half. No one block is needed."""
    circuit = Circuit(8, TWO)
    for hops in range(1, 5):
        circuit.route((hops, "main"), range(1, hops + 1))
        circuit.route((hops, "spare"), range(2, hops + 2))

    def words(hops, answer, other, rng):
        return [circuit.fact(((hops, route), 0), answer, other) for route in ("main", "spare")]

    return circuit.with_stories(range(1, 5), words)
