"""A page of a fit's cells in the table's order, at the cost of that page's rows alone."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from egm_core.arrays import Indices
from egm_core.fitted.fit import Fit
from egm_core.kernels.observed import Observed
from egm_core.model.cells import Cells
from egm_core.model.design import Design
from egm_core.runtime.threads import ALONE


class _Index(NamedTuple):
    cells: Cells  # With the table's rows as its rows, and its lines in the table's order.
    rows: Indices  # Their positions in the table.
    columns: Indices
    starts: Indices  # How many cells come before each row, and then how many there are.


_INDEXES: WeakKeyDictionary[Fit, _Index] = WeakKeyDictionary()


def in_table_order(fit: Fit, first: int, count: int) -> tuple[Observed, int]:
    """And how many cells there are. A symmetric table's pairs count once."""
    if fit not in _INDEXES:
        _INDEXES[fit] = _index(fit.design)
    cells, rows, columns, starts = _INDEXES[fit]
    top = min(int(starts.searchsorted(first, side="right")) - 1, len(rows) - 1)
    band = slice(top, min(max(int(starts.searchsorted(first + count)), top + 1), len(rows)))
    places = cells.observed_places(band)
    counts = cells.observed_counts(band)
    i = rows[places.rows]
    j = columns[places.columns]
    listed = np.lexsort((j, i))
    if fit.design.task.symmetric:
        listed = listed[i[listed] < j[listed]]
    page = listed[first - starts[top] :][:count]
    logs = fit.log_rates_at(i[page], j[page]) if len(page) else np.empty(0)
    return Observed(i[page], j[page], counts[page], logs), int(starts[-1])


def _index(design: Design) -> _Index:
    cells = design.cells.unweighted
    kept = (design.rows.kept, design.columns.kept)
    if design.transposed or any((np.diff(lines) < 0).any() for lines in kept):
        cells = cells.transposed if design.transposed else cells
        cells = cells.take(np.argsort(kept[0]), np.argsort(kept[1]), ALONE)
    rows, columns = map(np.sort, kept)
    sizes = cells.sizes.sum(axis=1).astype(np.int64)
    for band in cells.bands() if design.task.symmetric else ():
        if cells.full:
            sizes[band] = (cells.observed(band) & (rows[band, None] < columns)).sum(axis=1)
        else:
            i, j = cells.observed_places(band)
            upper = i[rows[i] < columns[j]] - band.start
            sizes[band] = np.bincount(upper, minlength=len(sizes[band]))
    return _Index(cells, rows, columns, np.append(0, sizes.cumsum()))
