"""What the engine is asked: places in a forward pass, and what to do or read there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

# A layer's state. The other parts lie in the block that makes the layer.
RESIDUAL = "residual"
ATTENTION, MLP = "attention", "mlp"  # what each adds. If it is several modules, their outputs lie side by side
HEAD = "head"  # its share of the input to attention's last projection
QUERY, KEY, VALUE = ASKED = "q", "k", "v"  # a head's, as the attention function takes them
OUTPUT = "output"  # of the block, which then becomes the layer's state
BLOCK = "block"  # its input and its output side by side, only to read
WEIGHTS = "weights"  # attention's on each token, as a mean over heads, only to read and of one prompt, or to blind
FINAL, EVERY = (-1,), None


@dataclass(frozen=True)
class Site:
    layer: int
    part: str = RESIDUAL
    positions: Sequence[int] | None = FINAL
    head: int | None = None

    def places(self, length: int) -> Sequence[int]:
        return range(length) if self.positions is None else [place % length for place in self.positions]

    @property
    def blocks_before(self) -> int:
        """How many blocks have run to their end when a pass gets here."""
        return self.layer if self.part in (RESIDUAL, OUTPUT) else self.layer - 1


@dataclass(frozen=True)
class Read(Site):
    then: Callable[[Tensor], Tensor] | None = None  # keeps less of each token's value


@dataclass(frozen=True)
class Copy:
    """The site takes its value from the unedited run of the prompt `source`, at the same positions or at others."""

    site: Site
    source: int
    positions: Sequence[int] | None = None

    def taken(self, length: int) -> Sequence[int]:
        return self.site.places(length) if self.positions is None else [place % length for place in self.positions]


@dataclass(frozen=True)
class Put:
    site: Site
    value: Tensor  # a vector, or one for each position


@dataclass(frozen=True)
class Add:
    """Adding zeros that require a gradient gives the gradient at a site."""

    site: Site
    value: Tensor


@dataclass(frozen=True)
class Skip:
    """At a block's OUTPUT: it passes its input on."""

    site: Site


@dataclass(frozen=True)
class Beside:
    """At a block's OUTPUT: it reads the earlier layer `reads`, and what it adds to that is added to its own input."""

    site: Site
    reads: int


@dataclass(frozen=True)
class CopyUpdate:
    """At a block's OUTPUT: what it adds to its input is what it adds in the unedited run of the prompt `source`."""

    site: Site
    source: int


@dataclass(frozen=True)
class Blind:
    """At attention's WEIGHTS: these tokens cannot attend to the tokens `keys`, in any head."""

    site: Site
    keys: Sequence[int]


Edit = Copy | CopyUpdate | Put | Add | Skip | Beside | Blind


def side_by_side(first: int, last: int) -> list[Beside]:
    """These blocks all read the state that enters the first, and their updates are added."""
    return [Beside(Site(layer, OUTPUT, EVERY), first - 1) for layer in range(first + 1, last + 1)]


@dataclass(frozen=True)
class KnownStates:
    """The prompts' unedited states at one layer. A pass that is given them need not run the blocks below."""

    layer: int
    states: Sequence[Tensor]  # [position, width] for each prompt


@dataclass(frozen=True)
class Run:
    prompt: int  # its place in the batch
    edits: Sequence[Edit] = ()  # those at one site apply in this order

    @property
    def sources(self) -> list[int]:
        return [edit.source for edit in self.edits if isinstance(edit, Copy | CopyUpdate)]

    @property
    def wiring(self) -> tuple[Edit, ...] | None:
        """Its edits, if they only rewire the model. Runs with one wiring are alike as far as their prompts are."""
        return (
            tuple(self.edits) if all(isinstance(e, Beside) and e.site.positions is None for e in self.edits) else None
        )
