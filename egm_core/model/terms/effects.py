"""main effect + row effect + column effect. A line has one in each block of the other side."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from egm_core.arrays import Floats, Indices, Mask, ratio, sums
from egm_core.model import connectivity
from egm_core.model.cells import Cells, Places
from egm_core.model.likelihoods import Likelihood
from egm_core.model.pairs import Pairs
from egm_core.model.plan import Plan, Side
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.terms.base import STRAIGHT, Bends, Block, Escape, Product, Term

LEVEL, NAMES = "level", ("row effects", "column effects")
# Least squares on the effects take a few iterations, or one for each effect on a chain of cells.
_SOLVED, _MOST_PASSES, _TINY = 1e-12, 4, 1e-300


class Margin(NamedTuple):
    """The rows or the columns."""

    size: int
    on: bool  # Whether it has effects.
    blocks: Indices | None = None
    n_blocks: int = 1
    fixed: Floats | None = None  # Its known effects, NaN where free.

    @classmethod
    def of(cls, side: Side) -> "Margin":
        partition = side.axis.partition
        n_blocks = len(partition.names) if partition else 1
        return cls(len(side.axis.kept), side.has_effects, side.blocks, n_blocks, side.fixed_effects)

    @property
    def free(self) -> bool:
        """Whether all its effects can move, and so take up any term in this side alone."""
        return self.on and self.fixed is None


@dataclass(frozen=True, eq=False)
class Effects(Term):
    margins: tuple[Margin, Margin]
    main: bool = True
    tied: bool = False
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
        width, found = columns.size * self.copies, []
        if self.has_level:
            found.append(Block(LEVEL, (COLUMNS,), 1, 1, np.ones((width, 1))))
        if columns.on:
            sides = SIDES if self.tied else (COLUMNS,)
            found.append(Block(NAMES[COLUMNS], sides, 1, width, None, columns.fixed, self.held))
        if rows.on and not (self.tied or self.profiled):
            found.append(Block(NAMES[ROWS], (ROWS,), 1, rows.size, None, rows.fixed, self.held))
        return found

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        return x[..., 0, :, :] + y[..., 0, :, :]

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        out.rows.fill(1)
        out.columns.fill(1)
        return STRAIGHT

    def product(self, x: Floats, y: Floats, smoothing: float, rounding: float) -> Product:
        return Product(Points(x[:0], y[:0]), Points(x[0], y[0]))

    def chain(self, side: int, own: Floats, total: Floats, moments: Floats) -> Floats:
        return total[None]

    def blocked_moves(self, side: int) -> int:
        """Each of a side's fixed effects blocks a move of the map. The level makes up for one."""
        fixed = self.margins[side].fixed
        return 0 if fixed is None else int((~np.isnan(fixed)).sum()) - self.scales

    def determined(self, cells: Cells) -> tuple[Mask, Mask]:
        """For each side, the effects that have cells to be fitted to: (lines, blocks)."""
        rows, columns = cells.sizes > 0, cells.transposed.sizes > 0
        return (rows | columns,) * 2 if self.tied else (rows, columns)

    def unexplained(
        self, cells: Cells, places: Places, values: Floats, fitted: Mask | slice = slice(None)
    ) -> Floats:
        """What is left of each column of `values`, after least squares on some of the places."""
        groups = cells.groups(places), cells.transposed.groups(Places(*places[::-1]))
        sizes, every = (cells.rows.live.size, cells.columns.live.size), np.arange(len(values))
        sides = []
        for margin, own, size in zip(self.margins, groups, sizes, strict=True):
            free = (
                np.ones(len(own)) * margin.on
                if margin.fixed is None
                else np.isnan(margin.fixed)[own]
            )
            sides.append(sparse.csr_array((free * 1.0, (every, own)), (len(own), size)))
        parts = [sides[0] + sides[1]] if self.tied else sides
        if self.main and not any(margin.free for margin in self.margins):
            parts.append(sparse.csr_array(np.ones((len(values), 1))))
        design = sparse.hstack(parts, "csr")
        used = design[fitted]
        normal, solved = used.T.tocsr() @ used, used.T @ values[fitted]
        scaled = sparse.diags_array(ratio(np.ones(1), normal.diagonal()))
        for pulls, size in zip(solved.T, np.linalg.norm(values, axis=0), strict=True):
            limits: Any = {"rtol": _SOLVED, "atol": _SOLVED * size + _TINY}
            pulls[:] = cg(normal, pulls, M=scaled, maxiter=_MOST_PASSES * len(pulls), **limits)[0]
        return np.asarray(values - design @ solved)

    def count(self, cells: Cells) -> int:
        count, determined = int(self.main and not any(m.free for m in self.margins)), 0
        masks = self.determined(cells)
        for margin, mask in zip(self.margins[self.tied :], masks[self.tied :], strict=True):
            determined += int(mask.sum()) * margin.on
            determined -= 0 if margin.fixed is None else int((~np.isnan(margin.fixed)).sum())
        if self.both_free and not self.tied:
            # A constant can pass between the two sides' effects in each pair of blocks.
            i, k = masks[ROWS].nonzero()
            panels = cells.rows.blocks[i] * masks[ROWS].shape[1] + k
            count -= int(np.count_nonzero(np.bincount(panels))) + self.n_layers - 1
        return count + determined

    def count_is_rank(self, cells: Cells) -> bool:
        plain = all(margin.blocks is None and margin.fixed is None for margin in self.margins)
        return plain and not self.tied and cells.complete

    def escape(self, cells: Cells, likelihood: Likelihood) -> Escape | None:
        if not self.both:
            return None
        fixed = [
            None if m.fixed is None else np.flatnonzero(~np.isnan(m.fixed)) for m in self.margins
        ]
        lines = connectivity.runaway(cells, likelihood.ceiling, fixed, self.main, self.tied)
        return lines and Escape("the effects can fit some cells ever better by running off", *lines)

    def packed(self, own: Points, *, change: bool) -> Mapping[str, Floats]:
        found = {block.name: np.zeros((len(own.rows), block.span)) for block in self.blocks}
        for side, margin in enumerate(self.margins):
            values = own[side][:, 0]
            if self.has_level or (margin.fixed is not None and (self.scales or change)):
                if margin.fixed is None:
                    level = values.mean(axis=1, keepdims=True)
                else:
                    level = np.nanmean(values - margin.fixed * (not change), axis=1, keepdims=True)
                values = values - level
                if self.level_holder:
                    found[self.level_holder] += level
            if (name := NAMES[COLUMNS if self.tied else side]) in found:
                found[name] += values / 2 if self.tied else values
        return found

    def centre(self, effects: Points, weights: Points, cells: Cells, first: int) -> float:
        """Centre each side's (lines, blocks) in place, and return the main effect.

        Without one, the level goes to the `first` side that can hold it.
        """
        order, determined = (first, 1 - first), self.determined(cells)
        shares = [own[:, None] * mask for own, mask in zip(weights, determined, strict=True)]
        if partitioned := [side for side in order[::-1] if self.margins[side].blocks is not None]:
            self._centre_by_block(partitioned[0], effects, shares[partitioned[0]], cells)
        if self.layers and not self.tied:  # A layer's level is in its rows' effects.
            (rows, columns), share, count = self.layers, shares[COLUMNS][:, 0], self.n_layers
            known = np.where(share > 0, effects.columns[:, 0], 0)
            means = ratio(sums(columns, share * known, count), sums(columns, share, count))
            effects.columns[:, 0] -= means[columns]
            effects.rows[:, 0] += means[rows]
        level = 0.0
        for margin, own, share in ((self.margins[k], effects[k], shares[k]) for k in order):
            if margin.fixed is None:
                mean = float(np.vdot(np.where(share > 0, own, 0), share) / share.sum())
                own[...] = own - mean if margin.on else 0
            else:
                mean = float(np.nanmean(own[:, 0] - margin.fixed))
                own[:, 0] = np.where(np.isnan(margin.fixed), own[:, 0] - mean, margin.fixed)
            level += mean
        if self.tied:
            effects.columns[...] = effects.rows
        if self.main:
            return level
        holders = [side for side in order if self.margins[side].free]
        for side in holders if self.tied else holders[:1]:
            effects[side][...] += level / (1 + self.tied)
        return 0.0

    def _centre_by_block(self, side: int, effects: Points, shares: Floats, cells: Cells) -> None:
        """Move the mean of a side's effects in each block to the other's effects for that block."""
        if not self.margins[side].free:
            return
        blocks = cells.rows.blocks, cells.columns.blocks
        above, below = np.zeros((2, self.margins[side].n_blocks, self.margins[1 - side].n_blocks))
        np.add.at(above, blocks[side], shares * np.where(shares != 0, effects[side], 0))
        np.add.at(below, blocks[side], shares)
        means = ratio(above, below)
        effects[side][...] -= means[blocks[side]]
        effects[1 - side][...] += means.T[blocks[1 - side]]

    def of_rows(self, rows: Indices) -> Self | None:
        own, columns = self.margins
        if self.tied or own.fixed is not None:
            return None
        blocks = None if own.blocks is None else own.blocks[rows]
        return replace(self, margins=(own._replace(size=len(rows), blocks=blocks), columns))
