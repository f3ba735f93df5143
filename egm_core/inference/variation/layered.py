"""The variation of a layered fit, at a cost that grows with the layers and not with their cube.

Two layers share no cell, so the information is an arrow: a block for each layer's private
parameters, and a border for those that the layers share.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, ratio
from egm_core.fitted.fit import Fit
from egm_core.inference.variation.base import Filling, JointVariation
from egm_core.kernels.by_layer import SHARED, layer_of_each_parameter
from egm_core.kernels.directions import Directions
from egm_core.kernels.jacobian import Band
from egm_core.model.points import SIDES
from egm_core.model.terms.effects import NAMES

_FIXED = -2
_LARGEST_PART = 6_000  # Parameters in one dense matrix. It takes a few seconds to factor.
_LAYERS_FOR_ONE_SET = 64  # Among so many, one set of probes gives errors to about 2%.


def has_small_parts(fit: Fit) -> bool:
    return bool(
        np.unique(_layer_of_each_parameter(fit), return_counts=True)[1].max() <= _LARGEST_PART
    )


def _layer_of_each_parameter(fit: Fit) -> Indices:
    layout = fit.kernel.layout
    found = layer_of_each_parameter(layout)
    found[layout.fixed] = _FIXED
    return found


class _InverseRoot:
    """R with R' R = an arrow matrix's inverse. Its rows are the layers', then the border's."""

    def __init__(self, matrix: Any, fit: Fit) -> None:
        layers = _layer_of_each_parameter(fit)
        self._size = len(layers)
        self.shared = np.flatnonzero(layers == SHARED)
        self._private = [np.flatnonzero(layers == k) for k in range(layers.max() + 1)]
        self.blocks = []
        borders = []
        for members in self._private:
            fit.monitor.check_in()
            rows = matrix[members]
            self.blocks.append(_directions(rows[:, members].toarray()))
            borders.append(self.blocks[-1].sampled @ rows[:, self.shared].toarray())
        self._border = np.vstack(borders)
        corner = matrix[self.shared][:, self.shared].toarray()
        self._complement = _directions(corner - self._border.T @ self._border)
        self._ends = np.cumsum([len(block.sampled) for block in self.blocks])
        self.rank = self._ends[-1] + len(self._complement.sampled)

    def moves(self, draws: Floats) -> Floats:
        """draws R: (any, parameters) from (any, rank)."""
        private, shared = np.split(draws, self._ends[-1:], axis=1)
        return self._extended(private, shared @ self._complement.sampled)

    def _extended(self, private: Floats, shared: Floats) -> Floats:
        """The layers' own parameters make up for a move of the shared ones."""
        moves = np.zeros((len(shared), self._size))
        moves[:, self.shared] = shared
        parts = np.split(private - shared @ self._border.T, self._ends[:-1], axis=1)
        for members, block, part in zip(self._private, self.blocks, parts, strict=True):
            moves[:, members] = part @ block.sampled
        return moves

    def draws(self, pulls: Floats) -> Floats:
        """pulls R': (any, rank) from (any, parameters)."""
        blocks = zip(self._private, self.blocks, strict=True)
        private = np.hstack([pulls[:, members] @ block.sampled.T for members, block in blocks])
        left = pulls[:, self.shared] - private @ self._border
        return np.hstack([private, left @ self._complement.sampled.T])

    def solve(self, pulls: Floats) -> Floats:
        return self.moves(self.draws(pulls))

    def flat(self) -> Floats:
        """Those of the border, and one random move that is flat in every layer."""
        random = np.random.default_rng(0)
        shared = self._complement.flat
        within = np.zeros(self._size)
        for members, block in zip(self._private, self.blocks, strict=True):
            within[members] = random.normal(size=len(block.flat)) @ block.flat
        return np.vstack([self._extended(np.zeros((len(shared), self._ends[-1])), shared), within])

    def probes(self) -> Floats:
        """Draws that take the k-th direction of many layers at once, each with a random sign.

        What layers pass on to each other then adds up only roughly. The fewer they are the more
        that matters, so then fewer share a probe.
        """
        n_layers = len(self.blocks)
        sets = min(max(_LAYERS_FOR_ONE_SET // n_layers, 1), n_layers)
        positions = np.concatenate(
            [np.arange(len(block.sampled)) * sets + k % sets for k, block in enumerate(self.blocks)]
        )
        probes = np.zeros((positions.max() + 1, self.rank))
        signs = np.random.default_rng(0).choice([-1, 1], len(positions))
        probes[positions, np.arange(len(positions))] = signs
        return probes


def _directions(matrix: Floats) -> Directions:
    return Directions.of(matrix, np.ones(len(matrix), dtype=bool))


def _information_in(band: Band) -> Floats:
    return band.weights


class LayeredVariation(JointVariation):
    """What several layers bear on gets exact directions. Probes serve each layer's own points."""

    @cached_property
    def _of_the_counts(self) -> Any:
        """The information, without a penalty's."""
        return self.jacobian.layered_cross_products([_information_in])[0]

    @cached_property
    def _information(self) -> Any:
        return self._with_ridge(self._of_the_counts, 1.0)

    @cached_property
    def _inverse_root(self) -> _InverseRoot:
        return _InverseRoot(self._information, self.fit)

    def _with_ridge(self, matrix: Any, factor: float) -> Any:
        return matrix + sparse.diags_array(factor * self.ridge) if self.ridge.any() else matrix

    def _variance(self, filling: Filling) -> Any:
        """The information comes from the same pass over the cells."""
        weighings = [_information_in, filling.weights]
        self._of_the_counts, variance = self.jacobian.layered_cross_products(weighings)
        return self._with_ridge(variance, filling.ridge_factor)

    @cached_property
    def total_slopes(self) -> tuple[Any, Any] | None:
        """Under a log-linear likelihood, a total's slopes are its effect's information."""
        kernel = self.fit.kernel
        effects = kernel.predictor.effects
        has_them = kernel.problem.likelihood.loglinear and effects.folding and not effects.tied
        if not (has_them and self.fit.design.options.weighting == "marginal"):
            return super().total_slopes
        rows, columns = (self._of_the_counts[kernel.layout.slices[name]] for name in NAMES)
        return rows, columns

    def directions(self, filling: Filling | None = None) -> Directions:
        """A probe's scores are z R M, with R an inverse root of the scores' variance M."""
        variance = self._variance(filling) if filling else self._information
        inverse = self._inverse_root
        fixed = self.fixed_totals(self._information)

        gradients = np.vstack(list(self._of_several_layers()))
        if fixed:
            gradients = fixed.of_gradients(gradients.T).T
        covariances = inverse.solve(gradients)
        if filling:
            covariances = inverse.solve(covariances @ variance)
        sizes = np.sqrt(np.vecdot(gradients, covariances).clip(0))[:, None]
        gradients = ratio(gradients, sizes)
        covariances = ratio(covariances, sizes)
        unit = _directions(gradients @ covariances.T).sampled
        exact: Floats = unit @ covariances
        moves = exact
        if self._has_separate_maps:
            root = _InverseRoot(variance, self.fit) if filling else inverse
            probes = inverse.solve(root.moves(root.probes()) @ variance)
            moves = np.vstack([exact, probes - probes @ gradients.T @ unit.T @ exact])
        if fixed:
            moves = fixed.of_moves(moves.T).T
        return Directions(moves, inverse.flat(), len(exact))

    @property
    def _has_separate_maps(self) -> bool:
        return not self.fit.design.rows.fields.shares_points

    def _of_several_layers(self) -> Iterator[Floats]:
        """The gradients of the shared parameters, of the main effect and of the pooled weights."""
        fit = self.fit
        layout = fit.kernel.layout
        shared = self._inverse_root.shared
        yield sparse.eye_array(layout.size, format="csr")[shared].toarray()
        for side in SIDES:
            slots = layout.predictor.blank()
            slots[side][0, 0] = np.resize(fit.weights[side], slots[side].shape[-1])
            yield layout.pull(slots)
            if not self.total_slopes:
                continue
            totals = self.total_slopes[side]
            yield np.nan_to_num(fit.parameters.effects[side].T) @ totals
            if layout.ridge.any() and not self._has_separate_maps:  # The weights centre one map.
                categories = fit.design.axes[side].categories
                yield (np.unique(categories)[:, None] == categories) @ totals

    def unshrinking(self) -> Floats:
        return self._inverse_root.solve((self.ridge * self.origin)[None])[0, :]
