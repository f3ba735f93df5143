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
from egm_core.fitted.normalisation import Towards, own_weights, weighed_totals
from egm_core.kernels.base import Stage
from egm_core.kernels.directions import Directions
from egm_core.kernels.jacobian import Band, Jacobian
from egm_core.kernels.totals import total_slopes
from egm_core.model.layout import Layout
from egm_core.model.points import COLUMNS, SIDES, Points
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
        """The map's weights are totals, and so move too.

        A move may go on past the parameters, with the relative changes in the columns' totals.
        """
        step, of_totals = np.split(np.atleast_1d(move), [len(self.origin)])
        theta = self.origin + step

        def extra_totals(side: int) -> Floats:
            if side == COLUMNS and len(of_totals):
                return np.asarray(of_totals * weighed_totals(self.fit.design, COLUMNS))
            if not (np.ndim(move) and self.total_slopes):
                return np.zeros(1)
            return np.asarray(self.total_slopes[side] @ step)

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
            if self.total_slopes and p:  # An axis's spread also moves with the weights.
                totals = self.total_slopes[side]
                yield from maps[side][:, : totals.shape[0]] ** 2 @ totals

    @property
    def has_plain_lines(self) -> bool:
        """Whether `seen_gradients` has all that a line's estimates take from the other lines."""
        design = self.fit.design
        layout = self.fit.kernel.layout
        effects = layout.predictor.effects
        if effects.profiled and not layout.rows_are_private:
            return False
        is_whole = not (effects.copies > 1 or effects.layers)
        return self.is_exact and is_whole and design.cells.rows.weights is None

    @cached_property
    def seen_gradients(self) -> Floats:
        """(any, parameters): of all that the normalisation and the family's details look at.

        Those are each side's first and second moments, and the parameters that lines share.
        """
        fit = self.fit
        layout = fit.kernel.layout
        details = fit.interpretation[0]
        gradients = []
        for side in SIDES:
            weights = fit.weights[side]
            moments, slopes = moments_of_lines(layout, layout.view(self.origin[None])[side][0])
            gradients.append(layout.pull(on_side(layout, side, slopes * weights)))
            if self.total_slopes:
                departures = moments - (moments @ weights)[:, None]
                weighing = SIDES if layout.predictor.tied else (side,)
                total = weighed_totals(fit.design, side).sum() * len(weighing)
                for by in weighing:
                    gradients[-1] += departures / total @ self.total_slopes[by]
            if details and details.estimates:  # A family may standardise without weights.
                gradients.append(layout.pull(on_side(layout, side, slopes)))
        is_shared = np.ones(layout.size, dtype=bool)
        is_shared[layout.rows.own_parameters] = is_shared[layout.columns.own_parameters] = False
        gradients.append((np.flatnonzero(is_shared)[:, None] == np.arange(layout.size)) * 1.0)
        if layout.predictor.effects.profiled:
            gradients += self._seen_through_profiled_effects()
        return np.vstack(gradients)

    def _seen_through_profiled_effects(self) -> list[Floats]:
        """Those follow every column, and their mean is the level. Blocks are centred by totals."""
        layout = self.fit.kernel.layout
        row_weights = self.fit.weights.rows
        in_slots = sum(
            (row_weights[band.cells.i] * band.group_leverages) @ band.slopes
            for band in self.jacobian.bands()
        )
        gradients = [np.eye(layout.shared, layout.size), in_slots @ self.jacobian.to_slots]
        if self.total_slopes:
            gradients.append(self.total_slopes[COLUMNS].toarray())
        return gradients

    def fixed_totals(self, information: Any) -> tuple[Any, Any]:
        """Sparse, (totals that the sampling fixed, parameters): S and T.

        Conditioning on a total takes away the variance of the effect that would follow it, so a
        move becomes move - move T' S. S has the move that scales each total.
        """
        scaling = _scaling_moves(self.fit)
        pulls = sparse.csr_array(scaling @ information)
        sizes = scaling.multiply(pulls).sum(axis=1)
        if scaling.nnz and self.fit.kernel.predictor.effects.profiled:
            # That information lacks what the rows' effects would take up, and a total does not.
            in_slots = sum(band.weights @ band.slopes.power(2) for band in self.jacobian.bands())
            sizes = scaling @ self.jacobian.diagonal_in_parameters(np.asarray(in_slots))
        return scaling, sparse.diags_array(ratio(np.ones(1), sizes)) @ pulls


def moments_of_lines(layout: Layout, slots: Floats) -> tuple[Floats, Floats]:
    """Each line's effect, coordinates and their products, (moments, lines); and the slopes of
    those in its slots, (moments, slots, lines).
    """
    width = 1 + layout.predictor.map.dimensions
    ones, others = (1 + axes for axes in np.triu_indices(width - 1))
    moments = np.vstack([slots[:width], slots[ones] * slots[others]])
    slopes = np.zeros((len(moments), *slots.shape))
    slopes[range(width), range(width)] = 1
    products = np.arange(width, len(moments))
    slopes[products, ones] += slots[others]
    slopes[products, others] += slots[ones]
    return moments, slopes


def on_side(layout: Layout, side: int, values: Floats) -> Points:
    slots = layout.predictor.blank(len(values))
    slots[side][...] = values
    return slots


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
