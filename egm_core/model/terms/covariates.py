"""Cell covariates: z_ij . gamma, as in uniform association and gravity models.

Each coefficient is a slot that all the columns share, in units near the covariate's spread.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy
from scipy.linalg import null_space

from egm_core.arrays import Floats, Indices, Mask, listed
from egm_core.data import CellData
from egm_core.model.cells import Cells, Places
from egm_core.model.likelihoods import Likelihood
from egm_core.model.pairs import Listed, Pairs, sum_of_products
from egm_core.model.points import COLUMNS, ROWS, Points
from egm_core.model.restrictions import (
    DEPENDENT,
    are_plainly_independent,
    independent_of,
    rounding_of,
)
from egm_core.model.task import Task
from egm_core.model.terms.base import STRAIGHT, Bends, Block, Escape
from egm_core.model.terms.by_cell import CellTerm, CellValues
from egm_core.model.terms.effects import Effects
from egm_core.schema.base import Note, Report
from egm_core.schema.errors import quoted
from egm_core.schema.parameters import Coefficients

_NEGLIGIBLE = DEPENDENT**0.5  # A change of a log rate or a coefficient that is only rounding.
_SAMPLED_CELLS = 3_000  # They take no time, and show most covariates to be independent.


@dataclass(frozen=True, eq=False)
class CellCovariates(CellTerm):
    """Its arrays are over the covariates that are `used`."""

    effects: Effects
    used: Indices  # Those that add to the effects and to the covariates before them.
    scales: Floats  # Powers of two, so that a coefficient is reported to the last digit.
    means: Floats
    separating: Mask  # Together these can empty some cells, at no cost elsewhere.
    emptied: tuple[Mask, Mask]  # The rows and the columns of those cells.
    centred: bool = False  # Whether `means` are subtracted, as they are while it is solved.

    noun = "cell covariates"
    place = ("table", "cell_covariates")

    @staticmethod
    def source(task: Task) -> CellData | None:
        return task.table.cell_covariates

    @classmethod
    def suited(cls, data: CellValues, task: Task, cells: Cells, effects: Effects) -> Self:
        """Find the covariates that add anything, and any zeros that they can single out."""
        values = data.observed(cells).T  # (cells, covariates)
        means = values.mean(axis=0) * effects.scales
        spreads = np.sqrt([np.vecdot(gaps, gaps) / len(gaps) for gaps in (values - means).T])
        spreads[spreads <= DEPENDENT**2 * np.abs(means)] = np.inf  # Constant but for rounding.
        rounding = rounding_of(_some_with_extremes(values)) / spreads

        # What some counted cells tell apart, they all do, and it can single out no zeros.
        sample = _some_counted(cells, effects)
        standard = (data.picked(Listed(*sample))[:, 0].T - means) / spreads
        if are_plainly_independent(
            effects.unexplained(cells, sample, standard) / len(values) ** 0.5, rounding
        ):
            every = np.arange(len(means))
            rows, columns = (np.zeros(size, dtype=bool) for size in cells.shape)
            return cls(data, effects, every, _scales(spreads), means, every < 0, (rows, columns))

        every_row = slice(0, cells.shape[0])
        places = cells.observed_places(every_row)
        standard = (data.picked(Listed(*places))[:, 0].T - means) / spreads
        residuals = effects.unexplained(cells, places, standard)
        _, independent = independent_of(
            residuals / len(residuals) ** 0.5,
            basis=residuals[:, :0],
            rounding=rounding,
            kept=task.keeps(data.names),
        )
        used = np.flatnonzero(independent)

        is_zero = cells.observed_counts(every_row) == 0
        separating = np.zeros(len(used), dtype=bool)
        falls = np.zeros(len(is_zero))  # Of each log rate, in the separating direction.
        if is_zero.any() and len(used):
            residuals = effects.unexplained(cells, places, standard[:, used], ~is_zero)
            direction = _separation(residuals[~is_zero], residuals[is_zero])
            separating = np.abs(direction) > _NEGLIGIBLE
            falls[is_zero] = -residuals[is_zero] @ direction
        i, j = places.only(falls > _NEGLIGIBLE)
        emptied = np.isin(np.arange(cells.shape[0]), i), np.isin(np.arange(cells.shape[1]), j)
        return cls(data, effects, used, _scales(spreads[used]), means[used], separating, emptied)

    @property
    def widths(self) -> tuple[int, int]:
        return 0, len(self.used)

    @property
    def present(self) -> bool:
        return bool(len(self.used))

    @cached_property
    def blocks(self) -> list[Block]:
        ones = np.ones((self.data.shape[1], 1))
        ridges = self.held * self.separating
        return [
            Block(f"covariate {k}", (COLUMNS,), 1, 1, ones, ridge=ridge, spread=1.0, first=(0, k))
            for k, ridge in enumerate(ridges.tolist())
        ]

    @cached_property
    def _standard(self) -> CellValues:
        """The covariates that are used, in the units of their slots."""
        values = self.data.values[self.used]
        for own, mean, scale in zip(values, self.means * self.centred, self.scales, strict=True):
            own -= mean
            own /= scale
        return replace(self.data, values=values)

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        return sum_of_products(y, self._standard.at(pairs))

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        out.columns[...] = self._standard.at(pairs)
        return STRAIGHT

    def solved(self) -> Self:
        """A covariate far from 0, such as a year, would otherwise be nearly the level itself."""
        return replace(self, centred=True)

    def surplus(self, slots: Points) -> Points:
        lines = Points(*(np.zeros(side.shape[1]) for side in slots))
        lines[self.effects.level_side][:] = -(self.means / self.scales) @ slots.columns[:, 0]
        return lines

    def escape(self, cells: Cells, likelihood: Likelihood) -> Escape | None:
        if not (names := [self.data.names[k] for k in self.used[self.separating]]):
            return None
        cause = f"the cell covariate{'s' * (len(names) > 1)} {quoted(names)} can single out zeros"
        return Escape(cause, *self.emptied)

    def report(self, slots: Points, weights: Points) -> dict[str, Report]:
        values = np.full(len(self.data.names), np.nan)
        values[self.used] = slots.columns[:, 0] / self.scales
        return {"coefficients": Coefficients(names=list(self.data.names), values=listed(values))}

    def restore(self, reports: Mapping[str, Any], out: Points) -> None:
        if given := reports.get("coefficients"):
            values = dict(zip(given.names, given.values, strict=True))
            known = [values.get(self.data.names[k]) or 0.0 for k in self.used]
            out.columns[...] = (known * self.scales)[:, None]

    def notes(self) -> Iterator[Note]:
        if names := [name for k, name in enumerate(self.data.names) if k not in self.used]:
            message = (
                "A cell covariate that the effects and the covariates before it account for adds "
                f"nothing, and gets no coefficient: {quoted(names, 20)}."
            )
            yield Note(code="redundant_covariate", message=message)


def _scales(spreads: Floats) -> Floats:
    return np.asarray(2 ** np.rint(np.log2(spreads)))


def _some_with_extremes(values: Floats) -> Floats:
    """Of (cells, covariates). The extremes show a covariate that is 0 in nearly every cell."""
    if len(values) <= _SAMPLED_CELLS:
        return values
    drawn = np.random.default_rng(0).integers(len(values), size=_SAMPLED_CELLS)
    return values[np.concatenate([drawn, values.argmin(axis=0), values.argmax(axis=0)]), :]


def _some_counted(cells: Cells, effects: Effects) -> Places:
    """The first rows' counted cells. With layers, those of one layer."""
    places = cells.counted
    if effects.layers:
        places = places.only((effects.layers[ROWS] == 0)[places.rows])
    return places.only(slice(_SAMPLED_CELLS))


def _separation(counted: Floats, zeros: Floats) -> Floats:
    """Coefficients that change no counted cell, and lower some zeros and raise none. Or zeros.

    The arguments are those cells' covariates, (cells, covariates).
    """
    root = np.linalg.qr(counted, mode="r") / (len(counted) + len(zeros)) ** 0.5
    # The last line sets the scale, in case the counted cells leave nothing at all.
    free = null_space(np.block([[root, 0 * root[:, :1]], [0 * root[:1], 1]]), DEPENDENT)[:-1]
    moves = np.unique(np.round(zeros @ free / _NEGLIGIBLE) * _NEGLIGIBLE, axis=0)
    if not moves.any():
        return np.zeros(counted.shape[1])
    best = scipy.optimize.linprog(moves.sum(axis=0), moves, np.zeros(len(moves)), bounds=(-1, 1))
    return np.asarray(free @ best.x * (best.fun < -_NEGLIGIBLE))
