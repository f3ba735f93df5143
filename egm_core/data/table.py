"""A labelled table of counts, held as the cells that differ from its background."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from egm_core.arrays import Floats, Indices, Mask, grouped, places_in
from egm_core.data import checks, row_data
from egm_core.data.cell_data import CellData, ListedCells
from egm_core.data.checks import Labels
from egm_core.data.meetings import Meetings
from egm_core.data.text_covariates import Baselines, side_by_side, terms_in
from egm_core.data.times import Times
from egm_core.data.weighted_cases import WeightedCases
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, InvalidTableError, Place, quoted
from egm_core.schema.validation import validated

Absent = Literal["zero", "missing"]
# How it was given. A list of cells may leave out a whole row or column, and a matrix cannot.
Form = Literal["matrix", "cells", "records", "choices"]
Cell = tuple[Any, Any, float | None]
Matrix = ArrayLike | Sequence[Sequence[float | None]]


class Covariates(NamedTuple):
    names: Labels
    values: Floats  # (labels, names)
    # For each name, the variable that it stands for, if some are a text variable's indicators.
    variables: Labels = ()
    baselines: Baselines = ()

    def by_variable(self) -> dict[str, list[int]]:
        """The positions of each variable's names. It is tested as one term."""
        found: dict[str, list[int]] = {}
        for position, variable in enumerate(self.variables or self.names):
            found.setdefault(variable, []).append(position)
        return found


@dataclass(frozen=True, eq=False)
class Table:
    """Build one with a `from_` function, which checks its input. No cell is stored twice."""

    rows: Labels
    columns: Labels
    row_index: Indices
    column_index: Indices
    values: Floats  # NaN is a missing cell.
    absent: Absent = "zero"
    form: Form = "matrix"
    column_blocks: Labels | None = None  # Each column's variable, or the table that it came from.
    row_covariates: Covariates | None = None
    column_covariates: Covariates | None = None
    cell_covariates: CellData | None = None
    evenness: float = 0.0  # Of a list of contests: the sum of share * (1 - share), 1/4 for a tie.
    # Each has these rows and columns, in this order. The table's own counts are then their sum.
    layers: "dict[str, Table] | None" = None
    meetings: Meetings | None = None  # That list itself.
    absent_is_stated: bool = True  # If not, a family of answers takes absent cells as unanswered.
    repeats: int = 0  # Cells given to `from_cells` that were added to an earlier one.
    case_weights: Floats | None = None  # Each row's sampling weight, as given.
    groups: Labels | None = None  # Each row's.
    # Of contests, rankings or choices that have case weights. The counts are then weighted sums.
    weighted_cases: WeightedCases | None = None
    times: Times | None = None  # Of each row: a set that was chosen from, or a row in one period.
    owners: Labels | None = None  # Of rows in periods, which are called "owner (time)".
    ordered_variables: Labels = ()  # Of records: those whose answers are in a stated order.

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def has_time(self) -> bool:
        return bool(self.times or (self.meetings and self.meetings.times))

    @property
    def background(self) -> float:
        return 0.0 if self.absent == "zero" else np.nan

    def dense(self) -> Floats:
        """The counts as a matrix, NaN where a cell is missing."""
        checks.check_size(*self.shape, len(self.rows) * len(self.columns))
        counts = np.full(self.shape, self.background)
        counts[self.row_index, self.column_index] = self.values
        return counts

    def at(self, i: Indices, j: Indices) -> Floats:
        """The counts of the cells (i[k], j[k])."""
        m = np.int64(len(self.columns))
        order, keys = self._sorted
        found = keys.searchsorted(wanted := i * m + j)
        stored = np.append(self.values, np.nan)[order[found]]
        return np.where(keys[found] == wanted, stored, self.background)

    @cached_property
    def _sorted(self) -> tuple[Indices, Indices]:
        """The stored cells in order, and their keys. One more is past every cell."""
        n, m = self.shape
        keys = np.append(self.row_index * np.int64(m) + self.column_index, n * m)
        return (order := np.argsort(keys)), keys[order]

    def cell_name(self, position: int) -> str:
        row = self.row_index[position]
        column = self.column_index[position]
        return f"row {self.rows[row]!r}, column {self.columns[column]!r}"

    def transposed(self) -> Self:
        if self.weighted_cases:
            message = "A list with case weights cannot be transposed. Leave `transpose` out."
            raise InvalidTableError(message, ("table",))
        return replace(
            self,
            rows=self.columns,
            columns=self.rows,
            row_index=self.column_index,
            column_index=self.row_index,
            form="matrix" if self.form == "matrix" else "cells",
            column_blocks=None,
            meetings=None,
            case_weights=None,
            groups=None,
            times=None,
            owners=None,
            ordered_variables=(),
            row_covariates=self.column_covariates,
            column_covariates=self.row_covariates,
            cell_covariates=self.cell_covariates and self.cell_covariates.transposed(),
            layers=self.layers
            and {name: layer.transposed() for name, layer in self.layers.items()},
        )

    def only(self, stored: Mask | Indices) -> Self:
        """With some of its stored cells."""
        i = self.row_index[stored]
        j = self.column_index[stored]
        values = self.values[stored]
        return replace(self, row_index=i, column_index=j, values=values)

    @classmethod
    def from_counts(
        cls,
        counts: Matrix,
        rows: Iterable[object] | None = None,
        columns: Iterable[object] | None = None,
    ) -> Self:
        """From a matrix, dense or SciPy sparse, in which None or NaN is missing.

        Labels default to "1", "2", ...; a square table labelled on one side uses them for both.
        """
        place = ("table", "counts")
        rows = None if rows is None else checks.unique_labels(rows, "rows")
        columns = None if columns is None else checks.unique_labels(columns, "columns")
        checks.check_rectangular(counts, rows, place)
        sparse = hasattr(counts, "tocoo")
        matrix: Any = counts if sparse else checks.as_floats(counts, place)
        if len(matrix.shape) != 2 or 0 in matrix.shape:
            raise InvalidTableError("Counts must be a matrix with at least one cell.", place)
        n, m = matrix.shape
        checks.check_size(n, m, matrix.nnz if sparse else int(np.count_nonzero(matrix)))
        checks.check_grid(n, m)
        if n == m and len(given := rows or columns or ()) == n:
            rows = rows or given
            columns = columns or given
        row_labels = checks.one_label_each(rows, n, "rows")
        column_labels = checks.one_label_each(columns, m, "columns")
        if sparse:
            matrix = checks.as_sparse_floats(matrix).tocoo(copy=False)
            i = matrix.row
            j = matrix.col
            values = matrix.data
        else:
            is_stored = np.ascontiguousarray(matrix != 0)
            i, j = places_in(is_stored)
            values = matrix[is_stored]
        checks.check_counts(
            values,
            lambda k: (row_labels[i[k]], column_labels[j[k]], (*place, int(i[k]), int(j[k]))),
        )
        i = i.astype(np.int32, copy=False)
        j = j.astype(np.int32, copy=False)
        return cls(row_labels, column_labels, i, j, values)

    @classmethod
    def from_cells(cls, cells: Iterable[Cell], absent: Absent | None = None) -> Self:
        """From (row, column, count) triples. Repeats add up, and a count of None is missing.

        Unless `absent` says, a cell that is not listed is a count of zero, or an unanswered item.
        """
        validated(Absent | None, absent, ("table", "absent"))
        if hasattr(cells, "columns"):  # Its lines would be its columns' names.
            raise InvalidTableError("Read a frame with read_table(frame, layout='long').")
        listed = list(cells)
        place = ("table", "cells")
        rows, i = checks.numbered((cell[0] for cell in listed), place)
        columns, j = checks.numbered((cell[1] for cell in listed), place)
        values = checks.as_floats([cell[2] for cell in listed], place)
        table = cls(rows, columns, i, j, values, absent or "zero", "cells").added_up(place)
        repeats = len(listed) - len(table.values)
        return replace(table, absent_is_stated=absent is not None, repeats=repeats)

    def added_up(self, place: Place) -> Self:
        """Check the cells, which are as listed at `place`, and merge those that repeat."""
        i = self.row_index
        j = self.column_index
        values = self.values
        if not len(values):
            raise InvalidTableError("The list is empty, so there is nothing to fit.", place)
        checks.check_size(*self.shape, len(values))
        checks.check_counts(values, lambda k: (self.rows[i[k]], self.columns[j[k]], (*place, k, 2)))
        keys = i.astype(np.int64) * len(self.columns) + j
        first, which = grouped(keys)
        totals = np.bincount(which, weights=values).astype(float)
        if np.isnan(totals).any() and (clash := np.isnan(totals[which]) & ~np.isnan(values)).any():
            raise InvalidTableError(
                f"The cell in {self.cell_name(int(clash.argmax()))} is listed both as missing and "
                "with a count. Remove one of the two.",
                (*place, int(clash.argmax())),
            )
        return replace(self, row_index=i[first], column_index=j[first], values=totals)

    def with_covariates(
        self,
        side: Literal["rows", "columns"],
        names: Iterable[object],
        values: Matrix,
        labels: Iterable[object] | None = None,
        variables: Iterable[object] | None = None,
        baselines: Baselines = (),
    ) -> Self:
        """Make that side's points linear in these. `labels` says whose each line of values is.

        Text becomes indicators. For indicators that are ready made, `variables` has the variable
        that each name stands for, and `baselines` the level of each that has no indicator.
        """
        field = f"{side[:-1]}_covariates"
        if side == "rows" and self.owners:
            message = "Rows that move take no covariates. Leave them out, or fit one period."
            raise InvalidTableError(message, ("table", field))
        side_labels = getattr(self, side)
        place = ("table", field, "values")
        given = side_labels if labels is None else checks.unique_labels(labels, field)
        covariates = checks.unique_labels(names, field)
        checks.check_rectangular(values, given, place)
        owners = () if variables is None else tuple(map(str, variables))
        terms = terms_in(covariates, values, place)
        if owners and (terms or len(owners) != len(covariates)):
            raise InvalidTableError(
                "`variables` needs one entry for each name, and values that are all numbers. "
                "Correct it, or leave it out.",
                ("table", field, "variables"),
            )
        if terms:
            covariates, values, owners, baselines = side_by_side(terms)
            checks.unique_labels(covariates, field)
        matrix = checks.as_floats(values, place)
        if matrix.shape != (len(given), len(covariates)):
            raise InvalidTableError(
                f"The covariates need {len(given)} lines of {len(covariates)} values: one line for "
                f"each of the {side}, and one value for each name.",
                place,
            )
        if not 1 <= len(covariates) <= limits.MAX_COVARIATES:
            raise InvalidTableError(f"Give from 1 to {limits.MAX_COVARIATES} covariates.", place)
        position = {label: k for k, label in enumerate(given)}
        if lacking := [label for label in side_labels if label not in position]:
            raise InvalidTableError(f"There are no covariates for {quoted(lacking)}.", place)
        matrix = matrix[[position[label] for label in side_labels]]
        if (bad := np.argwhere(~(np.abs(matrix) < limits.MAX_COVARIATE))).size:
            label = side_labels[bad[0][0]]
            k = int(bad[0][1])
            name = (owners or covariates)[k]
            k = [term.variable for term in terms].index(name) if terms else k
            raise InvalidTableError(
                f"Covariate {name!r} of {label!r} is missing or not finite. "
                f"Fill it in, or leave {label!r} out.",
                (*place, position[label], k),
            )
        change: dict[str, Any] = {field: Covariates(covariates, matrix, owners, baselines)}
        return replace(self, **change)

    def with_case_weights(self, weights: Iterable[Any] | Mapping[Any, Any]) -> Self:
        """A sampling weight for each row of answers or scores, in their order or by label."""
        if self.meetings or self.form == "choices":
            raise InvalidTableError(
                "This table has added up its contests, rankings or choices, so it is too late to "
                "weight them. Give `case_weights` with the list, or read the file again with the "
                "role `case_weight`.",
                row_data.WEIGHTS_PLACE,
            )
        given = row_data.in_order_of(self.rows, weights, row_data.WEIGHTS_PLACE)
        checked = row_data.checked_weights(given, lambda row: f"row {self.rows[row]!r}")
        return replace(self, case_weights=checked)

    def with_groups(self, groups: Iterable[Any] | Mapping[Any, Any]) -> Self:
        """A label for each row, in their order or by row. Each group gets a law of its own."""
        given = row_data.in_order_of(self.rows, groups, row_data.GROUPS_PLACE)
        return replace(self, groups=row_data.checked_groups(given, self.rows))

    def with_row_data_of(self, other: "Table") -> Self:
        """With the covariates, weights and groups of another form of the same rows."""
        return replace(
            self,
            row_covariates=other.row_covariates,
            case_weights=other.case_weights,
            groups=other.groups,
            times=other.times,
            owners=other.owners,
        )

    def with_cell_covariates(
        self,
        names: Iterable[object],
        values: Matrix,
        cells: Iterable[Sequence[Any]] | ListedCells | None = None,
    ) -> Self:
        """A line of values for each of `cells`, which begin with a row's and a column's label.

        Without them, a line for each cell of the table, row by row.
        """
        if self.meetings:
            raise InvalidTableError(
                "Contests take their covariates in from_contests, or by the role covariates.",
                ("table", "cell_covariates"),
            )
        if cells is None and self.form == "cells":
            raise InvalidTableError(
                "This table was given as a list, so name the cell of each line in `cells`.",
                ("table", "cell_covariates"),
            )
        data = CellData.checked(names, values, self.rows, self.columns, cells)
        return replace(self, cell_covariates=data)

    def squared(self, needer: str, place: Place) -> Self:
        """With the same labels on both sides, in the rows' order."""
        if self.rows == self.columns:
            return self
        rows = set(self.rows)
        columns = set(self.columns)
        only_rows = [label for label in self.rows if label not in columns]
        only_columns = [label for label in self.columns if label not in rows]
        unmatched = " ".join(
            f"Only the {side} have {quoted(labels)}."
            for side, labels in (("rows", only_rows), ("columns", only_columns))
            if labels
        )
        plain = not (self.row_covariates or self.column_covariates or self.column_blocks)
        if unmatched and not (self.form == "cells" and plain):
            raise InvalidModelError(
                f"{needer} needs a square table whose rows and columns carry the same labels, and "
                f"this one is {len(rows)} by {len(columns)}. {unmatched} Make the labels agree.",
                place,
            )
        labels, moved = checks.numbered(self.columns, place, known=self.rows)
        order = np.argsort(moved)
        blocks = self.column_blocks
        covariates = self.column_covariates
        return replace(
            self,
            rows=labels,
            columns=labels,
            column_index=moved[self.column_index],
            column_blocks=blocks and tuple(blocks[k] for k in order),
            column_covariates=covariates and covariates._replace(values=covariates.values[order]),
        )
