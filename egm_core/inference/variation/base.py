"""What every way to a fit's variation has, and what those of a joint fit share."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, ratio
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import Towards
from egm_core.kernels.base import Stage
from egm_core.kernels.directions import Directions
from egm_core.kernels.jacobian import Band, Jacobian
from egm_core.model.points import SIDES, Points
from egm_core.model.terms.effects import NAMES

_MOST_TURNING = 3  # In so many dimensions, each pair of axes gets its exact direction too.


class Filling(NamedTuple):
    """The sandwich's M, where it is no multiple of H."""

    weights: Callable[[Band], Floats]  # Of the outer product of each cell's slopes.
    ridge_factor: float = 1.0  # A penalty counts as data too, with so many times its variance.


class Variation(ABC):
    fit: Fit
    origin: Floats  # The parameters that the moves are added to.
    only_coefficients = False  # Nothing else is wanted, so other directions may be spared.

    is_exact: ClassVar[bool] = True  # If not, most directions are only a sample.
    blur: ClassVar[float] = 1.0  # How far its flat directions are from flat, beside exact ones.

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


def linearised(fit: Fit) -> Jacobian:
    """At the fit, or under a penalty at the equivalent map for which the penalty is least."""
    theta = fit.theta
    if fit.penalty and fit.dimensions and not fit.kernel.predictor.held:
        theta = fit.kernel.balanced(theta[None])[0]
    return Jacobian(fit.kernel, theta)


class JointVariation(Variation):
    """Of a fit in which every point is a parameter."""

    def __init__(self, fit: Fit, jacobian: Jacobian) -> None:
        self.fit = fit
        self.jacobian = jacobian
        self.origin = jacobian.theta
        self.ridge = fit.kernel.ridge(Stage(fit.penalty))

    def at(self, move: Floats | float) -> Fit:
        """The map's weights are totals, and so move too."""
        theta = self.origin + move
        if shown := self.fit.translation.view.shown_at(self.fit, theta):
            moved = copy.copy(self.fit)
            moved.shown = shown
            return moved
        extra_totals = None
        if np.ndim(move) and self.total_slopes:
            extra_totals = Points(*(slopes @ move for slopes in self.total_slopes))
        return self.fit.at(theta, Towards(self.fit.estimates, False, extra_totals))

    @cached_property
    def total_slopes(self) -> tuple[Any, Any] | None:
        """If the weights follow the totals. On the largest tables they are taken as known."""
        if self.fit.design.options.weighting == "marginal" and self.jacobian.fits_in_memory:
            return self.jacobian.total_slopes()
        return None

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
        """Of each side's weighted mean effect, and of its points' second moments."""
        layout = self.fit.kernel.layout
        predictor = layout.predictor
        maps = predictor.coordinates(layout.view(self.origin[None]).at(0))
        p = self.fit.dimensions
        pairs = [(k, h) for k in range(p) for h in range(k + 1) if k == h or p <= _MOST_TURNING]
        for side in SIDES:
            weights = np.resize(self.fit.weights[side], maps[side].shape[1])
            for slot, values in [(0, 1.0), *((1 + k, maps[side][h]) for k, h in pairs)]:
                slots = predictor.blank()
                slots[side][0, slot] = weights * values
                yield layout.pull(slots)[0]
            if self.total_slopes:  # An axis's spread also moves with the weights.
                totals = self.total_slopes[side]
                yield from maps[side][:, : totals.shape[0]] ** 2 @ totals

    def fixed_totals(self, information: Any) -> tuple[Any, Any]:
        """Sparse, (totals that the sampling fixed, parameters): S and T.

        Conditioning on a total takes away the variance of the effect that would follow it, so a
        move becomes move - move T' S. S has the move that scales each total.
        """
        scaling = _scaling_moves(self.fit)
        pulls = sparse.csr_array(scaling @ information)
        sizes = scaling.multiply(pulls).sum(axis=1)
        return scaling, sparse.diags_array(ratio(np.ones(1), sizes)) @ pulls


def _scaling_moves(fit: Fit) -> Any:
    design = fit.design
    layout = fit.kernel.layout
    effects = layout.predictor.effects
    sampling = design.options.sampling
    if sampling == "multinomial" and not effects.profiled:
        points = layout.predictor.blank()
        points.effects[effects.level_side][...] = 1
        if effects.tied:
            points.rows[:, 0] = points.columns[:, 0] = 0.5
        return sparse.csr_array(layout.pack(points, change=True))
    side = design.order[sampling == "columns"]
    block = layout.slices.get(NAMES[side])
    if sampling not in ("rows", "columns") or not block:
        return sparse.csr_array((0, layout.size))
    moves = sparse.eye_array(block.stop - block.start, layout.size, k=block.start, format="csr")
    return moves[design.axes[side].has_effect.T.ravel()]
