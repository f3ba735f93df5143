"""The variation of a fit whose information matrix is too large to form.

What all the points share, such as the association or a coefficient, gets an exact direction from
an iterative solve. The rest comes from probes. Each moves one slot of many far-apart lines by that
line's own error, and the inverse root of the information then adds what the others pass on to it.
"""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
from scipy.linalg import eigh_tridiagonal

from egm_core.arrays import Floats, Indices, ratio
from egm_core.fitted.fit import Fit
from egm_core.inference.variation.base import Filling, JointVariation
from egm_core.inference.variation.fixed_totals import FixedTotals, symmetric_operator
from egm_core.kernels.base import Stage
from egm_core.kernels.directions import Directions, root_of
from egm_core.kernels.swept.kernel import LEAST_SMOOTHING, SweptKernel
from egm_core.kernels.swept.preconditioner import preconditioner
from egm_core.model.points import Points

_STEP = 1e-6  # It leaves a product with the Hessian about six digits.
_FLAT = 1e-5  # Of a line's own curvature. Less is the differences' error.
_SINGULAR = 1e-10  # Of the largest curvature in a line's own block.
_SOLVED = 1e-3  # The last change in a direction, as a share of it.
_PROBED = 5e-3  # The same for a random probe, whose sampling error is larger anyway.
_MOST_STEPS = 300  # Of Lanczos's iteration, which keeps a vector for each.
_WORK_WANTED = 1e6  # On the probes of one side: about a second.
_SWEEPS = 12  # A probe usually takes so many.
_MOST_PROBES = 240  # An error is then good to about 5%.
_SMALL_BLOCK = 12  # Lines. Each is worth a probe of its own, whatever that costs.


class _Hessian:
    def __init__(self, fit: Fit, theta: Floats) -> None:
        kernel = fit.kernel
        if not isinstance(kernel, SweptKernel):
            kernel = SweptKernel(kernel.problem, fit.monitor)
        self.kernel = kernel
        self._stage = Stage(fit.penalty, LEAST_SMOOTHING)
        self.at = at = kernel.evaluate(theta, self._stage, curvature=True)
        at_rest = at._replace(gradient=0 * at.gradient)
        self._solve = preconditioner(kernel, at_rest, self._stage, fit.monitor.crew)

    def times(self, move: Floats) -> Floats:
        step = _STEP / (np.abs(move).max() or 1)
        ahead = self.kernel.evaluate(self.at.theta + step * move, self._stage)
        return np.asarray((ahead.gradient - self.at.gradient) / step)

    def power(self, pull: Floats, exponent: float, tolerance: float) -> Floats:
        """(M^-1 H)^exponent M^-1 pull by Lanczos's method, with M the lines' own blocks.

        It begins with one product more, which clears the directions that are flat.
        """
        pulls = [0 * pull]
        basis = []
        diagonal = []
        beside: list[float] = []
        pull = self.times(self._solve(pull))
        mix = np.zeros(0)
        for _ in range(_MOST_STEPS):
            move = self._solve(pull)
            if not (length := max(float(move @ pull), 0) ** 0.5) > _FLAT * bool(beside):
                break
            beside.append(length)
            basis.append(move / length)
            pulls = [pulls[-1], pull / length]
            diagonal.append((pull := self.times(basis[-1])) @ basis[-1])
            pull = pull - diagonal[-1] * pulls[1] - length * pulls[0]
            values, vectors = eigh_tridiagonal(diagonal, beside[1:])
            powers = (values > _FLAT) * values.clip(_FLAT) ** (exponent - 1)
            before = np.append(mix, 0)
            mix = beside[0] * vectors @ (powers * vectors[0])
            if np.linalg.norm(mix - before) < tolerance * np.linalg.norm(mix):
                break
        return np.asarray(mix @ np.reshape(basis, (len(mix), len(pull))))


class IterativeVariation(JointVariation):
    is_exact = False

    @property
    def is_partial(self) -> bool:
        """Probes do not reach what layers share."""
        return super().is_partial or bool(self.fit.design.rows.fields.layers)

    @cached_property
    def _hessian(self) -> _Hessian:
        return _Hessian(self.fit, self.origin)

    @cached_property
    def _exact(self) -> tuple[Floats, Floats]:
        """The exact directions, and the gradients that measure a move along each of them."""
        shared = np.array(list(self.shared_gradients()))
        solved = np.array([self._hessian.power(pull, -1, _SOLVED) for pull in shared])
        covariance = (shared @ solved.T + solved @ shared.T) / 2
        unit = Directions.of(covariance, np.ones(len(shared), bool), _SOLVED).sampled
        return unit @ solved, unit @ shared

    def exact_directions(self) -> Floats:
        return self._exact[0]

    def directions(self, filling: Filling | None = None) -> Directions:
        hessian = self._hessian
        exact, measures = self._exact
        probes = flat = exact[:0]
        if not self.is_partial:
            roots, flat = _roots(hessian, self.fit.penalty)
            pulls = _probes(hessian, roots)
            probes = np.array([hessian.power(pull, -0.5, _PROBED) for pull in pulls])
            probes -= probes @ measures.T @ exact
        if filling:
            exact, probes = self._sandwiched(exact, probes, filling)
        moves = np.vstack([exact, probes])
        if not self.is_partial and self.scaling_moves.nnz:
            times = partial(np.apply_along_axis, hessian.times, 0)
            information = symmetric_operator(times, len(self.origin))
            fixed = FixedTotals(self.scaling_moves, information, self.plain_diagonal)
            moves = fixed.of_moves(moves.T).T
        return Directions(moves, flat, len(exact))

    def _sandwiched(self, exact: Floats, probes: Floats, filling: Filling) -> tuple[Floats, Floats]:
        """The probes are only stretched, each parameter by its own share of M and of H."""
        jacobian = self.jacobian
        in_slots = jacobian.in_slots(exact)
        variance = filling.ridge_factor * (exact * self.ridge) @ exact.T
        diagonals = np.zeros((2, len(in_slots)))
        for band in jacobian.bands(len(exact)):
            weights = filling.weights(band)
            along = band.along(in_slots)
            variance += along.T @ (along * weights[:, None])
            diagonals += np.array([weights, band.weights]) @ band.slopes.power(2)
        above, below = jacobian.diagonal_in_parameters(diagonals)
        stretch = ratio(above + filling.ridge_factor * self.ridge, below + self.ridge)
        return root_of(variance) @ exact, probes * np.sqrt(stretch)

    def solved(self, pull: Floats) -> Floats:
        """The inverse of the Hessian times this."""
        return self._hessian.power(pull, -1, _SOLVED)

    def unshrinking(self) -> Floats:
        return self.solved(self.ridge * self.origin)


def _roots(hessian: _Hessian, penalty: float) -> tuple[Points, Floats]:
    """Of each line's own block, (lines, slots, slots), and a move that those cannot see."""
    layout = hessian.kernel.layout
    roots = []
    random = np.random.default_rng(0)
    held = layout.view((layout.ridge[None] > 0) * 1.0)
    unseen = layout.predictor.blank()
    assert hessian.at.curvature
    for blocks, ridge, side in zip(hessian.at.curvature, held, unseen, strict=True):
        ridges = penalty * np.eye(len(blocks))[..., None] * (ridge[0] != 0)
        values, vectors = np.linalg.eigh((blocks + ridges).T)
        roots.append(vectors * np.sqrt(values.clip(0))[:, None])
        singular = (values < _SINGULAR * values[:, -1:]) * random.normal(size=values.shape)
        side[0] = np.vecdot(vectors, singular[:, None]).T * layout.side_by_side
    return Points(*roots), layout.pack(unseen, change=True)


def _probes(hessian: _Hessian, roots: Points) -> Iterator[Floats]:
    """Their outer products add up to each line's own block, and to noise between lines."""
    layout = hessian.kernel.layout
    random = np.random.default_rng(0)
    count = min(_WORK_WANTED / (_SWEEPS * hessian.kernel.step_work(1)), _MOST_PROBES)
    blocks = hessian.kernel.cells.rows.blocks, hessian.kernel.cells.columns.blocks
    for side, root in enumerate(roots):
        lines, width, _ = root.shape
        colours = _colours(blocks[side], int(count // width), lines, random)
        signs = random.choice([-1, 1], lines)
        for colour, k in np.ndindex(colours.max() + 1, width):
            (slots := layout.predictor.blank())[side][0] = (
                root[:, :, k].T * signs * (colours == colour)
            )
            if (pull := layout.pull(slots)[0]).any():
                yield pull


def _colours(blocks: Indices, count: int, n_lines: int, random: np.random.Generator) -> Indices:
    """About so many. The lines of a small block hang together, and so never share one."""
    blocks = np.resize(blocks, n_lines)
    widest = np.bincount(blocks).max()
    count = max(count, widest if widest <= _SMALL_BLOCK else 1)
    order = np.lexsort([random.permutation(n_lines), random.permutation(blocks.max() + 1)[blocks]])
    return np.argsort(order) % count
