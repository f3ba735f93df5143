"""For terms that are given numbers for each cell: finding, checking and keeping those."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import CellData
from egm_core.data.checks import Labels
from egm_core.model.cells import Cells, Places
from egm_core.model.folding import Folding
from egm_core.model.pairs import Grid, Listed, Pairs
from egm_core.model.plan import Plan
from egm_core.model.task import Task
from egm_core.model.terms.base import Term
from egm_core.model.terms.effects import Effects
from egm_core.schema.errors import InvalidModelError, InvalidTableError, Place

_LEAST_FILL = 0.25  # A matrix is much quicker to read than a list, and worth some empty room.


Chosen = tuple[Sequence[str], Indices]  # Labels, and the positions of some of them.


class Orientation(NamedTuple):
    """Which labels a problem's rows and columns have."""

    rows: Chosen
    columns: Chosen
    transposed: bool  # Then its rows are the table's columns.

    @classmethod
    def of(cls, plan: Plan) -> "Orientation":
        rows, columns = plan.axes
        return cls((rows.labels, rows.kept), (columns.labels, columns.kept), plan.transposed)

    def labels(self) -> tuple[list[str], list[str]]:
        """Those of the problem's rows, and of its columns."""
        rows, columns = ([labels[k] for k in kept.tolist()] for labels, kept in self[:2])
        return rows, columns

    def cell_name(self, i: int, j: int) -> str:
        """The problem's cell (i, j), as the user's table has it."""
        rows, columns = self.labels()
        labels = rows[i], columns[j]
        return f"row {labels[self.transposed]!r}, column {labels[not self.transposed]!r}"


@dataclass(frozen=True, eq=False)
class CellValues:
    """Numbers for some cells: as matrices, or as a list sorted by `keys`. The others get 0."""

    names: Labels
    shape: tuple[int, int]
    values: Floats  # (names, rows, columns), or (names, keys)
    given: Mask  # (rows, columns) or (keys,): the cells that have numbers.
    keys: Indices | None = None  # row * columns + column. The last is past every cell.
    # With layers, the keys are in any order, and a folded matrix has each cell's place among them.
    lookup: tuple[Folding, Indices] | None = None

    @classmethod
    def of(cls, source: CellData, lines: Orientation, folding: Folding | None) -> "CellValues":
        """Matched by label."""
        rows, columns = lines.labels()
        i, j = (source.transposed() if lines.transposed else source).among(rows, columns)
        inside = (i >= 0) & (j >= 0)
        chosen = slice(None) if inside.all() else inside
        shape = len(rows), len(columns)
        places = Places(i, j).only(chosen)
        return cls._listed(source.names, shape, places, source.values[chosen].T, folding)

    @classmethod
    def _listed(
        cls,
        names: Labels,
        shape: tuple[int, int],
        places: Places,
        values: Floats,
        folding: Folding | None = None,
    ) -> "CellValues":
        """From (names, places) values, in the form that suits how many cells they fill."""
        keys = places.rows * np.int64(shape[1]) + places.columns
        n_cells = shape[0] * shape[1]
        if len(keys) >= _LEAST_FILL * n_cells:
            matrices = np.zeros((len(names), n_cells))
            for matrix, numbers in zip(matrices, values, strict=True):
                matrix[keys] = numbers
            given = np.zeros(n_cells, dtype=bool)
            given[keys] = True
            return cls(names, shape, matrices.reshape(-1, *shape), given.reshape(shape))
        lookup = None
        order: Indices | slice = slice(None)
        if folding:
            lookup = folding, np.full(folding.shape, -1)
            lookup[1].put(folding.positions(*places), np.arange(len(keys)))
        else:
            order = keys.argsort()
        # A last entry of zeros stands for every cell that is not listed.
        padded = np.zeros((len(names), len(keys) + 1))
        padded[:, :-1] = values[:, order]
        given = np.arange(len(keys) + 1) < len(keys)
        return cls(names, shape, padded, given, np.append(keys[order], n_cells), lookup)

    def at(self, pairs: Pairs) -> Floats:
        """These cells' numbers, (names, *pairs.shape)."""
        values: Floats = pairs.constant(self, self.picked)
        return values

    def picked(self, pairs: Pairs) -> Floats:
        """As `at`, but the pairs do not keep them."""
        values: Floats = self._picked(self.values, pairs)
        return values

    def observed(self, cells: Cells) -> Floats:
        """The numbers of all the observed cells, (names, cells), in some order."""
        if self.keys is not None and len(self.keys) == cells.n_observed + 1:
            return self.values[:, :-1]
        return self.picked(Listed(*cells.observed_places(slice(0, cells.shape[0]))))[:, 0]

    def known(self, pairs: Pairs) -> Mask:
        """Which of these cells have numbers."""
        known: Mask = self._picked(self.given, pairs)
        return known

    def _picked(self, stored: Any, pairs: Pairs) -> Any:
        """These cells' entries of `values` or of `given`."""
        if self.keys is None and isinstance(pairs, Grid):
            return pairs.pick(stored)
        i, j = pairs.indices
        wanted = i * np.int64(self.shape[1]) + j
        if self.keys is None:
            return stored.reshape(*stored.shape[:-2], math.prod(self.shape)).take(wanted, axis=-1)
        if self.lookup:
            found = self.lookup[1].take(self.lookup[0].positions(i, j))
        else:
            found = self.keys.searchsorted(wanted)
        return stored.take(np.where(self.keys[found] == wanted, found, -1), axis=-1)

    def of_rows(self, rows: Indices) -> "CellValues":
        """Of some ascending rows."""
        shape = len(rows), self.shape[1]
        if self.keys is None:
            return CellValues(self.names, shape, self.values[:, rows], self.given[rows])
        i, j = np.divmod(self.keys, shape[1])
        kept = np.isin(i, rows)
        places = Places(rows.searchsorted(i[kept]), j[kept])
        return self._listed(self.names, shape, places, self.values[:, kept])


@dataclass(frozen=True, eq=False)
class CellTerm(Term):
    """A subclass in this folder joins every model whose task has a `source` for it."""

    data: CellValues

    noun: ClassVar[str]  # What a cell may lack.
    place: ClassVar[Place]  # Where a request gives it.

    @staticmethod
    @abstractmethod
    def source(task: Task) -> CellData | None:
        """The numbers that the task gives it, if any."""

    @classmethod
    def suited(cls, data: CellValues, task: Task, cells: Cells, effects: Effects) -> Self:
        """The term for these cells, all of which have data."""
        return cls(data)

    @classmethod
    def build(cls, plan: Plan, cells: Cells, effects: Effects) -> Self | None:
        """The term, if the task has numbers for it. Every observed cell must then have them."""
        task = plan.task
        if (source := cls.source(task)) is None:
            return None
        lines = Orientation.of(plan)
        data = CellValues.of(source, lines, effects.folding)
        for rows in cells.bands():
            i, j = cells.observed_places(rows)
            if not (known := data.known(Listed(i, j))[0]).all():
                k = int(known.argmin())
                error = InvalidTableError if cls.place[0] == "table" else InvalidModelError
                raise error(
                    f"The cell in {lines.cell_name(i[k], j[k])} is observed, but has no "
                    f"{cls.noun}. Give it {cls.noun}, or mark the cell as missing"
                    + ("." if task.table.form == "matrix" else ": set `absent` to 'missing'."),
                    cls.place,
                )
        return cls.suited(data, task, cells, effects)

    def has_data(self, pairs: Pairs) -> Mask:
        return self.data.known(pairs)

    def of_rows(self, rows: Indices) -> Self:
        return replace(self, data=self.data.of_rows(rows))
