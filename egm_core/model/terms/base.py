"""What a term knows. The log rate of a cell is the sum of the terms' shares.

A term gives each row and each column some slots. Its share of a cell depends only on the slots
of that cell's row, x, and of its column, y. Its `blocks` say which free parameters fill them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from egm_core.arrays import Floats, Indices, Mask, ratio
from egm_core.model.cells import Cells
from egm_core.model.likelihoods import Likelihood
from egm_core.model.pairs import Grid, Pairs
from egm_core.model.points import Points
from egm_core.schema.base import Note, Report


class Block(NamedTuple):
    """Free parameters, (width, span), that fill `width` of a term's slots."""

    name: str
    sides: tuple[int, ...]  # Both, if the rows and the columns are tied.
    width: int  # How many slots it fills.
    span: int  # How many parameters it has for each of them.
    # (lines, span), dense or sparse. None is one to one. `packed` takes its columns as orthogonal.
    # One with several rows for each line fills as many slots.
    design: Any = None
    fixed: Floats | None = None  # (width, span), NaN where free.
    ridge: float = 0.0  # The penalty is rho / 2 * ridge * parameter^2, for each side that it fills.
    spread: float = 0.0  # The size of the random change that makes a new start.
    first: tuple[int, int] = (0, 0)  # The first slot that it fills on each side.
    row_design: Any = None  # If it fills both sides, and the rows in another way.


class Bend(NamedTuple):
    """A second derivative in slot k of one run and slot k of another, the same for each k."""

    sides: tuple[int, int]  # A bend between the two sides has the rows first.
    slots: tuple[slice, slice]  # The two runs, counted among the term's slots.
    values: Floats | float  # It broadcasts to (..., a, b), the shape of the cells.


class Bends(NamedTuple):
    """A term's second derivatives, as a sum of parts."""

    diagonal: Sequence[Bend] = ()
    # This multiple of the outer product of its slopes, (..., a, b). Only one term may have it.
    along: Floats | None = None


STRAIGHT = Bends()  # Of a term that is linear in its slots.


class Product(NamedTuple):
    """constant_i + constant_j + the inner product of a row factor and a column factor."""

    factors: Points  # (k, lines)
    constants: Points | None = None  # (lines,)


class Escape(NamedTuple):
    """A term's parameters can fit some cells ever better, at no cost elsewhere."""

    cause: str  # A clause for a message.
    rows: Mask  # Those that hold such a cell.
    columns: Mask


@dataclass(frozen=True, eq=False, kw_only=True)
class Term(ABC):
    """A share of the log rate. Only `values` must be given: the defaults have no parameters.

    In its methods, `slots` is a view of just this term's slots and `effects` one of the lines'
    effects. They are (starts, slots, lines) and (starts, lines), without the first axis where a
    method is for one start. `weights` has a number for each line.
    """

    held: bool = False  # It would run off, so a penalty holds parameters that it otherwise spares.

    # A fast path: the slopes in x depend on the column alone, and those in y on the row alone.
    separable: ClassVar[bool] = False
    # A fast path: on a tile, its values cost one matrix product, and so does each derivative.
    is_product: ClassVar[bool] = False
    # Like the map, it has a ridge that holds it when it would run off.
    is_shrunk: ClassVar[bool] = False
    kinked: ClassVar[bool] = False  # It has a corner, which `smoothing` rounds off.

    @property
    def widths(self) -> tuple[int, int]:
        """How many slots it has in each row, and in each column."""
        return 0, 0

    @property
    def blocks(self) -> list[Block]:
        """Its free parameters."""
        return []

    @property
    def present(self) -> bool:
        """False if it adds nothing, so that no time need be spent on it."""
        return True

    @property
    def linear(self) -> bool:
        """Whether it is linear in its free parameters. If all terms are, one start is enough."""
        return True

    # The formula. x and y are (..., slots, a, b), as `pairs.spread` gives them.

    @abstractmethod
    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        """Its share of each cell's log rate. It broadcasts to (..., a, b)."""

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        """Write its derivatives in x and in y to `out`, and return its second derivatives."""
        return STRAIGHT

    def has_data(self, pairs: Pairs) -> Mask | bool:
        """The cells for which it has the data that it needs."""
        return True

    # Only if it `is_product`.

    def product(self, x: Floats, y: Floats, smoothing: float, rounding: float) -> Product:
        """Its values, or if it is `kinked` what `add_kinked` needs. x and y are (slots, lines)."""
        raise NotImplementedError

    def add_kinked(self, products: Floats, logs: Floats, tile: Grid, smoothing: float) -> Floats:
        """Add its values to `logs`. Return what its slopes are to be divided by in each cell."""
        raise NotImplementedError

    def chain(self, side: int, slots: Floats, total: Floats, moments: Floats) -> Floats:
        """Weighted sums of its slopes over each line's cells, (slots, lines) as `slots` is.

        `total` has the sums of the weights, and `moments` those of the other side's factors.
        """
        return moments[: len(slots)]

    # Its parameters.

    def count(self, cells: Cells) -> int:
        """Its free parameters, less the moves that leave any table's fit alone."""
        return sum(block.width * block.span for block in self.blocks)

    def count_is_rank(self, cells: Cells) -> bool:
        """Whether `count` is sure to be what these cells identify, if there are enough of them."""
        return not self.blocks

    def lost(self, cells: Cells, parts: tuple[Indices, Indices]) -> int:
        """Of `count`, those that are evidently not identified. It stands in for a large rank."""
        return 0

    def escape(self, cells: Cells, likelihood: Likelihood) -> Escape | None:
        """What the pattern of the counts shows to run off, before anything is fitted."""
        return None

    def packed(self, slots: Points, *, change: bool) -> Mapping[str, Floats]:
        """Each block's parameters that come nearest to these slots, or to this `change` of them."""
        found = {}
        for block in self.blocks:
            side = block.sides[-1]
            values = slots[side][:, block.first[side] : block.first[side] + block.width]
            if block.design is None:
                found[block.name] = values[..., : block.span]
            else:
                n_lines = block.design.shape[0]
                projected = values[..., :n_lines].reshape(-1, n_lines) @ block.design
                projected = projected.reshape(*values.shape[:-1], block.span)
                found[block.name] = ratio(projected, (block.design**2).sum(axis=0))
        return found

    def guess(self, cells: Cells, slots: Points) -> None:  # noqa: B027
        """Write one start's slots, if it knows better than the table's singular vectors do."""

    def normalise(self, slots: Points, effects: Points, weights: Points) -> None:  # noqa: B027
        """Pick, in place, one of the parameter values that fit alike. The effects may pay."""

    def standardise(  # noqa: B027
        self, slots: Points, effects: Points, weights: Points, towards: Mapping[str, Any] | None
    ) -> None:
        """Put one normalised start as it is reported. `towards` has a nearby fit's reports."""

    def solved(self) -> "Term":
        """The term with the same slots that is easiest to solve, and differs only by effects."""
        return self

    def surplus(self, slots: Points) -> Points | None:
        """What `solved` adds to each line, beyond this term's own share."""
        return None

    def of_rows(self, rows: Indices) -> Self | None:
        """The same term on some of the rows, unless something holds the rows together."""
        return None

    # What users see.

    def report(self, slots: Points, weights: Points) -> dict[str, Report]:
        """Fields of the result. Every number in them gets a standard error."""
        return {}

    def restore(self, reports: Mapping[str, Any], out: Points) -> None:  # noqa: B027
        """Fill its slots from an earlier fit's reports, as far as they go."""

    def notes(self) -> Iterator[Note]:
        """What a reader of the result should be told about it."""
        yield from ()
