"""The cells to fit, held sparsely. Nothing here is as large as rows times columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from egm_core.arrays import Floats, Indices, Mask, pieces, stable_order, sums
from egm_core.runtime.threads import Crew

_BAND_PLACES = 200_000  # Their working copies stay in the cache.
_DIGITS = 12  # Dividing a weight out again leaves rounding error beyond these.
_SPARSE_SHARE = 0.1  # A cell in a list costs about ten in a tile.
_MOST_BANDS = 16  # Each looks through all the places for its own.


class Places(NamedTuple):
    """Some cells: the k-th is in row `rows[k]` and column `columns[k]`."""

    rows: Indices
    columns: Indices

    def only(self, chosen: Mask | Indices | slice) -> "Places":
        return Places(self.rows[chosen], self.columns[chosen])

    def within(self, rows: slice) -> slice:
        """Where these rows' places are, if the places are sorted by row."""
        bounds = np.array([rows.start, rows.stop], dtype=self.rows.dtype)
        return slice(*self.rows.searchsorted(bounds).tolist())


class Lines(NamedTuple):
    """The rows or the columns. A group is one line's cells in one block of the other side."""

    blocks: Indices  # Each line's block.
    live: Mask  # (size, the other side's blocks): the groups that have not been set aside.
    # A row's key plus a column's orders the cells by their labels, however the lines are arranged.
    keys: Indices
    # Case weights, if the lines have any. A line's counts have been multiplied by its weight.
    weights: Floats | None = None

    def only(self, chosen: Indices) -> "Lines":
        weights = None if self.weights is None else self.weights[chosen]
        return Lines(self.blocks[chosen], self.live[chosen], self.keys[chosen], weights)


@dataclass(frozen=True, eq=False)
class Cells:
    """Each cell of a table is counted, an observed zero, or missing."""

    rows: Lines
    columns: Lines
    counted: Places  # The cells with a positive count.
    counts: Floats  # Theirs.
    # When `full`, a cell of live groups is observed unless it is listed. Otherwise it is
    # missing, unless it is counted or is listed as an observed zero.
    listed: Places
    full: bool
    weight: float = 1.0  # A half, if every observation stands in the table twice.
    empty_groups: int = 0  # Those of these lines that were set aside for holding only zeros.

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows.blocks), len(self.columns.blocks)

    @cached_property
    def complete(self) -> bool:
        """Whether every cell is observed."""
        all_live = self.rows.live.all() and self.columns.live.all()
        return self.full and not len(self.listed.rows) and bool(all_live)

    @cached_property
    def transposed(self) -> "Cells":
        """The same cells the other way round. Its places are no longer sorted by row."""
        return replace(
            self,
            rows=self.columns,
            columns=self.rows,
            counted=Places(*self.counted[::-1]),
            listed=Places(*self.listed[::-1]),
        )

    def groups(self, places: Places) -> Indices:
        """Each place's position among the rows' flattened groups."""
        if (n_blocks := self.rows.live.shape[1]) == 1:
            return places.rows
        groups: Indices = places.rows * n_blocks + self.columns.blocks.take(places.columns)
        return groups

    def by_group(self, places: Places, values: Floats | None = None) -> Floats:
        """The sum of the values, or else the number of places, in each of the rows' groups."""
        return sums(self.groups(places), values, self.rows.live.size).reshape(self.rows.live.shape)

    @cached_property
    def totals(self) -> Floats:
        """The count in each of the rows' groups, (rows, blocks of columns)."""
        return self.by_group(self.counted, self.counts)

    @property
    def case_weights(self) -> Floats:
        """Each row's. They are all 1 unless the table has some."""
        return np.ones(self.shape[0]) if self.rows.weights is None else self.rows.weights

    @property
    def log_weights(self) -> Floats:
        """(rows, 1): what its case weight adds to a row's effects, and so to its log rates."""
        return np.log(self.case_weights)[:, None]

    @property
    def unweighted(self) -> "Cells":
        """With the counts as they were observed."""
        if self.rows.weights is None:
            return self
        counts = (self.counts / self.rows.weights[self.counted.rows]).round(_DIGITS)
        return replace(self, rows=self.rows._replace(weights=None), counts=counts)

    @cached_property
    def holds_single_answers(self) -> bool:
        """Whether each of the rows' groups has one count of 1, or none."""
        return self.most_in_a_group == 1 and self.unweighted.least_count == 1

    @cached_property
    def most_in_a_group(self) -> float:
        """The largest total of the rows' groups, as it was observed."""
        totals = self.totals.max(axis=1) / self.case_weights.clip(np.finfo(float).tiny)
        return float(totals.max().round(_DIGITS))

    @cached_property
    def total(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def n_observed(self) -> float:
        return float(self.sizes.sum())

    @cached_property
    def count_sizes(self) -> tuple[float, float]:
        """The least positive count and the mean one, as they were observed."""
        observed = self.unweighted
        return observed.least_count, observed.total / len(observed.counts)

    @cached_property
    def has_fractions(self) -> bool:
        return bool((self.counts != np.rint(self.counts)).any())

    @cached_property
    def least_count(self) -> float:
        return float(self.counts.min())

    @cached_property
    def sizes(self) -> Indices:
        """How many cells are observed in each of the rows' groups."""
        if not self.full:
            return (self.by_group(self.counted) + self.by_group(self.listed)).astype(np.int32)
        if self.complete and self.rows.live.shape[1] == 1:
            return np.full(self.rows.live.shape, self.shape[1], np.int32)
        widths = np.zeros((self.rows.live.shape[1], self.columns.live.shape[1]), np.int32)
        np.add.at(widths, self.columns.blocks, self.columns.live.astype(np.int32))
        sizes: Indices = widths.T[self.rows.blocks]
        sizes *= self.rows.live
        if len(self.listed.rows):
            sizes -= self.by_group(self.listed).astype(np.int32)
        return sizes

    def alive(self, places: Places) -> Mask:
        """Whether neither of each place's groups has been set aside."""
        i, j = places
        rows = self.rows
        columns = self.columns
        return rows.live[i, columns.blocks[j]] & columns.live[j, rows.blocks[i]]

    def with_live(self, rows: Mask, columns: Mask) -> Self:
        """With the other groups set aside."""
        narrowed = replace(
            self, rows=self.rows._replace(live=rows), columns=self.columns._replace(live=columns)
        )
        kept = narrowed.alive(self.counted)
        chosen = slice(None) if kept.all() else kept
        return replace(
            narrowed,
            counted=self.counted.only(chosen),
            counts=self.counts[chosen],
            listed=self.listed.only(narrowed.alive(self.listed)),
        )

    def take(self, rows: Indices, columns: Indices, crew: Crew) -> Self:
        """Some lines in a new order, with the places sorted by row."""
        new_numbers = Places(*(np.full(size, -1, dtype=np.int32) for size in self.shape))
        new_numbers.rows[rows] = np.arange(len(rows))
        new_numbers.columns[columns] = np.arange(len(columns))
        counted, counts = _moved(self.counted, self.counts, new_numbers, crew)
        return replace(
            self,
            rows=self.rows.only(rows),
            columns=self.columns.only(columns),
            counted=counted,
            counts=counts,
            listed=_moved(self.listed, np.empty(0), new_numbers, crew)[0],
        )

    def listed_if_sparse(self) -> Self:
        """With its observed zeros listed, if most cells are missing. Sweeps then skip those."""
        if not self.full or self.n_observed > _SPARSE_SHARE * self.shape[0] * self.shape[1]:
            return self
        zeros = [
            self.observed_places(rows).only(self.observed_counts(rows) == 0)
            for rows in self.bands()
        ]
        listed = (np.concatenate(side).astype(np.int32) for side in zip(*zeros, strict=True))
        return replace(self, listed=Places(*listed), full=False)

    def of_rows(self, rows: Indices) -> Self:
        """As `take` with every column, for ascending rows. Sorted places then need no sorting."""
        chosen = np.isin(np.arange(self.shape[0]), rows)

        def moved(places: Places) -> tuple[Places, Mask]:
            starts = np.searchsorted(places.rows, np.arange(self.shape[0] + 1, dtype=np.int32))
            lengths = np.diff(starts)
            kept = chosen.repeat(lengths)
            renumbered = np.arange(len(rows), dtype=np.int32).repeat(lengths[rows])
            return Places(renumbered, places.columns[kept]), kept

        counted, kept = moved(self.counted)
        return replace(
            self,
            rows=self.rows.only(rows),
            counted=counted,
            counts=self.counts[kept],
            listed=moved(self.listed)[0],
        )

    def observed(self, rows: slice) -> Mask:
        """Which of these rows' cells are observed, as a matrix."""
        if self.complete:
            return np.ones((len(self.rows.blocks[rows]), self.shape[1]), dtype=bool)
        if self.full:
            observed = self.rows.live[rows][:, self.columns.blocks]
            observed &= self.columns.live.T[self.rows.blocks[rows]]
        else:
            observed = np.zeros((len(self.rows.blocks[rows]), self.shape[1]), dtype=bool)
        for places in (self.listed,) if self.full else (self.listed, self.counted):
            i, j = places.only(places.within(rows))
            observed.put((i - rows.start) * np.intp(self.shape[1]) + j, not self.full)
        return observed

    def bands(self, cells: int = _BAND_PLACES) -> list[slice]:
        """Runs of rows that each take about this many cells to go through."""
        n_rows, n_columns = self.shape
        width = n_columns if self.full else (len(self.counts) + len(self.listed.rows)) / n_rows
        return pieces(0, n_rows, max(1, int(cells / max(width, 1))))

    def observed_places(self, rows: slice) -> Places:
        """These rows' observed cells: by row if `full`, and otherwise with the counted first."""
        if self.full:  # This is four times quicker than `nonzero`.
            grids = np.indices((rows.stop - rows.start, self.shape[1]))
            grids[0] += rows.start
            return Places(*(self.at_observed(rows, grid) for grid in grids))
        counted, zeros = (
            places.only(places.within(rows)) for places in (self.counted, self.listed)
        )
        return Places(*map(np.append, counted, zeros))

    def observed_counts(self, rows: slice) -> Floats:
        """The counts at `observed_places`."""
        if self.full:
            return np.asarray(self.at_observed(rows, self.dense_counts(rows)))
        zeros = self.listed.within(rows)
        return np.append(self.counts[self.counted.within(rows)], np.zeros(zeros.stop - zeros.start))

    def at_observed(self, rows: slice, matrix: Any) -> Any:
        """The entries of these rows' matrix at `observed_places`, if `full`."""
        return matrix.ravel() if self.complete else matrix[self.observed(rows)]

    @cached_property
    def has_a_hub(self) -> bool:
        """A quick proof that the counts are one part: each row shares a column with the fullest."""
        i, j = self.counted
        hub = np.zeros(self.shape[1], dtype=bool)
        sizes = np.bincount(i)
        hub[j[i == sizes.argmax()]] = True
        return bool(np.count_nonzero(np.bincount(i[hub.take(j)])) == np.count_nonzero(sizes))

    def dense_counts(self, rows: slice) -> Floats:
        """These rows as a matrix, with 0 where a cell is not observed."""
        within = self.counted.within(rows)
        i, j = self.counted.only(within)
        matrix = np.zeros((rows.stop - rows.start, self.shape[1]))
        matrix.put((i - rows.start) * np.intp(self.shape[1]) + j, self.counts[within])
        return matrix

    def sparse(self, places: Places, values: Floats, rows: slice | None = None) -> Any:
        """Values at sorted places as a SciPy matrix, of all the rows or of some, with no copy."""
        rows = rows or slice(0, self.shape[0])
        starts = np.searchsorted(places.rows, np.arange(rows.start, rows.stop + 1, dtype=np.int32))
        within = slice(starts[0], starts[-1])
        # SciPy would copy what it can see to be a small part of a larger array.
        stored = (np.asarray(whole[within].data) for whole in (values, places.columns))
        return csr_array(
            (*stored, (starts - starts[0]).astype(np.int32)),
            shape=(rows.stop - rows.start, self.shape[1]),
        )

    def copy_of(self, places: Places) -> Indices:
        """Each place's column in `Points`, which holds them once for each block of rows."""
        if self.columns.live.shape[1] == 1:
            return places.columns
        return self.rows.blocks[places.rows] * self.shape[1] + places.columns


def _moved(
    places: Places, values: Floats, new_numbers: Places, crew: Crew
) -> tuple[Places, Floats]:
    """Renumbered and sorted, a band of rows at a time, with their values if they have any.

    `new_numbers` has one for each line, or -1 to drop it.
    """
    if not len(places.rows):
        return places, values
    n_rows, n_columns = map(len, new_numbers)
    n_bands = min(1 + len(places.rows) // _BAND_PLACES, _MOST_BANDS)
    row_bands = new_numbers.rows * n_bands // (new_numbers.rows.max() + 1)
    bands = row_bands.astype(np.int8)[places.rows]
    if (dropped := new_numbers.columns < 0).any():
        bands[dropped[places.columns]] = -1
    edges = [0, *accumulate(int(np.count_nonzero(bands == band)) for band in range(n_bands))]
    moved = Places(*(np.empty(edges[-1], dtype=np.int32) for _ in places))
    moved_values = np.empty(min(edges[-1], len(values)))

    def fill(band: int) -> None:
        source = np.flatnonzero(bands == band)
        target = slice(edges[band], edges[band + 1])
        i = new_numbers.rows.take(places.rows.take(source))
        j = new_numbers.columns.take(places.columns.take(source))
        order = stable_order(i * np.int64(n_columns) + j, n_rows * n_columns)
        moved.rows[target] = i.take(order)
        moved.columns[target] = j.take(order)
        if len(values):
            moved_values[target] = values.take(source.take(order))

    list(crew.in_order(fill, range(n_bands)))
    return moved, moved_values
