"""Least squares on abilities, when what is known is the gaps between pairs of players."""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.csgraph import connected_components

from egm_core.arrays import Floats


class Laplacian:
    """The cross product of a sparse (meetings, players), with 1 and -1 for a meeting's two players.

    Its only flat directions shift a whole league, and those are known from the graph. With them
    filled in, Cholesky's factor serves, at a hundredth of the cost of a pseudo-inverse.
    """

    def __init__(self, incidence: Any) -> None:
        self._incidence = incidence
        graph = incidence.T @ incidence
        n_leagues, leagues = connected_components(graph, directed=False)
        self.rank = int(len(leagues) - n_leagues)
        league_means = np.where(leagues[:, None] == leagues, 1 / np.bincount(leagues)[leagues], 0)
        self._factor = cho_factor(graph.toarray() + league_means, overwrite_a=True)

    def abilities(self, gaps: Floats) -> Floats:
        """Those nearest to each column of (meetings, any), with sum zero in each league."""
        pulls = self._incidence.T @ gaps
        return np.asarray(cho_solve(self._factor, pulls, check_finite=False))

    def unexplained(self, gaps: Floats) -> Floats:
        """What no abilities can account for."""
        return np.asarray(gaps - self._incidence @ self.abilities(gaps))
