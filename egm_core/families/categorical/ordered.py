"""Ordered answers lie on a line, a step apart: the multidimensional generalised partial credit."""

from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, ratio, sums
from egm_core.data import Table, checks
from egm_core.data.checks import Labels
from egm_core.data.records import answers_of, score_of
from egm_core.families.categorical.rotation import Rotation, rotation_for
from egm_core.model.law import MapAtHand, Reframing
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidTableError, quoted

_LOGISTIC = 1.702  # The spread of the normal law that is nearest to the logistic.
_FEWEST_TO_ORDER = 3  # Two answers are on a line whichever comes first.


class Steps(NamedTuple):
    """Where each of a table's columns stands."""

    variables: Labels
    variable: Indices  # Each column's.
    scores: Floats  # Each column's rank among its variable's answers.

    @classmethod
    def of(cls, table: Table) -> Self:
        """Raise an EgmError if some variable's answers are text whose order was not stated."""
        variables, variable = checks.numbered(table.column_blocks or (), ("table",))
        scores = np.zeros(len(variable))
        for name, columns, answers in _by_variable(table):
            numbers = [score_of(answer) for answer in answers]
            ranks = np.arange(len(columns))
            if name not in table.ordered_variables and None not in numbers:
                ranks = np.argsort(np.argsort(np.array(numbers), kind="stable"))
            elif name not in table.ordered_variables and len(answers) >= _FEWEST_TO_ORDER:
                raise InvalidTableError(
                    f"{name!r} has the answers {quoted(answers, 20)}, which have no order of their "
                    "own. List them from lowest to highest in `categories`, or for a file in "
                    "`answer_order`, or leave `ordered` out.",
                    ("table", "categories", name),
                )
            scores[columns] = ranks
        return cls(variables, variable, scores)

    def slopes(self, points: Floats) -> Floats:
        """(variables, dimensions), from the columns' points. NaN for one that was not fitted."""
        scores = self.scores * ~np.isnan(points).any(axis=1)
        size = len(self.variables)
        squares = sums(self.variable, scores**2, size)
        slopes = np.empty((size, points.shape[1]))
        for slope, axis in zip(slopes.T, np.nan_to_num(points).T, strict=True):
            slope[:] = ratio(sums(self.variable, scores * axis, size), squares, np.nan)
        return slopes

    def frame(self, kind: Rotation, fitted: MapAtHand) -> Reframing:
        """Rotated factors of mean 0 and variance 1: the strongest first, its loadings positive."""
        mean, covariance = fitted.law.pooled(fitted.background)
        root = np.linalg.cholesky(covariance).T
        slopes = np.nan_to_num(self.slopes(fitted.points)) @ root.T
        # As correlations with a continuous answer, which is how loadings are usually rotated.
        loadings = slopes / np.sqrt(_LOGISTIC**2 + (slopes**2).sum(axis=1, keepdims=True))
        if fitted.nearby is None:
            rotation = rotation_for(loadings, kind)
            rotated = loadings @ np.linalg.pinv(rotation).T
            rotation = rotation * np.where(rotated.sum(axis=0) < 0, -1, 1)
            rotation = rotation[:, np.argsort(-(rotated**2).sum(axis=0), kind="stable")]
        else:
            goal = np.nan_to_num(self.slopes(fitted.nearby))
            near = np.linalg.lstsq(goal, slopes)[0].T
            rotation = rotation_for(loadings, kind, near)
            rotation = rotation * np.where((rotation * near).sum(axis=0) < 0, -1, 1)
        return Reframing(mean, np.linalg.solve(root, rotation))


def notes_on_order(table: Table) -> list[Note]:
    """For a fit that takes the answers as unordered, if they all look like a rating scale's."""
    longest = 0
    for _, _, answers in _by_variable(table):
        numbers = np.sort(np.array([score_of(answer) for answer in answers], dtype=float))
        if np.isnan(numbers).any() or (np.diff(numbers) != 1).any():
            return []
        longest = max(longest, len(numbers))
    if longest < _FEWEST_TO_ORDER:
        return []
    message = (
        "Every question's answers are consecutive numbers, and were fitted as unordered "
        "categories. If they are a rating scale, set `ordered` for loadings, with far fewer "
        "parameters."
    )
    return [Note(code="looks_ordered", message=message)]


def _by_variable(table: Table) -> list[tuple[str, list[int], list[str]]]:
    """Each variable's name, its columns and their answers."""
    columns: dict[str, list[int]] = {}
    for column, variable in enumerate(table.column_blocks or ()):
        columns.setdefault(variable, []).append(column)
    answers = answers_of(table)
    return [(name, found, [answers[k] for k in found]) for name, found in columns.items()]
