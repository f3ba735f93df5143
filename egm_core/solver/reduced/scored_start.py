"""A start for a map whose columns lie at known scores, with a slope for each block."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array

from egm_core.arrays import Floats, ratio
from egm_core.model.points import COLUMNS
from egm_core.model.problem import Problem

_SAMPLE = 5_000  # So many rows show the items' correlations well enough.
_LOGISTIC = 1.7  # From a slope on the normal scale to one in logits.
_MOST_COMMON = 0.7  # Of an item's variance. Principal components overstate it.


def scored_start(problem: Problem) -> Floats:
    """(dimensions, columns). The slopes are 1, unless only the data can tell the axes apart."""
    term = problem.predictor.map
    basis, fixed, _ = term.restrictions[COLUMNS]
    assert basis is not None
    scores = csc_array(basis)  # (columns, blocks)
    scores.eliminate_zeros()
    units = scores.min(axis=0, explicit=True).toarray()
    scores = scores * ratio(np.ones(len(units)), units)
    slopes = np.ones((term.dimensions, scores.shape[1]))
    if term.dimensions > 1 and fixed is None:
        slopes = _principal_slopes(problem, scores)[: term.dimensions]
    return np.asarray(slopes @ scores.T)


def _principal_slopes(problem: Problem, scores: Any) -> Floats:
    """(components, blocks), from the principal components of the standardised scores."""
    cells = problem.cells.unweighted
    rows = slice(None, None, 1 + cells.shape[0] // _SAMPLE)
    given = (cells.sparse(cells.counted, cells.counts)[rows] @ scores).toarray()
    answered = cells.totals[rows][:, np.unique(cells.columns.blocks)] > 0
    n_answers = answered.sum(axis=0) * 1.0
    deviations = (given - ratio(given.sum(axis=0), n_answers)) * answered
    spreads = np.sqrt(ratio((deviations**2).sum(axis=0), n_answers))
    standard = ratio(deviations, spreads)
    correlations = ratio(standard.T @ standard, answered.T @ (answered * 1.0))
    values, vectors = np.linalg.eigh(correlations)
    loadings = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, : problem.predictor.map.dimensions]
    unique = 1 - (loadings**2).sum(axis=1).clip(max=_MOST_COMMON)
    return ratio(loadings.T / np.sqrt(unique), _LOGISTIC * spreads)
