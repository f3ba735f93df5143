"""main effect + row effect + column effect. A line has one in each block of the other side."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from egm_core.arrays import Floats, Indices, Mask, ratio
from egm_core.model import connectivity
from egm_core.model.cells import Cells, Places
from egm_core.model.folding import Folding
from egm_core.model.likelihoods import Likelihood
from egm_core.model.pairs import Pairs
from egm_core.model.plan import Plan, Side
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.terms.base import STRAIGHT, Bends, Block, Escape, Product, Term

LEVEL = "level"  # The block of the one parameter that scales every rate.
NAMES = ("row effects", "column effects")  # The other blocks.
_SOLVED = 1e-12  # The relative residual at which conjugate gradients stop.
# Iterations for each effect. A few in all are usual, but a chain of cells takes one for each.
_MOST_PASSES = 4
_TINY = 1e-300  # It keeps the tolerance positive for a column of zeros.


class Margin(NamedTuple):
    """The rows or the columns, as the effects see them."""

    size: int
    on: bool  # Whether it has effects.
    blocks: Indices | None = None  # Each line's block, if the side is partitioned.
    n_blocks: int = 1
    fixed: Floats | None = None  # Its known effects, NaN where free.

    @classmethod
    def of(cls, side: Side) -> "Margin":
        partition = side.axis.partition
        n_blocks = len(partition.names) if partition else 1
        return cls(len(side.axis.kept), side.has_effects, side.blocks, n_blocks, side.fixed_effects)

    def only(self, lines: Indices) -> "Margin":
        """Of just these lines, none of which is fixed."""
        blocks = None if self.blocks is None else self.blocks[lines]
        return self._replace(size=len(lines), blocks=blocks)

    @property
    def free(self) -> bool:
        """Whether all its effects can move, and so take up any term in this side alone."""
        return self.on and self.fixed is None


@dataclass(frozen=True, eq=False)
class Effects(Term):
    """One slot on each side. The level is folded into the columns' slot."""

    margins: tuple[Margin, Margin]
    main: bool = True  # Whether there is a main effect.
    tied: bool = False  # A row and the column of the same label share an effect.
    profiled: bool = False  # The rows' effects are no parameters: a kernel minimises them out.
    layers: tuple[Indices, Indices] | None = None  # Each line's. Two layers share no cell.

    separable = True
    is_product = True

    @classmethod
    def build(cls, plan: Plan) -> Self:
        model = plan.task.model
        rows, columns = plan.sides
        margins = Margin.of(rows), Margin.of(columns)
        # The rows' effects are minimised out when they outnumber the rows' other parameters.
        numerous = columns.blocks is not None or rows.restriction.basis is not None
        profiled = margins[ROWS].free and numerous and not model.tied_effects
        return cls(margins, model.main_effect, model.tied_effects, profiled)

    @property
    def widths(self) -> tuple[int, int]:
        return 1, 1

    @property
    def both(self) -> bool:
        """Whether the rows and the columns both have effects."""
        return self.margins[ROWS].on and self.margins[COLUMNS].on

    @property
    def both_free(self) -> bool:
        return self.margins[ROWS].free and self.margins[COLUMNS].free

    @property
    def scales(self) -> bool:
        """Whether some effect can scale every rate at once."""
        return self.main or self.margins[ROWS].free or self.margins[COLUMNS].free

    @property
    def n_layers(self) -> int:
        return 1 if self.layers is None else int(self.layers[ROWS].max()) + 1

    @cached_property
    def folding(self) -> Folding | None:
        """Of layers in which each line has one effect, and that a parameter."""
        is_plain = not self.profiled and self.copies == 1
        return Folding(self.layers) if self.layers and is_plain else None

    def _layers(self, side: int) -> Indices:
        return self.layers[side] if self.layers else np.zeros(self.margins[side].size, dtype=int)

    def _blocks(self, side: int) -> Indices:
        margin = self.margins[side]
        return np.zeros(margin.size, dtype=int) if margin.blocks is None else margin.blocks

    def _sections(self, side: int) -> Indices:
        """A number for each line, shared by those of one block in one layer."""
        return self._layers(side) * self.margins[side].n_blocks + self._blocks(side)

    @property
    def copies(self) -> int:
        """How many times `Points` holds the columns."""
        return self.margins[ROWS].n_blocks

    @cached_property
    def has_level(self) -> bool:
        """Whether the level is a parameter. A penalty spares it, which centres held effects."""
        absorbed = any(margin.free for margin in self.margins) and not self.tied
        return self.scales and (self.held or not absorbed) and not self.profiled

    @property
    def level_side(self) -> int:
        """The side whose effects a constant is to be added to."""
        return ROWS if self.margins[ROWS].free and not self.tied else COLUMNS

    @property
    def level_holder(self) -> str | None:
        """The block that can scale every rate at once."""
        if self.profiled or not self.scales:
            return None
        return LEVEL if self.has_level else NAMES[not self.margins[ROWS].free]

    @cached_property
    def blocks(self) -> list[Block]:
        rows, columns = self.margins
        n_columns = columns.size * self.copies
        blocks = []
        if self.has_level:
            blocks.append(Block(LEVEL, (COLUMNS,), width=1, span=1, design=np.ones((n_columns, 1))))
        if columns.on:
            sides = SIDES if self.tied else (COLUMNS,)
            blocks.append(
                Block(NAMES[COLUMNS], sides, 1, n_columns, fixed=columns.fixed, ridge=self.held)
            )
        if rows.on and not (self.tied or self.profiled):
            blocks.append(
                Block(NAMES[ROWS], (ROWS,), 1, rows.size, fixed=rows.fixed, ridge=self.held)
            )
        return blocks

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        return x[..., 0, :, :] + y[..., 0, :, :]

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        out.rows.fill(1)
        out.columns.fill(1)
        return STRAIGHT

    def product(self, x: Floats, y: Floats, smoothing: float, rounding: float) -> Product:
        return Product(Points(x[:0], y[:0]), Points(x[0], y[0]))

    def chain(self, side: int, slots: Floats, total: Floats, moments: Floats) -> Floats:
        return total[None]

    @staticmethod
    def equalise(effects: Points) -> None:
        """Tie the sides' effects again, in place, after a constant has passed between them."""
        mean = (effects.rows + effects.columns) / 2
        effects.rows[...] = mean
        effects.columns[...] = mean

    def blocked_moves(self, side: int) -> int:
        """Each of a side's fixed effects blocks a move of the map. The level makes up for one."""
        fixed = self.margins[side].fixed
        return 0 if fixed is None else int((~np.isnan(fixed)).sum()) - self.scales

    def determined(self, cells: Cells) -> tuple[Mask, Mask]:
        """For each side, the effects that have cells to be fitted to: (lines, blocks)."""
        rows = cells.sizes > 0
        columns = cells.transposed.sizes > 0
        return (rows | columns,) * 2 if self.tied else (rows, columns)

    def unexplained(
        self, cells: Cells, places: Places, values: Floats, fitted: Mask | slice = slice(None)
    ) -> Floats:
        """The residuals of `values`, (places, any), from least squares on the `fitted` places."""
        design = self._design_matrix(cells, places)
        used = design[fitted]
        normal = used.T.tocsr() @ used
        preconditioner = sparse.diags_array(ratio(np.ones(1), normal.diagonal()))
        solutions = used.T @ values[fitted]  # The right-hand sides, each solved in place.
        for column, size in zip(solutions.T, np.linalg.norm(values, axis=0), strict=True):
            limits: Any = {"rtol": _SOLVED, "atol": _SOLVED * size + _TINY}
            most = _MOST_PASSES * len(column)
            column[:] = cg(normal, column, M=preconditioner, maxiter=most, **limits)[0]
        return np.asarray(values - design @ solutions)

    def _design_matrix(self, cells: Cells, places: Places) -> Any:
        """Sparse (places, effects) indicators of the free effects that each place has."""
        n_places = len(places.rows)
        groups = cells.groups(places), cells.transposed.groups(Places(*places[::-1]))
        n_groups = cells.rows.live.size, cells.columns.live.size
        sides = []
        for margin, group, size in zip(self.margins, groups, n_groups, strict=True):
            if margin.fixed is None:
                free = np.full(n_places, margin.on)
            else:
                free = np.isnan(margin.fixed)[group]
            entries = free * 1.0, (np.arange(n_places), group)
            sides.append(sparse.csr_array(entries, (n_places, size)))
        parts = [sides[ROWS] + sides[COLUMNS]] if self.tied else sides
        if self._main_is_apart:
            parts.append(sparse.csr_array(np.ones((n_places, 1))))
        return sparse.hstack(parts, "csr")

    @property
    def _main_is_apart(self) -> bool:
        """Whether there is a main effect that neither side's effects can take up."""
        return self.main and not any(margin.free for margin in self.margins)

    def count(self, cells: Cells) -> int:
        count = int(self._main_is_apart)
        determined = self.determined(cells)
        for side in (COLUMNS,) if self.tied else SIDES:
            margin = self.margins[side]
            count += int(determined[side].sum()) * margin.on
            if margin.fixed is not None:
                count -= int((~np.isnan(margin.fixed)).sum())
        if self.both and not self.tied:
            count -= self._passing_constants(determined[ROWS])
        return count

    def _passing_constants(self, rows_determined: Mask) -> int:
        """One can pass between the sides' effects in each pair of blocks of each layer.

        A fixed effect on either side of the pair stops that.
        """
        rows, columns = self.margins
        if self.n_layers * rows.n_blocks * columns.n_blocks == 1:
            return int(self.both_free)
        sections = self._sections(ROWS)
        order = np.argsort(sections, kind="stable")
        present, firsts = np.unique(sections[order], return_index=True)
        pairs = np.logical_or.reduceat(rows_determined[order], firsts)  # (sections, column blocks)
        if rows.fixed is not None:
            pairs[np.isin(present, sections[~np.isnan(rows.fixed)])] = False
        if columns.fixed is not None:
            met = present[:, None] // rows.n_blocks * columns.n_blocks + np.arange(pairs.shape[1])
            pairs[np.isin(met, self._sections(COLUMNS)[~np.isnan(columns.fixed)])] = False
        return int(pairs.sum())

    def count_is_rank(self, cells: Cells) -> bool:
        plain = all(margin.blocks is None and margin.fixed is None for margin in self.margins)
        return plain and not self.tied and cells.complete

    def escape(self, cells: Cells, likelihood: Likelihood) -> Escape | None:
        if not self.both:
            return None
        fixed = [
            None if margin.fixed is None else np.flatnonzero(~np.isnan(margin.fixed))
            for margin in self.margins
        ]
        lines = connectivity.runaway(cells, likelihood.ceiling, fixed, self.main, self.tied)
        return lines and Escape("the effects can fit some cells ever better by running off", *lines)

    def packed(self, slots: Points, *, change: bool) -> Mapping[str, Floats]:
        parameters = {block.name: np.zeros((len(slots.rows), block.span)) for block in self.blocks}
        for side, margin in enumerate(self.margins):
            values = slots[side][:, 0]
            if self.has_level or (margin.fixed is not None and (self.scales or change)):
                if margin.fixed is None:
                    level = values.mean(axis=1, keepdims=True)
                else:
                    level = np.nanmean(values - margin.fixed * (not change), axis=1, keepdims=True)
                values = values - level
                if self.level_holder:
                    parameters[self.level_holder] += level
            if (name := NAMES[COLUMNS if self.tied else side]) in parameters:
                parameters[name] += values / 2 if self.tied else values
        return parameters

    def centre(self, effects: Points, weights: Points, cells: Cells, first: int) -> float:
        """Centre each side's (lines, blocks) in place, and return the main effect.

        Without one, the level goes to the `first` side that can hold it.
        """
        order = first, 1 - first
        determined = self.determined(cells)
        shares = [weights[side][:, None] * determined[side] for side in SIDES]
        partitioned = [side for side in order[::-1] if self.margins[side].blocks is not None]
        if partitioned or (self.layers and not self.tied):
            side = partitioned[0] if partitioned else COLUMNS
            self._centre_by_section(side, effects, shares[side])
        level = sum(self._centre_side(side, effects[side], shares[side]) for side in order)
        if self.tied:
            effects.columns[...] = effects.rows
        if self.main:
            return level
        holders = [side for side in order if self.margins[side].free]
        for side in holders if self.tied else holders[:1]:
            effects[side][...] += level / (1 + self.tied)
        return 0.0

    def _centre_side(self, side: int, effects: Floats, shares: Floats) -> float:
        """Subtract and return the mean, or what brings the fixed effects back to their values."""
        margin = self.margins[side]
        if margin.fixed is None:
            mean = float(np.vdot(np.where(shares > 0, effects, 0), shares) / shares.sum())
            effects[...] = effects - mean if margin.on else 0
        else:
            mean = float(np.nanmean(effects[:, 0] - margin.fixed))
            effects[:, 0] = np.where(np.isnan(margin.fixed), effects[:, 0] - mean, margin.fixed)
        return mean

    def _centre_by_section(self, side: int, effects: Points, shares: Floats) -> None:
        """Move a side's mean effect in each block of each layer to the other side's effects."""
        if not self.margins[side].free:
            return
        other = 1 - side
        sections = self._sections(side)
        n_blocks = self.margins[side].n_blocks
        shape = self.n_layers * n_blocks, self.margins[other].n_blocks
        totals = np.zeros(shape)
        total_shares = np.zeros(shape)
        np.add.at(totals, sections, shares * np.where(shares != 0, effects[side], 0))
        np.add.at(total_shares, sections, shares)
        means = ratio(totals, total_shares)
        effects[side][...] -= means[sections]
        by_layer = means.reshape(self.n_layers, n_blocks, -1)
        effects[other][...] += by_layer[self._layers(other), :, self._blocks(other)]

    def of_rows(self, rows: Indices) -> Self | None:
        row_margin, column_margin = self.margins
        if self.tied or row_margin.fixed is not None:
            return None
        return replace(self, margins=(row_margin.only(rows), column_margin))
