"""New rows under the law of a marginal fit. Each is at the mean of its posterior."""

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data import Covariates, Table
from egm_core.fitted.laws import law_from
from egm_core.fitted.prediction.facing import Facing
from egm_core.kernels.groups import all_on_offer
from egm_core.model.background import Background
from egm_core.schema.laws import RowLaw
from egm_core.solver.reduced.posteriors import NODE_SMOOTHING, log_chances_in_blocks, posteriors
from egm_core.solver.reduced.priors import log_weights_for


class RowPosteriors:
    def __init__(self, law: RowLaw, coding: Covariates | None, means: list[float] | None) -> None:
        """`coding` and `means` are those of its covariates."""
        self._law = law_from(law)
        self._nodes = self._law.mean + self._law.nodes[0] @ self._law.root
        self._background = None if means is None else _background(law, coding, np.array(means))

    @property
    def has_background(self) -> bool:
        """Then a row's group and covariates place it even if it has no answers."""
        return self._background is not None

    def log_chances(self, facing: Facing, rest: Floats, blocks: Indices) -> Floats:
        """(nodes, columns). Every answer in a block is taken to have been on offer."""
        log_rates = facing.values(self._nodes, NODE_SMOOTHING) + rest
        return log_chances_in_blocks(log_rates, all_on_offer(blocks, int(blocks.max()) + 1))

    def means(self, counts: Floats, log_chances: Floats, table: Table) -> Floats:
        """(rows, dimensions), from (rows, columns). `table` has the rows' groups and covariates."""
        background = self._background and self._background.of_new_rows(table, ("rows",))
        by_piece = posteriors(counts, log_chances, log_weights_for(self._law, background))
        return np.vstack([posterior.means(self._nodes) for posterior in by_piece])


def _background(law: RowLaw, coding: Covariates | None, means: Floats) -> Background:
    """Of no rows, with all that is needed to take in new ones."""
    named = coding or Covariates((), np.zeros((0, 0)))
    slopes = law.weights.slopes if law.weights else []
    sizes = np.array(law.groups.sizes if law.groups else [1])
    no_rows = np.zeros(0, dtype=int)
    return Background(
        no_rows,
        no_rows,
        named.values,
        labels=tuple(law.groups.labels) if law.groups else (),
        sizes=sizes,
        shares=sizes / sizes.sum(),
        named=named,
        centre=means,
        spreads=np.ones(len(means)),
        independent=np.array([slope is not None for slope in slopes], dtype=bool),
        whitening=np.eye(len(means)),
    )
