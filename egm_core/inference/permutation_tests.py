"""Tests of the covariates that a map's points follow exactly, by permuting whole lines.

With no effect the other side's points fit the noise, and a line's cells are not independent, so
neither a Wald test nor a difference of deviances is valid. The statistic is the squared length of
the null residuals' projection on what the other covariates leave of a term, and that remainder is
what is permuted (ter Braak and te Beest, 2022). It needs no map.
"""

from collections.abc import Iterator

import numpy as np

from egm_core.arrays import Floats, Indices, dense_rows, ratio, sums
from egm_core.fitted.fit import Fit
from egm_core.inference.null_residuals import NullResiduals, null_residuals
from egm_core.inference.ordination import Constrained, constrained_sides
from egm_core.model.points import COLUMNS
from egm_core.schema.term_tests import ALL, TermTest

_DEPENDENT = 1e-10  # Of a unit vector's squared length, what projecting it off leaves as rounding.
_TIED = 1e-9  # Arrangements that are alike give statistics that differ by this share.
_BATCH_ENTRIES = 500_000  # Lines times vectors, in one array.
_LINE_WORK = 30  # Shuffling and projecting a line costs about so many multiplications.
_WORK_WANTED = 2e8  # For one side, about a fifth of a second. Then a plain answer ends a test.
_FEWEST = 39  # Permutations that show their statistics' spread well enough for the next rule.
_PLAINLY_BEYOND = 30  # Standard deviations above their mean. No further one would reach that.
_ENOUGH_REACHING = 20  # So many that reach the statistic give the p-value to a fifth of itself.


def permutation_tests(fit: Fit) -> Iterator[TermTest]:
    """Of each variable given the others, and of them all if a side has several."""
    sides = [side for side in constrained_sides(fit) if side.spare_lines]
    if not (sides and fit.design.options.permutations):
        return
    residuals = null_residuals(fit)
    for side in sides:
        test = _SideTest(fit, side, residuals)
        terms = [
            (f"{name} (covariate)" if name == ALL else name, members)
            for name, members in side.terms.items()
        ]
        if len(terms) > 1:
            terms.append((ALL, np.arange(side.values.shape[1])))
        yield from filter(None, (test.of_term(*term) for term in terms))


class _SideTest:
    """Vectors over the side's lines are (..., lines), and are orthogonal under `_weights`."""

    def __init__(self, fit: Fit, side: Constrained, residuals: NullResiduals) -> None:
        problem = fit.design.problem
        self._fit = fit
        self._side = side
        self._is_tied = problem.predictor.map.tied
        lines = (problem.cells.rows, problem.cells.columns)[side.side]
        self._blocks = lines.blocks
        by_block = np.argsort(lines.blocks, kind="stable")
        self._members = np.split(by_block, np.flatnonzero(np.diff(lines.blocks[by_block])) + 1)
        self._case_weights = lines.weights

        self._scores = residuals.scores if side.side == COLUMNS else residuals.scores.T
        self._weights = residuals.information[side.side]
        if self._is_tied:
            self._scores = (residuals.scores + residuals.scores.T) * 0.5
            self._weights = np.mean(residuals.information, axis=0)
        other_weights = residuals.information[1 - side.side]
        self._other_scales = np.sqrt(ratio(np.ones(1), other_weights))
        self._other_basis = self._basis_of_other_side(other_weights)

        n_covariates = side.values.shape[1]
        work = residuals.entries + (_LINE_WORK + n_covariates) * sum(problem.cells.shape)
        # Each covariate is permuted in its own term, and again in the joint one.
        self._affordable = _WORK_WANTED / (work * 2 * n_covariates)

    def of_term(self, name: str, members: Indices) -> TermTest | None:
        """None if the blocks and the other covariates leave nothing of it, or nothing beside it."""
        values = self._centred(self._side.values.T)
        given = _orthonormal(np.delete(values, members, axis=0), self._weights)
        remainder = _orthonormal(self._beyond(values[members], given), self._weights)
        df = len(remainder)
        if not df or df + len(given) + len(self._members) >= len(self._weights):
            return None
        statistic = float(self._statistics(remainder[None], given)[0])
        return TermTest(
            term=name,
            side=self._side.name,
            statistic=statistic * self._weights.sum(),  # Under Poisson, a part of Pearson's.
            df=df,
            p_value=self._p_value(statistic, remainder, given),
            method="permutation",
        )

    def _p_value(self, statistic: float, remainder: Floats, given: Floats) -> float:
        """Where permutations are dear, they stop once the answer is plain (Besag and Clifford)."""
        options = self._fit.design.options
        random = np.random.default_rng(options.seed)
        largest_batch = max(_BATCH_ENTRIES // (len(remainder) * max(self._scores.shape)), 1)
        before_stopping = int(max(self._affordable, _FEWEST))
        drawn = np.zeros(0)
        while len(drawn) < options.permutations:
            self._fit.monitor.check_in()
            count = min(largest_batch, before_stopping, options.permutations - len(drawn))
            shuffled = remainder[:, self._orders(count, random)].swapaxes(0, 1)
            vectors = self._beyond(self._centred(shuffled), given)
            drawn = np.append(drawn, self._statistics(vectors, given))
            reaching = int((drawn >= statistic * (1 - _TIED)).sum())
            if len(drawn) < before_stopping:
                continue
            if reaching >= _ENOUGH_REACHING:
                break
            if not reaching and statistic > drawn.mean() + _PLAINLY_BEYOND * drawn.std():
                return 1 / (1 + options.permutations)
        return (1 + reaching) / (1 + len(drawn))

    def _orders(self, count: int, random: np.random.Generator) -> Indices:
        """(count, lines). Lines change places only within their block."""
        orders = np.empty((count, len(self._blocks)), dtype=np.intp)
        for members in self._members:
            orders[:, members] = random.permuted(np.tile(members, (count, 1)), axis=1)
        return orders

    def _statistics(self, vectors: Floats, given: Floats) -> Floats:
        """One for each arrangement of a term's vectors, (arrangements, df, lines)."""
        # A case weight multiplies a line's scores, and so their variance by its square.
        variances = self._weights * (1 if self._case_weights is None else self._case_weights)
        units = _whitened(vectors, variances)
        flat = units.reshape(-1, units.shape[-1])
        scores = (self._scores @ flat.T).T
        if self._is_tied:  # The term meets itself, and the others from either side of a cell.
            with_itself = scores.reshape(units.shape) @ units.mT
            with_others = (scores @ given.T).reshape(len(units), -1)
            return np.asarray((with_itself**2).sum(axis=(1, 2)) + 2 * (with_others**2).sum(axis=1))
        basis = self._other_basis
        projected = scores * self._other_scales if basis is None else scores @ basis.T
        return np.asarray((projected**2).sum(axis=1).reshape(len(units), -1).sum(axis=1))

    def _basis_of_other_side(self, weights: Floats) -> Floats | None:
        """Of the axes that its covariates or known points allow. None if it may have any."""
        restriction = self._fit.design.problem.predictor.map.restrictions[1 - self._side.side]
        allowed = None
        if restriction.basis is not None:
            allowed = dense_rows(restriction.basis, slice(None)).T
        if restriction.known and restriction.fixed is not None:
            allowed = np.vstack([np.ones(len(weights)), restriction.fixed])
            allowed = ratio(allowed, np.linalg.norm(allowed, axis=1, keepdims=True))
        return None if allowed is None else _orthonormal(allowed, weights)

    def _centred(self, vectors: Floats) -> Floats:
        """Less their weighted mean in each block, which the other side's effects take up."""
        if len(self._members) == 1:
            means = vectors @ self._weights / self._weights.sum()
            return np.asarray(vectors - means[..., None])
        totals = sums(self._blocks, self._weights, self._blocks.max() + 1)
        shares = ratio(self._weights, totals[self._blocks])
        centred = vectors.copy()
        for members in self._members:
            centred[..., members] -= (vectors[..., members] @ shares[members])[..., None]
        return centred

    def _beyond(self, vectors: Floats, given: Floats) -> Floats:
        """Less their projections on some orthonormal vectors."""
        flat = vectors.reshape(-1, vectors.shape[-1])
        return vectors - (flat @ (given * self._weights).T @ given).reshape(vectors.shape)


def _orthonormal(vectors: Floats, weights: Floats) -> Floats:
    """A basis of their span, (rank, lines). None of them was longer than 1 without the weights."""
    squares, turns = np.linalg.eigh((vectors * weights) @ vectors.T)
    kept = squares > _DEPENDENT * weights.mean()
    return np.asarray((turns[:, kept] / np.sqrt(squares[kept])).T @ vectors)


def _whitened(vectors: Floats, weights: Floats) -> Floats:
    """Each set of vectors, (sets, df, lines), made orthonormal. One that adds nothing becomes 0."""
    squares, turns = np.linalg.eigh((vectors * weights) @ vectors.mT)
    scales = (squares > _DEPENDENT) / np.sqrt(squares.clip(_DEPENDENT))
    return np.asarray((turns * scales[:, None]).mT @ vectors)
