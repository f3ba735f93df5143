"""The nodes' weights for rows whose laws differ, and the parameters in which they do.

The nodes are the same for all. A row's weights are its own normal density at them, scaled to sum
to 1, so they stay a proper law however narrow it is or however far out.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, sums
from egm_core.model.background import Background
from egm_core.model.law import LEAST_VARIANCE, Law, Populations
from egm_core.solver.reduced.posteriors import LogWeights, posteriors

_ROUGH_ERROR = 2.0  # Of a mean or a spread, times the root of the number of rows behind it.
_SLACK = 0.05  # A group that has no spread may come to rest with a root so far below 0.


def powers_of(z: Floats) -> Floats:
    """(nodes, p + p * p): each node, and then its outer product."""
    return np.hstack([z, (z[:, :, None] * z[:, None]).reshape(len(z), -1)])


class Slopes(NamedTuple):
    """Of some rows' losses, in each one's own mean and covariance."""

    means: Floats  # (rows, p)
    covariances: Floats  # (rows, p, p)


class Priors:
    """Of rows under a law that has populations. Rows of one kind share theirs."""

    def __init__(self, law: Law, background: Background, precision: Any = float) -> None:
        assert law.populations
        z, log_weights = law.nodes
        self.powers = powers_of(z)
        self.distinct, self.kinds = background.kinds
        groups = self.distinct.groups
        precisions = np.linalg.inv(law.populations.covariances)
        self._precisions = precisions[groups]
        self._means = law.populations.means_of(self.distinct)
        linear = np.vecdot(self._precisions, self._means[:, None])
        excess = (precisions - np.eye(len(law.mean))).reshape(len(precisions), -1)
        densities = LogWeights(log_weights, self.powers, np.hstack([linear, -excess[groups] / 2]))
        # A prior is the posterior of a row that has no answers.
        no_answers = np.empty((len(groups), 0))
        self._by_piece = partial(
            posteriors, no_answers, np.empty((len(z), 0), precision), densities
        )
        log_totals = np.empty(len(groups))
        self.moments = np.empty((len(groups), self.powers.shape[1]))  # The means of the powers.
        for prior in self._by_piece():
            log_totals[prior.piece.patterns] = prior.log_likelihoods
            self.moments[prior.piece.patterns] = prior.means(self.powers)
        assert densities.tilts is not None
        self.log_weights = densities._replace(
            tilts=densities.tilts[self.kinds], constants=-log_totals[self.kinds]
        )

    def pooled(self, weights: Floats) -> Floats:
        """The nodes' weights over all the rows, which have these weights."""
        shares = np.bincount(self.kinds, weights)[:, None] / weights.sum()
        parts = [prior.shared_out(shares[prior.piece.patterns]) for prior in self._by_piece()]
        return np.asarray(np.sum(parts, axis=0)[:, 0])

    def slopes(self, kinds: Indices | slice, gaps: Floats) -> Slopes:
        """From the prior `moments` less the posterior ones, for rows of these kinds."""
        precisions = self._precisions[kinds]
        p = precisions.shape[-1]
        crossed = gaps[:, :p, None] * self._means[kinds, None]
        in_precisions = (crossed + crossed.mT - gaps[:, p:].reshape(-1, p, p)) / 2
        in_means = np.vecdot(precisions, gaps[:, None, :p])
        return Slopes(in_means, -precisions @ in_precisions @ precisions)


def log_weights_for(law: Law, background: Background | None) -> LogWeights:
    if background and law.populations:
        return Priors(law, background).log_weights
    z, log_weights = law.nodes
    return LogWeights(log_weights, z)


class PopulationParameters:
    """Departures from an `origin` that leave the groups' mean and their mean root as they are.

    Those two belong to the law as a whole, or to the map. First come a shift and a change of the
    triangular root for each group but the largest, and then slopes on the whitened covariates.
    """

    def __init__(self, background: Background, origin: Populations) -> None:
        self._origin = origin
        self._whitening = background.whitening
        n_groups, self._p = origin.means.shape
        others = np.arange(n_groups) != background.shares.argmax()
        self._contrasts = (np.eye(n_groups) - background.shares)[:, others]
        self._upper = np.triu_indices(self._p)
        values, vectors = np.linalg.eigh(origin.covariances)
        roots = np.sqrt((values - LEAST_VARIANCE).clip(0))[..., None] * vectors.mT
        triangular = np.asarray(np.linalg.qr(roots, mode="r"))
        # With a positive diagonal in every group, the contrasts move them against each other.
        signs = np.where(np.einsum("gkk->gk", triangular) < 0, -1, 1)
        self._roots = triangular * signs[..., None]
        self._width = self._p + len(self._upper[0])
        self._of_groups = (n_groups - 1) * self._width
        self.size = self._of_groups + self._whitening.shape[1] * self._p
        n_slopes = self.size - self._of_groups
        by_group = np.repeat(background.sizes[others], self._width)
        sizes = np.append(by_group, np.full(n_slopes, background.sizes.sum()))
        self.scales: Floats = _ROUGH_ERROR / np.sqrt(sizes)

    def changes(self, phi: Floats) -> tuple[Floats, Floats, Floats]:
        """Of the means, the roots and the slopes. `phi` may have further axes in front."""
        batch = phi.shape[:-1]
        free = phi[..., : self._of_groups].reshape(*batch, len(self._contrasts) - 1, self._width)
        by_group = self._contrasts @ free
        roots = np.zeros((*batch, *self._roots.shape))
        roots[..., *self._upper] = by_group[..., self._p :]
        white = phi[..., self._of_groups :].reshape(*batch, self._whitening.shape[1], self._p)
        return by_group[..., : self._p], roots, self._whitening @ white

    def at(self, phi: Floats) -> Populations:
        means, roots, slopes = self.changes(phi)
        roots = self._roots + roots
        covariances = roots.mT @ roots + LEAST_VARIANCE * np.eye(self._p)
        return Populations(self._origin.means + means, covariances, self._origin.slopes + slopes)

    def barrier(self, phi: Floats) -> tuple[float, Floats]:
        """Half the sum of squares by which the roots' diagonals are negative, with its gradient.

        A covariance is blind to their signs. With one reversed, the mean root holds no scale.
        """
        roots = self._roots + self.changes(phi)[1]
        excess = (roots * np.eye(self._p) + _SLACK).clip(max=0)
        by_group = np.hstack([np.zeros((len(roots), self._p)), excess[:, *self._upper]])
        gradient = np.zeros(self.size)
        gradient[: self._of_groups] = (self._contrasts.T @ by_group).ravel()
        return float(np.vdot(excess, excess)) / 2, gradient

    def gradient(self, phi: Floats, rows: Background, slopes: Slopes) -> Floats:
        """Of the sum of these rows' losses."""
        by_row = self._in_groups(phi, rows, slopes)
        by_group = [sums(rows.groups, column, len(self._contrasts)) for column in by_row.T]
        in_slopes = self._whitening.T @ (rows.covariates.T @ slopes.means)
        return np.append(self._contrasts.T @ np.array(by_group).T, in_slopes)

    def scores(self, phi: Floats, rows: Background, slopes: Slopes) -> Floats:
        """(rows, size): the gradient of each one's loss."""
        contrasts = self._contrasts[rows.groups, :, None]
        in_groups = contrasts * self._in_groups(phi, rows, slopes)[:, None]
        in_slopes = (rows.covariates @ self._whitening)[..., None] * slopes.means[:, None]
        return np.hstack([part.reshape(len(rows.groups), -1) for part in (in_groups, in_slopes)])

    def _in_groups(self, phi: Floats, rows: Background, slopes: Slopes) -> Floats:
        """(rows, width): the slopes in the mean and in the root of each row's group."""
        roots = (self._roots + self.changes(phi)[1])[rows.groups]
        return np.hstack([slopes.means, (2 * roots @ slopes.covariances)[:, *self._upper]])
