"""What every way to a fit's variation has, and what those of a joint fit share."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import Towards, own_weights
from egm_core.inference.variation import seen, seen_by_block
from egm_core.inference.variation.fixed_totals import FixedTotals, scaling_moves
from egm_core.inference.variation.seen_by_block import Gradients
from egm_core.kernels.base import Stage
from egm_core.kernels.directions import Directions
from egm_core.kernels.jacobian import Band, Jacobian
from egm_core.kernels.totals import total_slopes
from egm_core.model.points import COLUMNS, SIDES, Points

_MOST_TURNING = 3  # Dimensions. With more, probes stand in for each pair of axes' direction.


class Filling(NamedTuple):
    """The sandwich's M, where it is no multiple of H."""

    weights: Callable[[Band], Floats]  # Of the outer product of each cell's slopes.
    ridge_factor: float = 1.0  # A penalty counts as data too, with so many times its variance.


class Variation(ABC):
    fit: Fit  # It may be less shrunk than the one reported, or have other parameters.
    origin: Floats  # The parameters that the moves are added to.
    only_coefficients = False  # Nothing else is wanted, so other directions may be spared.
    blur = 1.0  # How far its flat directions are from flat, beside exact ones.

    is_exact: ClassVar[bool] = True  # If not, most directions are only a sample.

    @property
    def is_partial(self) -> bool:
        """Whether its directions serve only the cell covariates' coefficients."""
        return self.only_coefficients or bool(self.fit.design.options.clusters)

    @abstractmethod
    def directions(self, filling: Filling | None = None) -> Directions: ...

    def own_deviations(self) -> Floats:
        """(any, fitted rows, dimensions): what their points vary by beyond the directions."""
        return np.zeros((0, len(self.fit.design.rows.kept), self.fit.dimensions))

    @abstractmethod
    def unshrinking(self) -> Floats:
        """The move that undoes the penalty's pull: one step of Fisher's scoring without it."""

    @abstractmethod
    def at(self, move: Floats | float) -> Fit:
        """The fit that a sample would have given, had it moved the parameters by this."""

    def at_each(self, moves: Floats) -> Iterator[Fit]:
        return map(self.at, moves)

    @cached_property
    def unmoved(self) -> Fit:
        return self.at(0.0)


def linearised(fit: Fit) -> Jacobian:
    """At the fit, or under a penalty at the equivalent map for which the penalty is least."""
    theta = fit.theta
    if fit.penalty and fit.dimensions and not fit.kernel.predictor.held:
        theta = fit.kernel.balanced(theta[None])[0]
    return Jacobian(fit.kernel, theta)


class JointVariation(Variation):
    """Of a fit in which every point is a parameter."""

    def __init__(self, fit: Fit, jacobian: Jacobian, only_coefficients: bool = False) -> None:
        self.fit = fit
        self.only_coefficients = only_coefficients
        self.jacobian = jacobian
        self.origin = jacobian.theta
        self.ridge = fit.kernel.ridge(Stage(fit.penalty))

    def at(self, move: Floats | float) -> Fit:
        if isinstance(move, np.ndarray):
            return next(self.at_each(move[None]))
        return self._at(self.origin + move, lambda _: np.zeros(1))

    def at_each(self, moves: Floats, column_totals: Floats | None = None) -> Iterator[Fit]:
        """The map's weights are totals, and so move too. The columns' changes may be given."""

        @cache
        def changes(side: int) -> Floats:
            if side == COLUMNS and column_totals is not None:
                return column_totals
            if not self.total_slopes:
                return np.zeros((len(moves), 1))
            return np.asarray(self.total_slopes[side] @ moves.T).T

        def change(k: int, side: int) -> Floats:
            return changes(side)[k, :]

        for k, move in enumerate(moves):
            yield self._at(self.origin + move, partial(change, k))

    def _at(self, theta: Floats, extra_totals: Callable[[int], Floats]) -> Fit:
        def column_weights() -> Floats:
            return own_weights(self.fit.design, COLUMNS, extra_totals(COLUMNS))

        if shown := self.fit.translation.view.shown_at(self.fit, theta, column_weights):
            moved = copy.copy(self.fit)
            moved.shown = shown
            return moved
        extra = Points(*map(extra_totals, SIDES))
        return self.fit.at(theta, Towards(self.fit.estimates, False, extra))

    @cached_property
    def total_slopes(self) -> tuple[Any, Any] | None:
        """If the weights follow the totals. On the largest tables they are taken as known."""
        if self.fit.design.options.weighting == "marginal" and self.jacobian.fits_in_memory:
            return total_slopes(self.jacobian)
        return None

    @property
    def has_every_direction(self) -> bool:
        """Whether `exact_directions` span all the parameters."""
        return self.is_exact

    def exact_directions(self) -> Floats:
        """Moves of unit information that serve all `shared_gradients`, under the model's noise."""
        found = self.directions()
        return found.sampled[: found.whole]

    def shared_gradients(self) -> Iterator[Floats]:
        """Of what many cells bear on: each side's moments and weights, and further terms."""
        layout = self.fit.kernel.layout
        predictor = layout.predictor
        blocks = [block for seat in predictor.covariates for block in seat.term.blocks]
        if not self.only_coefficients:
            yield from self._gradients_of_moments()
            if not self.fit.design.rows.fields.layers:
                blocks += [block for block in predictor.map.blocks if block.design is not None]
        for block in blocks:
            run = layout.slices[block.name]
            yield from np.eye(run.stop - run.start, layout.size, run.start)

    def _gradients_of_moments(self) -> Iterator[Floats]:
        """Of each side's weighted mean effect, and of its points' first and second moments."""
        fit = self.fit
        layout = fit.kernel.layout
        ones, others = np.triu_indices(fit.dimensions)
        takes_turning = self.is_exact or fit.dimensions <= _MOST_TURNING
        wanted = np.append(np.ones(1 + fit.dimensions, bool), (ones == others) | takes_turning)
        for side, slots in enumerate(layout.view(self.origin[None]).at(0)):
            total_slopes = self.total_slopes if fit.dimensions else None
            for gradients in seen.of_mean_moments(fit, side, slots, total_slopes):
                yield from gradients[wanted]

    @property
    def has_plain_lines(self) -> bool:
        """Whether `seen_gradients` has all that a line's estimates take from the other lines."""
        return self.is_exact and seen.are_complete(self.fit)

    @cached_property
    def seen_gradients(self) -> Floats:
        return seen.gradients(self.fit, self.jacobian, self.total_slopes)

    @property
    def has_plain_blocks(self) -> bool:
        """The same for `seen_by_block`, and the estimates of a row or of a block of columns."""
        return self.is_exact and seen_by_block.are_complete(self.fit)

    @cached_property
    def seen_by_block(self) -> Gradients:
        return seen_by_block.gradients(self.fit, self.origin)

    @cached_property
    def scaling_moves(self) -> Any:
        return scaling_moves(self.fit)

    def fixed_totals(self, information: Any) -> FixedTotals | None:
        """If the sampling fixed some. The information is a matrix, dense or sparse."""
        if not self.scaling_moves.nnz:
            return None
        is_plain = not self.fit.kernel.predictor.effects.profiled
        diagonal = information.diagonal if is_plain else self.plain_diagonal
        return FixedTotals(self.scaling_moves, information, diagonal)

    def plain_diagonal(self) -> Floats:
        """Of the information, with no effect minimised out."""
        in_slots = sum(band.weights @ band.slopes.power(2) for band in self.jacobian.bands())
        return self.jacobian.diagonal_in_parameters(np.asarray(in_slots))
