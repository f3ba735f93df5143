"""Any page of cells is a slice of all of them, however it is found."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from egm_core import Restored, Table, fit, fitted_cells
from egm_core.fitted import residuals
from egm_core.kernels import observed

COUNTS = np.random.default_rng(0).poisson(4, (9, 9)).astype(float)
HOLED = np.where(np.random.default_rng(1).random((9, 9)) < 0.15, np.nan, COUNTS)
HOLED[2] = 0
LISTED = [(i, j, COUNTS[i, j] + COUNTS[j, i]) for i in range(9) for j in range(9) if (i + j) % 4]
UNDIRECTED = {"family": "network", "directed": False, "dimensions": 1}
CASES = {
    "tall": (Table.from_counts(HOLED[:, :4]), {}),
    "wide": (Table.from_counts(HOLED[:4]), {}),
    "all alike": (Table.from_counts(np.ones((7, 5))), {}),
    "blocks": (Table.from_counts(HOLED), {"column_blocks": list("abcabcabc")}),
    "blocks of rows": (Table.from_counts(HOLED), {"row_blocks": list("abcabcabc")}),
    "listed": (Table.from_cells(LISTED, "missing"), {}),
    "undirected": (Table.from_counts(COUNTS + COUNTS.T), UNDIRECTED),
    "undirected and listed": (Table.from_cells(LISTED, "missing"), UNDIRECTED),
    "contests": (Table.from_counts(COUNTS), {"family": "bradley_terry"}),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("order", ["table", "pearson", "deviance"])
def test_pages_are_slices_of_a_plain_sort(name, order, monkeypatch):
    table, model = CASES[name]
    own = Restored(
        table, fit(table, starts=1, **(model if "family" in model else model | {"dimensions": 0}))
    )
    monkeypatch.setattr(residuals, "_AHEAD", 2)
    monkeypatch.setattr(
        "egm_core.fitted.fit.observed_cells", partial(observed.observed_cells, size=9)
    )
    cells = observed.joined(list(residuals.cells_of(own)))
    sizes = np.abs(residuals.residuals(own, cells, order)) * (order != "table")
    cells = cells.only(np.lexsort((cells.j, cells.i, -sizes)))
    rows, columns = own.translation.view.cell_labels(own.design)
    for first in range(0, len(sizes) + 8, 5):
        page, total = fitted_cells(own, order, first, 5)
        wanted = cells.only(slice(first, first + 5))
        assert total == len(sizes)
        assert [(cell.row, cell.column, cell.observed) for cell in page] == [
            (rows[i], columns[j], count) for i, j, count, _ in zip(*wanted, strict=True)
        ]
        means = own.design.problem.likelihood.means(wanted.logs)
        assert_allclose([cell.fitted for cell in page], means)
