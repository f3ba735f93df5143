"""Turn factors towards simple structure, so that each variable loads on few of them.

A rotation is a matrix T with columns of unit length. Uncorrelated factors z become z @ T, whose
correlations are T' T, and their loadings A become A inv(T)'.
"""

from typing import Literal

import numpy as np
import scipy

from egm_core.arrays import Floats, ratio

Rotation = Literal["oblimin", "varimax", "none"]

_MOST_STEPS = 5_000
_SETTLED = 1e-14  # Errors are found by differences, so a rotation must be exact to rounding.
_NEARBY = 0.01  # A root that is further from the minimum is another one.
_NEARLY_LEVEL = 1e-5  # A minimiser stops at such a gradient.
_RANDOM_STARTS = 4  # Both criteria have local optima, though few.


def rotation_for(loadings: Floats, kind: Rotation, near: Floats | None = None) -> Floats:
    """Of (variables, factors) loadings. With `near`, the optimum that is nearest to that one."""
    n_factors = loadings.shape[1]
    principal = np.linalg.eigh(loadings.T @ loadings)[1][:, ::-1]
    if kind == "none" or n_factors == 1:
        return np.asarray(principal)
    rotate, criterion = (_varimax, _evenness) if kind == "varimax" else (_oblimin, _quartimin)
    if near is not None:
        return rotate(loadings, near)
    random = np.random.default_rng(0).normal(size=(_RANDOM_STARTS, n_factors, n_factors))
    starts = [principal, *(principal @ np.linalg.qr(random).Q)]
    if kind == "oblimin":
        starts[0] = _varimax(loadings, principal)
    found = [rotate(loadings, start) for start in starts]
    return min(found, key=lambda rotation: criterion(rotation, loadings)[0])


def _by_communality(loadings: Floats) -> Floats:
    """Kaiser's normalisation, so that a strong variable counts for no more than a weak one."""
    return ratio(loadings, np.linalg.norm(loadings, axis=1, keepdims=True))


def _evenness(rotation: Floats, loadings: Floats) -> tuple[float, Floats]:
    """Minus the variance of each factor's squared loadings, and a multiple of its gradient."""
    normalised = _by_communality(loadings)
    rotated = normalised @ rotation
    deviations = rotated**2 - (rotated**2).mean(axis=0)
    return -float((deviations**2).sum()), -normalised.T @ (rotated * deviations)


def _varimax(loadings: Floats, start: Floats) -> Floats:
    rotation = _nearest_orthogonal(start)
    for _ in range(_MOST_STEPS):
        before = rotation
        # The added multiple of the rotation itself keeps the steps from swinging to and fro.
        rotation = _nearest_orthogonal(len(loadings) / 4 * before - _evenness(before, loadings)[1])
        if np.abs(rotation - before).max() < _SETTLED:
            break
    return rotation


def _nearest_orthogonal(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right)


def _quartimin(entries: Floats, loadings: Floats) -> tuple[float, Floats]:
    """Direct oblimin's criterion with gamma 0, and its gradient. Columns may have any length."""
    matrix = entries.reshape(loadings.shape[1], -1)
    lengths = np.linalg.norm(matrix, axis=0)
    rotation = matrix / lengths
    inverse = np.linalg.pinv(rotation)
    rotated = loadings @ inverse.T
    squares = rotated**2
    elsewhere = squares.sum(axis=1, keepdims=True) - squares
    gradient = -(rotated.T @ (rotated * elsewhere) @ inverse).T
    gradient = (gradient - rotation * (rotation * gradient).sum(axis=0)) / lengths
    # The criterion does not see the lengths, so a term of their own holds them at 1.
    value = (squares * elsewhere).sum() / 4 + ((lengths - 1) ** 2).sum() / 2
    return float(value), (gradient + rotation * (lengths - 1)).ravel()


def _oblimin(loadings: Floats, start: Floats) -> Floats:
    """A minimiser stops at half the digits, and a root of the gradient has them all."""
    entries = (start / np.linalg.norm(start, axis=0)).ravel()
    if np.abs(_quartimin(entries, loadings)[1]).max() > _NEARLY_LEVEL:
        entries = scipy.optimize.minimize(_quartimin, entries, (loadings,), "BFGS", jac=True).x

    def gradient(at: Floats) -> Floats:
        return _quartimin(at, loadings)[1]

    root = scipy.optimize.root(gradient, entries, tol=_SETTLED)
    is_the_same = np.abs(root.x - entries).max() < _NEARBY
    matrix = (root.x if is_the_same else entries).reshape(start.shape)
    return np.asarray(matrix / np.linalg.norm(matrix, axis=0))
