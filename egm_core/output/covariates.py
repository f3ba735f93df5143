"""How a map's points go with what is known of them: correlations, and the means of levels."""

from typing import NamedTuple

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats, Indices, ratio, sums
from egm_core.data.checks import positions
from egm_core.data.records import score_of
from egm_core.data.table import Covariates
from egm_core.output import groups, labels, surveys
from egm_core.output.groups import Colouring
from egm_core.output.listings import is_tied

_MOST_ARROWS = 16  # The longest. More would hide each other's names.
_MOST_CENTROIDS = 40  # Those with the most points.
_LONGEST_STEM = 20  # Letters of a variable's name, before each of its codes.


class Correlation(NamedTuple):
    name: str
    values: Floats  # With each of the axes.


class Centroid(NamedTuple):
    name: str
    place: Floats  # On each of the axes.
    size: int  # How many points it is the mean of.
    colour: str = groups.OVERLAY


class Overlay(NamedTuple):
    correlations: list[Correlation]
    centroids: list[Centroid]
    left_out: int  # For lack of room.


class _Cloud(NamedTuple):
    """One side's points that count, and their positions in the task's table."""

    places: Floats  # (points, axes)
    weights: Floats
    in_result: Indices
    in_table: Indices

    @classmethod
    def of(cls, fit: Restored, side: int, axes: list[int]) -> "_Cloud":
        table = fit.design.task.table
        placement = fit.shown.sides[side]
        lines = positions(placement.labels, (table.rows, table.columns)[side])
        weights: Floats = np.ones(len(lines))
        if side == 0 and table.case_weights is not None:
            weights = table.case_weights[lines]
        places = placement.coordinates[:, axes]
        kept = np.flatnonzero((lines >= 0) & (weights > 0) & ~np.isnan(places).any(axis=1))
        return cls(places[kept], weights[kept], kept, lines[kept])

    def correlations(self, values: Floats) -> Floats:
        """Of one number for each point with each axis. NaN if that number is constant."""
        shares = self.weights / self.weights.sum()
        gaps = self.places - shares @ self.places
        centred = values - shares @ values if np.ptp(values) else np.zeros(len(values))
        spreads = np.sqrt(shares @ centred**2 * (shares @ gaps**2))
        return ratio((shares * centred) @ gaps, spreads, np.nan)

    def centroids(self, names: list[str], levels: Indices) -> list[Centroid | None]:
        """`levels` has each point's position among the names. None is a level with no point."""
        totals = sums(levels, self.weights, len(names))
        sizes = np.bincount(levels, minlength=len(names)).tolist()
        moments = [sums(levels, self.weights * axis, len(names)) for axis in self.places.T]
        return [
            Centroid(name, moment / total, size) if size else None
            for name, moment, total, size in zip(
                names, np.transpose(moments), totals, sizes, strict=True
            )
        ]


def covariates_of(fit: Restored, side: int) -> Covariates | None:
    """Those that place a side's points, or that its points are drawn towards."""
    task = fit.design.task
    if side == 0 and (background := task.background) and background.named.names:
        return background.named._replace(values=background.values[background.lines])
    if not (fit.result.rows, fit.result.columns)[side].weights:
        return None
    return (task.table.row_covariates, task.table.column_covariates)[side]


def overlay(fit: Restored, axes: list[int], colouring: Colouring) -> Overlay:
    """For these axes, counted from 0."""
    correlations: list[Correlation] = []
    centroids = _of_groups(fit, axes, colouring)
    for side in range(2 - is_tied(fit.result)):
        covariates = covariates_of(fit, side)
        if covariates and len((cloud := _Cloud.of(fit, side, axes)).places):
            correlations += _of_numbers(cloud, covariates)
            centroids += _of_levels(cloud, covariates)
    correlations.sort(key=lambda found: -np.linalg.norm(found.values))
    largest = sorted(range(len(centroids)), key=lambda k: -centroids[k].size)[:_MOST_CENTROIDS]
    kept = [centroids[k] for k in sorted(largest)]
    left_out = len(correlations[_MOST_ARROWS:]) + len(centroids) - len(kept)
    return Overlay(correlations[:_MOST_ARROWS], kept, left_out)


def _with_levels(cloud: _Cloud, covariates: Covariates) -> dict[str, list[int]]:
    """The variables that are indicators of levels, with their columns."""
    found = {}
    for variable, columns in covariates.by_variable().items():
        values = covariates.values[:, columns][cloud.in_table]
        are_indicators = np.isin(values, (0, 1)).all() and (values.sum(axis=1) <= 1).all()
        if are_indicators and covariates.names[columns[0]] != variable:
            found[variable] = columns
    return found


def _of_numbers(cloud: _Cloud, covariates: Covariates) -> list[Correlation]:
    indicators = {k for columns in _with_levels(cloud, covariates).values() for k in columns}
    found = [
        Correlation(name, cloud.correlations(covariates.values[cloud.in_table, k]))
        for k, name in enumerate(covariates.names)
        if k not in indicators
    ]
    return [each for each in found if not np.isnan(each.values).any()]


def _of_levels(cloud: _Cloud, covariates: Covariates) -> list[Centroid]:
    """A variable's first level has no indicator, and is where the others are all 0."""
    baselines = dict(covariates.baselines)
    found = []
    for variable, columns in _with_levels(cloud, covariates).items():
        indicators = covariates.values[:, columns][cloud.in_table]
        levels = np.where(indicators.any(axis=1), 1 + indicators.argmax(axis=1), 0)
        first = f"{variable}:{baselines.get(variable, 'other')}"
        found += cloud.centroids([first, *(covariates.names[k] for k in columns)], levels)
    return list(filter(None, found))


def _of_groups(fit: Restored, axes: list[int], colouring: Colouring) -> list[Centroid]:
    """Those that colour a survey's respondents, or else the table's own."""
    given = fit.design.task.table.groups
    members = colouring.members[0]
    are_own = colouring.title == groups.GROUPS
    if members is not None and (are_own or surveys.is_survey(fit.result)):
        cloud = _Cloud.of(fit, 0, axes)
        names = _telling([group.name for group in colouring.groups], colouring.title)
        found = cloud.centroids(names, members[cloud.in_result])
        return [
            centroid._replace(colour=group.colour)
            for centroid, group in zip(found[: colouring.named], colouring.groups, strict=False)
            if centroid
        ]
    if not given:
        return []
    cloud = _Cloud.of(fit, 0, axes)
    names = sorted(set(given))
    levels = positions(given, names)[cloud.in_table]
    return list(filter(None, cloud.centroids(_telling(names, None), levels)))


def _telling(names: list[str], variable: str | None) -> list[str]:
    """A group that is only a code, such as 0, would be taken for an answer."""
    stem = labels.inline(groups.heading(variable) or "group", _LONGEST_STEM)
    return [name if score_of(name) is None else f"{stem} {name}" for name in names]
