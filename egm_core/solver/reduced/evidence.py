"""What the patterns' answers say of each node, as the factors of one product.

In any geometry those are the answers and the columns' log chances. Where the log rates are linear
in a row's point, far narrower factors give the same product.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from egm_core.arrays import Floats
from egm_core.model.likelihoods import Groups
from egm_core.solver.reduced.patterns import Patterns
from egm_core.solver.reduced.posteriors import LogWeights, log_chances_in_blocks


class Evidence(ABC):
    """A pattern's log-likelihood at a node is of_patterns @ of_nodes.T, and what `added_to` adds.

    That leaves out its answers times `at_centre`, which is the same at every node.
    """

    of_patterns: Any  # (patterns, any), dense or sparse.
    of_nodes: Floats  # (nodes, any)
    at_centre: Floats  # (columns,)

    @property
    @abstractmethod
    def chances(self) -> Floats:
        """(nodes, columns): of each column within its block."""

    def added_to(self, log_weights: LogWeights) -> LogWeights:
        return log_weights

    @abstractmethod
    def residuals(self, shares: Floats, moments: Floats) -> Floats:
        """(nodes, columns): the slopes in the log rates of the patterns' losses at the nodes.

        Each pattern has a weight at each node. `shares` is the sum of those times `of_patterns`,
        (nodes, any), and `moments` their sum times 1 and times z, (patterns, 1 + dimensions).
        """


class ByColumn(Evidence):
    """From the log rates at every node."""

    def __init__(self, patterns: Patterns, blocks: Groups, log_rates: Floats) -> None:
        self._blocks = blocks
        self.of_patterns = patterns.answers
        self.of_nodes = log_chances_in_blocks(log_rates, blocks)
        self.at_centre = np.zeros(log_rates.shape[1])

    @cached_property
    def chances(self) -> Floats:
        return np.exp(self.of_nodes)

    def residuals(self, shares: Floats, moments: Floats) -> Floats:
        return self.chances * self._blocks.spread(self._blocks.add_up(shares)) - shares


class ByScore(Evidence):
    """From log rates that are `design` @ `coefficients`, where the design is 1 and then z.

    A pattern then counts only by the blocks that it answered, and by its answers' summed slopes.
    """

    def __init__(
        self, patterns: Patterns, blocks: Groups, design: Floats, coefficients: Floats
    ) -> None:
        """Arrays by node have the design's precision."""
        self._patterns = patterns
        self._blocks = blocks
        self._design = design
        # Each block is measured from its chances at z = 0, so that single precision loses little.
        self.at_centre = log_chances_in_blocks(coefficients[:1], blocks)[0]
        slopes = coefficients[1:]
        self._slopes = slopes - blocks.spread(blocks.add_up(slopes * np.exp(self.at_centre)))
        self._rates = design @ np.vstack([self.at_centre, self._slopes], dtype=design.dtype)
        np.exp(self._rates, out=self._rates)
        self._totals = blocks.add_up(self._rates).clip(np.finfo(design.dtype).tiny)
        self.of_patterns = patterns.booklets.of_patterns
        self.of_nodes = -np.log(self._totals) @ patterns.booklets.totals.T

    @cached_property
    def chances(self) -> Floats:
        return self._rates / self._blocks.spread(self._totals)

    def added_to(self, log_weights: LogWeights) -> LogWeights:
        return log_weights.tilted(self._patterns.answers @ self._slopes.T)

    def residuals(self, shares: Floats, moments: Floats) -> Floats:
        """The answers are not shared out. Any with the same sums over the design do as well."""
        design = self._design
        sums = moments.T @ self._patterns.answers
        factors = shares @ self._patterns.booklets.totals / self._totals
        residuals = self._blocks.spread(factors.astype(design.dtype, copy=False))
        residuals *= self._rates
        residuals -= design @ np.linalg.solve(design.T @ design, sums).astype(design.dtype)
        return residuals
