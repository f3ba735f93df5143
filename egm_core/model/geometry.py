"""The three interactions and their exact derivatives.

Every array leads with an axis over starts. Coordinates are (starts, dimensions, size).
Derivatives are those of f = sum(rate - count * log rate), which is half the deviance plus a
constant, in each point's own parameters: its effect, then its coordinates.
"""

from typing import NamedTuple, Protocol

import numpy as np

from egm_core.arrays import Floats
from egm_core.model.structure import Points
from egm_core.schema.specification import Geometry


class Derivatives(NamedTuple):
    """With q = 1 + dimensions, n rows and m columns. Two rows share no term, nor two columns."""

    gradient: Points
    rows: Floats  # (starts, q, q, n): each row's own block of the Hessian.
    columns: Floats  # (starts, q, q, m)
    cross: Floats  # (starts, q, n, q, m)
    fisher: Points  # The diagonal of the Hessian's expectation, which is never negative.
    # (starts, q m, q m): subtract it from the columns' part, if groups' effects are minimised out.
    coupling: Floats | None = None


class Interaction(Protocol):
    def values(self, x: Floats, y: Floats, smoothing: float) -> Floats:
        """(starts, n, m)."""

    def gradient(self, points: Points, weights: Floats, smoothing: float) -> Points:
        """The gradient of sum(weight * log rate)."""

    def derivatives(
        self, points: Points, rates: Floats, residuals: Floats, smoothing: float
    ) -> Derivatives:
        """`residuals` is rates - counts. With zeros there, the Hessian is Fisher's information."""


class InnerProduct:
    def values(self, x: Floats, y: Floats, smoothing: float) -> Floats:
        return x.mT @ y

    def gradient(self, points: Points, weights: Floats, smoothing: float) -> Points:
        x, y = self._slopes(points)
        return Points(y @ weights.mT, x @ weights)

    @staticmethod
    def _slopes(points: Points) -> Points:
        """The log rate's slope in a column's parameters is (1, x), and in a row's (1, y)."""
        x, y = slopes = points.copy()
        x[:, 0] = y[:, 0] = 1
        return slopes

    def derivatives(
        self, points: Points, rates: Floats, residuals: Floats, smoothing: float
    ) -> Derivatives:
        x, y = self._slopes(points)
        starts, q, _ = x.shape

        def own_blocks(slopes: Floats, weights: Floats) -> Floats:
            products = (slopes[:, :, None] * slopes[:, None]).reshape(starts, q * q, -1)
            return (products @ weights).reshape(starts, q, q, -1)

        rows, columns = own_blocks(y, rates.mT), own_blocks(x, rates)
        cross = (rates[:, None] * y[:, :, None])[:, :, :, None] * x.mT[:, None, :, :, None]
        for k in range(1, q):
            cross[:, k, :, k] += residuals
        gradient = Points(y @ residuals.mT, x @ residuals)
        fisher = Points(rows.diagonal(0, 1, 2).mT, columns.diagonal(0, 1, 2).mT)
        return Derivatives(gradient, rows, columns, cross, fisher)


class Distance:
    """-d^2 / 2, or -sqrt(d^2 + smoothing^2), which rounds off the distance's kink at d = 0."""

    def __init__(self, *, squared: bool, tied: bool) -> None:
        self.squared = squared
        self.tied = tied

    def values(self, x: Floats, y: Floats, smoothing: float) -> Floats:
        # Expanding the square into x.y would lose the small distances at a kink to rounding.
        gaps = y[:, :, None] - x[..., None]
        squares: Floats = np.einsum("skij,skij->sij", gaps, gaps)
        return -0.5 * squares if self.squared else -np.sqrt(squares + smoothing**2)

    def gradient(self, points: Points, weights: Floats, smoothing: float) -> Points:
        return self._totals(self._slopes(points, smoothing)[0], weights)

    def _slopes(self, points: Points, smoothing: float) -> tuple[Floats, Floats | float]:
        """The log rate's slopes in a row's parameters, (1, steepness * (y - x)), and the steepness.

        A column's are the same, with the coordinates' signs reversed.
        """
        slopes = points.columns[:, :, None] - points.rows[..., None]
        slopes[:, 0] = 1
        if self.squared:
            return slopes, 1.0
        gaps = slopes[:, 1:]
        squares = np.einsum("skij,skij->sij", gaps, gaps)
        steepness = 1 / np.sqrt(squares + smoothing**2)
        if self.tied:
            steepness[squares == 0] = 0  # A point never moves away from itself.
        gaps *= steepness[:, None]
        return slopes, steepness

    @staticmethod
    def _totals(slopes: Floats, weights: Floats) -> Points:
        columns = np.einsum("skij,sij->skj", slopes, weights)
        columns[:, 1:] *= -1
        return Points(np.einsum("skij,sij->ski", slopes, weights), columns)

    def derivatives(
        self, points: Points, rates: Floats, residuals: Floats, smoothing: float
    ) -> Derivatives:
        starts, q, n = points.rows.shape
        slopes, steepness = self._slopes(points, smoothing)
        pull = residuals * steepness
        weighted = rates[:, None] * slopes

        # One cell's Hessian in its row's parameters: rate * slopes slopes' + residual * phi_xx,
        # with phi_xx = -I for the squared distance and (slopes slopes' - I) / d for the distance.
        cell = np.empty((starts, q, n, q, rates.shape[2]))
        cell[:, 0] = weighted.swapaxes(1, 2)
        cell[:, 1:, :, 0] = weighted[:, 1:]
        bent = weighted[:, 1:] if self.squared else (rates + pull)[:, None] * slopes[:, 1:]
        np.multiply(bent[:, :, :, None], slopes[:, None, 1:].swapaxes(2, 3), out=cell[:, 1:, :, 1:])
        for k in range(1, q):
            cell[:, k, :, k] -= pull

        rows = np.einsum("skilj->skli", cell)
        cell[:, :, :, 1:] *= -1
        columns = np.einsum("skilj->sklj", cell)
        columns[:, 1:] *= -1
        gradient = self._totals(slopes, residuals)
        fisher = Points(
            np.einsum("skij,skij->ski", weighted, slopes),
            np.einsum("skij,skij->skj", weighted, slopes),
        )
        return Derivatives(gradient, rows, columns, cell, fisher)


def interaction_for(geometry: Geometry, *, tied: bool) -> Interaction:
    if geometry is Geometry.INNER_PRODUCT:
        return InnerProduct()
    return Distance(squared=geometry is Geometry.SQUARED_DISTANCE, tied=tied)


def log_rates(interaction: Interaction, points: Points, smoothing: float = 0.0) -> Floats:
    """Effects plus interaction, without the offsets: (starts, n, m)."""
    values = interaction.values(points.x, points.y, smoothing)
    values += points.row_effects[:, :, None]
    values += points.column_effects[:, None]
    return values


def slopes_at(
    geometry: Geometry, x: Floats, y: Floats, smoothing: float = 1e-7
) -> tuple[Floats, Floats]:
    """The interaction's slopes in x and in y, for pairs of points along the last axis."""
    if geometry is Geometry.INNER_PRODUCT:
        return y, x
    gaps = y - x
    if geometry is Geometry.DISTANCE:
        gaps /= np.sqrt(np.vecdot(gaps, gaps) + smoothing**2)[..., None]
    return gaps, -gaps
