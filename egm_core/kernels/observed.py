"""The observed cells with their fitted values, a few rows at a time, in the table's own terms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, xlogy

from egm_core.arrays import Floats, Indices, Mask, pieces
from egm_core.model.design import Design
from egm_core.model.parameters import Parameters

_PIECE_CELLS = 250_000


class Observed(NamedTuple):
    i: Indices  # Positions among the rows' labels.
    j: Indices
    counts: Floats
    logs: Floats  # Log rates, or log odds if `binary`.
    binary: bool

    def only(self, chosen: Mask | Indices) -> "Observed":
        return Observed(
            self.i[chosen], self.j[chosen], self.counts[chosen], self.logs[chosen], self.binary
        )

    @property
    def fitted(self) -> Floats:
        return expit(self.logs) if self.binary else np.exp(self.logs)

    @property
    def variances(self) -> Floats:
        return self.fitted * expit(-self.logs) if self.binary else self.fitted

    @property
    def deviances(self) -> Floats:
        n = self.counts
        if self.binary:
            return 2 * np.logaddexp(0, (1 - 2 * n) * self.logs)
        return np.maximum(2 * (xlogy(n, n) - n * self.logs - n + self.fitted), 0)


def joined(parts: list[Observed]) -> Observed:
    i, j, counts, logs = (np.concatenate([part[k] for part in parts]) for k in range(4))
    return Observed(i, j, counts, logs, parts[0].binary)


def observed_cells(design: Design, parameters: Parameters) -> Iterator[Observed]:
    """A piece holds whole rows of the solver's. A symmetric table's pairs come twice."""
    cells, n = design.cells, design.cells.shape[0]
    oriented = parameters.transposed() if design.transposed else parameters
    kept = oriented.take(design.axes[0].kept, design.axes[1].kept)
    width = cells.shape[1] if cells.full else cells.sizes.sum() / n
    for rows in pieces(0, n, max(1, int(_PIECE_CELLS / width))):
        within = cells.counted.within(rows)
        if cells.full:
            observed = cells.observed(rows)
            matrix = cells.sparse(cells.counted, cells.counts, rows).toarray()
            i, j = np.nonzero(observed)
            i, counts, logs = i + rows.start, matrix[observed], kept.log_rates(rows)[observed]
        else:
            zeros = cells.listed.only(cells.listed.within(rows))
            i, j = map(np.append, cells.counted.only(within), zeros)
            counts, logs = (
                np.pad(cells.counts[within], (0, len(zeros.rows))),
                kept.log_rates_at(i, j),
            )
        places = design.axes[0].kept[i], design.axes[1].kept[j]
        logs += cells.offsets(i, j)
        yield Observed(
            places[design.transposed], places[not design.transposed], counts, logs, cells.binary
        )
