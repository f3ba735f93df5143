"""A shortcut for the derivatives of the estimates along many moves.

The normalisation sees only a few weighted sums of the points. Along a move that leaves those
alone, each estimate follows its own line's parameters, and a few probes show how.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import orth

from egm_core.arrays import Floats, pieces, ratio
from egm_core.inference.variation.base import JointVariation, Variation
from egm_core.model.points import SIDES

Along = Callable[[Floats], Floats]

_FEWEST_MOVES = 50  # With fewer, there is little to save.
_WORTHWHILE = 1.5  # The least number of moves for each evaluation that the shortcut still needs.
_PROBES = 4  # Each parameter has a direction of its own among so many.
_AGREED = 1e-3  # A trial must agree to this share of each error.
_NOISE = 1e-5  # Of the largest error. The rounding of differences is far less.
_MATCHED_AT_ONCE = 1_000


def passed_through(variation: Variation, moves: Floats, along: Along) -> Floats | None:
    """Vectors with the same outer products as `along(moves)`, if a trial move confirms it."""
    layout = variation.fit.kernel.layout
    random = np.random.default_rng(0)
    if len(moves) < _FEWEST_MOVES or layout.predictor.effects.profiled:
        return None
    if moves.shape[1] > layout.size:  # They change the cases' weights too.
        return None
    if not (isinstance(variation, JointVariation) and variation.is_exact):
        return None
    sums = np.array(list(_sums(variation)))
    long = []
    short = []
    for block in (block for seat in layout.predictor.seats for block in seat.term.blocks):
        parameters = layout.slices[block.name]
        for run in pieces(parameters.start, parameters.stop, block.span or 1):
            fixed = orth(ratio(sums[:, run].T, np.linalg.norm(sums[:, run], axis=1)))
            if block.span > fixed.shape[1] + _PROBES:
                long.append((run, fixed))
            else:
                short.append(np.eye(block.span, layout.size, run.start))
    seen = np.vstack([sums, *short])
    if _WORTHWHILE * (len(seen) + _PROBES * len(long)) > len(moves):
        return None
    basis = np.linalg.qr(moves @ seen.T).Q
    others = moves - basis @ (basis.T @ moves)
    mix = random.normal(size=len(moves))
    trial = along((mix @ others)[None])[0]
    passed = np.zeros((len(moves), len(trial)))
    for run, fixed in long:
        probes = np.zeros((_PROBES, layout.size))
        drawn = random.normal(size=(_PROBES, len(fixed))) * (layout.stiffness[run] == 0)
        probes[:, run] = drawn - drawn @ fixed @ fixed.T
        owners, slopes = _matched(probes[:, run], np.nan_to_num(along(probes)))
        passed += others[:, run][:, owners] * slopes
    errors = np.linalg.norm(passed, axis=0)
    if (np.abs(trial - mix @ passed) > _AGREED * errors + _NOISE * errors.max()).any():
        return None
    return np.vstack([along(basis.T @ moves), passed + 0 * trial])


def _matched(probes: Floats, changes: Floats) -> tuple[np.ndarray, Floats]:
    """For each estimate, the one parameter whose probes its changes follow, and its slope."""
    lengths = np.linalg.norm(probes, axis=0).clip(_NOISE)
    parts = pieces(0, changes.shape[1], _MATCHED_AT_ONCE)
    owners = np.concatenate(
        [np.abs(changes[:, part].T @ (probes / lengths)).argmax(axis=1) for part in parts]
    )
    return owners, np.vecdot(changes.T, probes.T[owners]) / lengths[owners] ** 2


def _sums(variation: JointVariation) -> Iterator[Floats]:
    """The gradients of each side's first and second moments, weighted and plain."""
    fit = variation.fit
    layout = fit.kernel.layout
    points = layout.view(variation.origin[None]).at(0)
    width = 1 + fit.dimensions
    for side in SIDES:
        values = points[side][:width, : len(fit.weights[side])]
        factors = np.vstack([np.ones(values.shape[1]), values[1:]])
        for factor in (*factors, *factors * fit.weights[side]):
            slots = layout.predictor.blank(width)
            slots[side][range(width), range(width), : len(factor)] = factor
            yield from layout.pull(slots)
        if variation.total_slopes:
            products = (factors[:, None] * factors)[np.triu_indices(width)]
            yield from np.vstack([values[:1], products]) @ variation.total_slopes[side]
