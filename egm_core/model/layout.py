"""Where each free parameter goes. Ties, covariates and fixed values are all this linear map."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.predictor import Predictor, Seat
from egm_core.model.terms import Block

# Added to a fixed parameter's curvature, so that a step solved for all of them leaves it alone.
_STIFF = 1e40


class Feed(NamedTuple):
    """Free parameters that feed a run of one side's flattened (slots, lines) array."""

    slots: slice
    parameters: slice
    design: Any = None  # (lines, parameters); None is one to one.
    copies: int = 1  # How many times over the slots hold the outcome.

    @property
    def is_one_to_one(self) -> bool:
        return self.design is None and self.copies == 1


class SideMap:
    """The linear map L from the free parameters to one side's slots."""

    def __init__(self, feeds: list[Feed], shape: tuple[int, int]) -> None:
        self.feeds = feeds
        self.shape = shape
        self._matrix: Any = None
        self.one_to_one = all(feed.is_one_to_one for feed in feeds)
        self.is_sparse = not self.one_to_one and any(sparse.issparse(feed.design) for feed in feeds)
        # The commonest map is a plain slice, and small fits spend much of their time here.
        self.run = None
        shifts = {feed.parameters.start - feed.slots.start for feed in feeds}
        n_fed = sum(feed.slots.stop - feed.slots.start for feed in feeds)
        if self.one_to_one and len(shifts) == 1 and n_fed == shape[0] * shape[1]:
            self.run = slice(min(shifts), min(shifts) + n_fed)

    @cached_property
    def block_entries(self) -> tuple[Indices, Indices, Indices]:
        """Where each line's own curvatures go in the Hessian, if the map is one to one.

        These are positions in a flattened (slots, slots, lines), and the two parameters of each.
        """
        parameter_of = self.line_parameters
        ones, others = (
            grid.ravel() for grid in np.broadcast_arrays(parameter_of[:, None], parameter_of)
        )
        fed = np.flatnonzero((ones >= 0) & (others >= 0))
        return fed, ones[fed], others[fed]

    @cached_property
    def line_parameters(self) -> Indices:
        """Where in theta each slot of each line is, (slots, lines). It is -1 if lines share it."""
        positions = np.full(self.shape, -1)
        for feed in self.feeds:
            if feed.is_one_to_one:
                positions.flat[feed.slots] = np.arange(feed.parameters.start, feed.parameters.stop)
        return positions

    @property
    def own_parameters(self) -> Indices:
        """The same without the slots that lines share."""
        return self.line_parameters[self.line_parameters[:, 0] >= 0, :]

    @cached_property
    def common_parameters(self) -> tuple[Indices, Floats]:
        """Those that several lines share, and how each moves the slots: (those, slots, lines)."""
        is_common = np.zeros(max((feed.parameters.stop for feed in self.feeds), default=0), bool)
        for feed in self.feeds:
            is_common[feed.parameters] = not feed.is_one_to_one
        common = np.flatnonzero(is_common)
        return common, self.expand((common[:, None] == np.arange(len(is_common))) * 1.0)

    def expand(self, theta: Floats) -> Floats:
        """L theta, (starts, slots, lines). It may share the memory of theta, (starts, size)."""
        if self.run:
            return theta[:, self.run].reshape(len(theta), *self.shape)
        flat = np.zeros((len(theta), self.shape[0] * self.shape[1]), theta.dtype)
        for slots, parameters, design, copies in self.feeds:
            part = theta[:, parameters]
            if design is not None:  # With a single parameter, `dot` is far quicker than @.
                part = design.dot(part.T).T
            flat[:, slots] += part if copies == 1 else np.tile(part, copies)
        return flat.reshape(len(theta), *self.shape)

    def pull(self, values: Floats, out: Floats, power: int = 1) -> Floats:
        """Add L' values to `out`, along the last axis: the chain rule.

        With a power of 2 it gives the diagonal of L' diag(values) L.
        """
        if self.run:
            out[..., self.run] += values
            return out
        for slots, parameters, design, copies in self.feeds:
            part = values[..., slots]
            if copies > 1:
                part = part.reshape(*part.shape[:-1], copies, -1).sum(axis=-2)
            if design is not None:  # A sparse one takes only a matrix.
                lines = part.reshape(-1, part.shape[-1]) @ (design if power == 1 else design**power)
                part = lines.reshape(*part.shape[:-1], design.shape[1])
            out[..., parameters] += part
        return out

    def matrix(self, n_parameters: int) -> Any:
        """L itself, sparse. It is kept, and so is for reading only."""
        if self._matrix is None:
            self._matrix = self._assembled(n_parameters)
        return self._matrix

    def _assembled(self, n_parameters: int) -> Any:
        entries = [(np.zeros(0), np.zeros(0, dtype=int), np.zeros(0, dtype=int))]
        for slots, parameters, design, copies in self.feeds:
            if design is None:
                rows = columns = np.arange(parameters.stop - parameters.start)
                values = np.ones(len(rows))
            elif isinstance(design, np.ndarray):
                rows, columns = design.nonzero()
                values = design[rows, columns]
            else:
                once = sparse.coo_array(design)
                values, rows, columns = once.data, once.row, once.col
            for first in range(slots.start, slots.stop, (slots.stop - slots.start) // copies):
                entries.append((values, rows + first, columns + parameters.start))
        values, *places = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((values, places), (self.shape[0] * self.shape[1], n_parameters))


class LineBlocks(NamedTuple):
    """The parameters that each line has to itself. A tie makes one line of a row and a column."""

    parameters: Indices  # (parameters of a line, lines)
    feeds: dict[int, Floats]  # For each side that they reach, (those, slots): 1 where they do.


class Layout:
    """The terms' blocks as one vector, theta: those that reach the columns, and then the rest."""

    def __init__(self, predictor: Predictor, case_weights: Floats | None = None) -> None:
        self.predictor = predictor
        self._case_weights = case_weights
        blocks = [(seat, block) for seat in predictor.seats for block in seat.term.blocks]
        blocks.sort(key=lambda pair: COLUMNS not in pair[1].sides)
        self.slices: dict[str, slice] = {}
        self.size = 0
        self.shared = 0  # So many of the first parameters reach the columns.
        for _, block in blocks:
            self.slices[block.name] = slice(self.size, self.size + block.width * block.span)
            self.size += block.width * block.span
            self.shared = self.size if COLUMNS in block.sides else self.shared
        self.rows, self.columns = (self._side_map(side, blocks) for side in SIDES)
        # Then the parameters past `shared` each belong to one row, and can be eliminated.
        self.rows_are_private = self.size > self.shared and all(
            block.sides == (ROWS,) and block.design is None
            for _, block in blocks
            if ROWS in block.sides
        )
        # Then the parameters are just the columns' slots, followed by the rows'.
        runs = self.columns.run, self.rows.run
        self.side_by_side = runs == (slice(0, self.shared), slice(self.shared, self.size))

        # The penalty is rho / 2 * sum(ridge * theta^2).
        self.ridge = np.zeros(self.size)
        self.spread = np.zeros(self.size)
        self._values = np.full(self.size, np.nan)  # Of the fixed parameters.
        for _, block in blocks:
            parameters = self.slices[block.name]
            by_slot = self.ridge[parameters].reshape(block.width, block.span)
            by_slot[...] = block.ridge * self._ridge_scales(block)
            self.spread[parameters] = block.spread
            if block.fixed is not None:
                self._values[parameters] = block.fixed.ravel()
        self.fixed = np.flatnonzero(~np.isnan(self._values))
        self.ridge[self.fixed] = 0
        self.spread[self.fixed] = 0
        self.stiffness = np.where(np.isnan(self._values), 0, _STIFF)

    def _ridge_scales(self, block: Block) -> Floats | int:
        """A row's own ridge has its weight, so that its answers alone set its point."""
        if self._case_weights is not None and block.sides == (ROWS,) and block.design is None:
            return self._case_weights
        return len(block.sides)

    def _side_map(self, side: int, blocks: list[tuple[Seat, Block]]) -> SideMap:
        effects = self.predictor.effects
        feeds = []
        n_lines = effects.margins[side].size * (effects.copies if side == COLUMNS else 1)
        for seat, block in blocks:
            if side not in block.sides:
                continue
            slot = seat.first(side) + block.first[side]
            first = self.slices[block.name].start
            design = block.design
            if side == ROWS and block.row_design is not None:
                design = block.row_design
            n_fed = block.span if design is None else design.shape[0]
            copies = max(n_lines // n_fed, 1)
            # Slots that follow their parameters one to one are fed as a single run.
            step = block.width if design is None and copies == 1 else 1
            for k in range(0, block.width, step):
                start = (slot + k) * n_lines
                slots = slice(start, start + max(step * n_lines, n_fed))
                parameters = slice(first + k * block.span, first + (k + step) * block.span)
                feeds.append(Feed(slots, parameters, design, copies))
        return SideMap(feeds, (self.predictor.widths[side], n_lines))

    @cached_property
    def line_blocks(self) -> list[LineBlocks]:
        positions = [self.rows.line_parameters, self.columns.line_parameters]
        is_tied = (
            np.intersect1d(positions[ROWS][:, 0], positions[COLUMNS][:, 0]).max(initial=-1) >= 0
        )
        found = []
        for sides in [SIDES] if is_tied else [(ROWS,), (COLUMNS,)]:
            every_slot = np.vstack([positions[side] for side in sides])
            firsts, slots = np.unique(every_slot[:, 0], return_index=True)
            parameters = every_slot[slots[firsts >= 0]]
            feeds = {side: (parameters[:, :1] == positions[side][:, 0]) * 1.0 for side in sides}
            found.append(LineBlocks(parameters, feeds))
        return found

    @cached_property
    def last_axis(self) -> Floats:
        """The ridge on the map's last axis alone."""
        ridge = np.zeros(self.size)
        for block in self.predictor.map.blocks:
            end = self.slices[block.name].stop
            ridge[end - block.span : end] = self._ridge_scales(block)
        return ridge

    @cached_property
    def scatter(self) -> tuple[Any, Any, Any] | None:
        """If few rows and columns share a cell, as in layers: a sparse chain rule for a Hessian.

        It leads from the rows' own blocks, the columns' and those between the two, each flattened,
        to the flattened matrix in theta.
        """
        layers = self.predictor.effects.layers
        # Effects that are minimised out couple the columns, which this rule has no place for.
        if not layers or self.side_by_side or self.predictor.effects.profiled:
            return None
        side_maps = self.rows, self.columns
        matrices = [side.matrix(self.size) for side in side_maps]
        # Each slot's position in its side's flattened (slots, lines).
        rows, columns = (np.arange(math.prod(side.shape)).reshape(side.shape) for side in side_maps)

        def joining(sides: tuple[int, int], one: Indices, other: Indices, used: Any = True) -> Any:
            """From second derivatives in the `used` pairs of slots, to those in theta."""
            one, other, used = (grid.ravel() for grid in np.broadcast_arrays(one, other, used))
            left = matrices[sides[0]][one[used]].tocoo()
            right = matrices[sides[1]][other[used][left.row]].tocoo()
            places = (
                left.col[right.row] * self.size + right.col,
                np.flatnonzero(used)[left.row[right.row]],
            )
            shape = self.size**2, len(used)
            return sparse.coo_array((left.data[right.row] * right.data, places), shape)

        column_layers = np.tile(layers[COLUMNS], self.predictor.effects.copies)
        same_layer = (layers[ROWS][:, None] == column_layers)[:, None]
        return (
            joining((ROWS, ROWS), rows[:, None], rows),
            joining((COLUMNS, COLUMNS), columns[:, None], columns),
            joining(SIDES, rows[..., None, None], columns, same_layer),
        )

    def expand(self, theta: Floats) -> Points:
        """The slots, (starts, slots, lines), that theta fills. It is (starts, size)."""
        return self.view(theta).copy()

    def view(self, theta: Floats) -> Points:
        """As `expand`, for reading only."""
        return Points(self.rows.expand(theta), self.columns.expand(theta))

    def pull(self, values: Points, power: int = 1) -> Floats:
        """Turn derivatives in the slots into derivatives in the free parameters."""
        starts = len(values.rows)
        rows = values.rows.reshape(starts, -1)
        columns = values.columns.reshape(starts, -1)
        out: Floats
        if self.side_by_side:
            out = np.concatenate((columns, rows), axis=1)
        else:
            out = self.rows.pull(rows, np.zeros((starts, self.size)), power)
            self.columns.pull(columns, out, power)
        if len(self.fixed):
            out[:, self.fixed] = 0
        return out

    def pack(self, points: Points, *, change: bool = False) -> Floats:
        """The parameters nearest to these points, or with `change` to this move of them."""
        starts = len(points.rows)
        if self.side_by_side and not len(self.fixed):
            return self.pull(points)
        theta = np.empty((starts, self.size))
        for seat in self.predictor.seats:
            for name, values in seat.term.packed(seat.of(points), change=change).items():
                theta[:, self.slices[name]] = values.reshape(starts, -1)
        theta[:, self.fixed] = 0 if change else self._values[self.fixed]
        return theta
