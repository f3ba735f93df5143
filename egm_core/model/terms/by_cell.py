"""For terms that are given numbers for each cell: finding, checking and keeping those."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import CellData
from egm_core.data.checks import Labels
from egm_core.model.cells import Cells
from egm_core.model.pairs import Listed, Pairs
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

    @classmethod
    def of(cls, names: Labels, sources: Sequence[CellData], lines: Orientation) -> "CellValues":
        """Matched by label. Where several sources have a cell, the first one counts."""
        rows, columns = lines.labels()
        keys = []
        values = []
        shape = len(rows), len(columns)
        for source in sources:
            i, j = (source.transposed() if lines.transposed else source).among(rows, columns)
            inside = (i >= 0) & (j >= 0)
            keys.append((i * np.int64(shape[1]) + j)[inside])
            values.append(source.values[inside].T[[source.names.index(name) for name in names]])
        return cls._listed(names, shape, np.concatenate(keys), np.hstack(values))

    @classmethod
    def _listed(
        cls, names: Labels, shape: tuple[int, int], keys: Indices, values: Floats
    ) -> "CellValues":
        """From (names, keys) values, in the form that suits how many cells they fill."""
        keys, first = np.unique(keys, return_index=True)
        n_cells = shape[0] * shape[1]
        if len(keys) < _LEAST_FILL * n_cells:
            # A last entry of zeros stands for every cell that is not listed.
            padded = np.pad(values[:, first], ((0, 0), (0, 1)))
            given = np.arange(len(keys) + 1) < len(keys)
            return cls(names, shape, padded, given, np.append(keys, n_cells))
        matrices = np.zeros((len(names), n_cells))
        matrices[:, keys] = values[:, first]
        given = np.zeros(n_cells, dtype=bool)
        given[keys] = True
        return cls(names, shape, matrices.reshape(-1, *shape), given.reshape(shape))

    def at(self, pairs: Pairs) -> Floats:
        """These cells' numbers, (names, *pairs.shape)."""
        values: Floats = pairs.constant(self, lambda pairs: self._picked(self.values, pairs))
        return values

    def known(self, pairs: Pairs) -> Mask:
        """Which of these cells have numbers."""
        known: Mask = self._picked(self.given, pairs)
        return known

    def _picked(self, stored: Any, pairs: Pairs) -> Any:
        """These cells' entries of `values` or of `given`."""
        if self.keys is None:
            return pairs.pick(stored)
        i, j = pairs.indices
        wanted = i * np.int64(self.shape[1]) + j
        found = self.keys.searchsorted(wanted)
        return stored.take(np.where(self.keys[found] == wanted, found, -1), axis=-1)

    def of_rows(self, rows: Indices) -> "CellValues":
        """Of some ascending rows."""
        shape = len(rows), self.shape[1]
        if self.keys is None:
            return CellValues(self.names, shape, self.values[:, rows], self.given[rows])
        i, j = np.divmod(self.keys, shape[1])
        kept = np.isin(i, rows)
        keys = rows.searchsorted(i[kept]) * shape[1] + j[kept]
        return self._listed(self.names, shape, keys, self.values[:, kept])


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
        data = CellValues.of(source.names, [source], lines)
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
