"""What a plane shows, apart from how it is drawn. The pictures and the page both draw this."""

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import Floats, Indices, sums
from egm_core.output import captions, groups, labels
from egm_core.output.listings import is_tied
from egm_core.output.look import Look, Names
from egm_core.output.scene_parts import CROWD, Edges, Points
from egm_core.output.scene_parts import Scene as Scene
from egm_core.schema.errors import InvalidModelError

_MOST_EDGES = 20_000  # Of more, a sample is drawn.
_MOST_ARROWS = 1_000  # With more edges, their heads would hide the points.
_WIDEST_REGION = 0.5  # A radius, in the points' span. A wider one would leave them a speck.


def has_plane(result: Result) -> bool:
    return result.dimensions >= 2 and result.model.has_plane


def map_scene(fit: Restored, look: Look) -> Scene:
    scene, chosen = _points(fit, look)
    if errors := fit.result.standard_errors:
        _add_ellipses(scene, fit, chosen, errors.confidence)
    if fit.result.model.has_edges:
        _add_edges(scene, fit, chosen)
    return scene


def network_scene(fit: Restored, look: Look) -> Scene:
    scene, chosen = _points(fit, look)
    degrees = _add_edges(scene, fit, chosen)
    assert scene.edges
    if len(scene.sides) == 1:
        degrees = [degrees[0] + degrees[1]]
        scene.edges.arrows = not fit.design.task.symmetric and len(scene.edges.ends) <= _MOST_ARROWS
    for k, (side, degree) in enumerate(zip(scene.sides, degrees, strict=True)):
        side.sizes = np.clip(degree[_placed(fit, k)] / degree[degree > 0].mean(), 0.25, 6)
    scene.caption += " A larger point has more ties."
    return scene


def skew_scene(fit: Restored, look: Look) -> Scene:
    skew = fit.result.skew
    assert skew
    places = np.array([point or [None] * 2 for point in skew.coordinates], dtype=float)
    known = np.flatnonzero(~np.isnan(places).any(axis=1))
    names = [skew.labels[k] for k in known]
    places = places[known]
    colouring = groups.colouring(fit, look)
    members = colouring.members[0] if skew.labels == fit.result.rows.labels else None
    side = Points(
        name=labels.inline(look.names.rows or ""),
        colour=groups.ROWS,
        labels=names,
        texts=labels.shown(names),
        places=places,
        groups=None if members is None else members[known],
    )
    strength = "" if skew.association is None else f" Its association is {skew.association:.3g}."
    return Scene(
        title=captions.title(fit.result),
        caption="The skew plane. More flows from a point to those clockwise of it than back, in "
        f"proportion to the area that the two make with the origin.{strength}",
        axes=["Skew axis 1", "Skew axis 2"],
        limits=_box(np.vstack([places, [0, 0]])),
        origin=True,
        sides=[side],
        edges=Edges(ends=np.hstack([0 * places, places]), widths=np.ones(len(places))),
        group_by=colouring.title,
        groups=colouring.groups * (members is not None),
    )


SCENES = {"map": map_scene, "network": network_scene, "skew": skew_scene}


def _box(places: Floats) -> Floats:
    return np.array([places.min(axis=0), places.max(axis=0)])


def _placed(fit: Restored, side: int) -> Indices:
    return np.flatnonzero(~np.isnan(fit.shown.sides[side].coordinates).any(axis=1))


def _points(fit: Restored, look: Look) -> tuple[Scene, list[int]]:
    """A scene with only its points, and which two axes it shows, counted from 0."""
    result = fit.result
    p = fit.result.dimensions
    if len(look.axes) != 2 or len({*look.axes} & {*range(1, p + 1)}) != 2:
        raise InvalidModelError(f"Choose two different axes from 1 to {p}.")
    chosen = [k - 1 for k in look.axes]
    colouring = groups.colouring(fit, look)
    sides = []
    for k, name in enumerate(captions.side_names(fit, look.names)[: 2 - is_tied(result)]):
        placement = fit.shown.sides[k]
        placed = _placed(fit, k)
        members = colouring.members[k]
        every = (k and fit.translation.column_names) or placement.labels
        placed_labels = [every[i] for i in placed.tolist()]
        sides.append(
            Points.model_construct(
                name=name,
                colour=colouring.plain(k, faint=len(placed_labels) > CROWD),
                labels=placed_labels,
                texts=labels.shown(placed_labels),
                places=placement.coordinates[placed][:, chosen],
                groups=None if members is None else members[placed],
            )
        )
    scene = Scene(
        title=captions.title(result),
        caption=fit.parameters.predictor.map.how_to_read() + captions.last_times(result),
        axes=[axis_titles(result, look.names)[k] for k in chosen],
        limits=_box(np.vstack([side.places for side in sides])),
        origin=bool(result.association),
        sides=sides,
        group_by=colouring.title,
        groups=colouring.groups,
    )
    return scene, chosen


def axis_shares(result: Result) -> Floats:
    """Of the squared associations, which add up as inertias do, or else of the points' variance."""
    if result.association:
        squares = np.square(result.association)
    else:
        points = [
            point for side in (result.rows, result.columns) for point in side.coordinates if point
        ]
        squares = np.var(points, axis=0)
    return np.asarray(squares / (squares.sum() or 1))


def axis_titles(result: Result, names: Names) -> list[str]:
    whole = "the map's association" if result.association else "the points' spread"
    if names.rows and names.columns and result.association:
        whole = f"the association of {labels.inline(names.rows, 24)} and "
        whole += labels.inline(names.columns, 24)
    return [f"Axis {k} ({share:.1%} of {whole})" for k, share in enumerate(axis_shares(result), 1)]


def _add_ellipses(scene: Scene, fit: Restored, chosen: list[int], confidence: float) -> None:
    """Confidence regions for the uncrowded sides. The caption names those too large to draw."""
    errors = fit.result.standard_errors
    low, high = scene.limits
    vast = []
    assert errors
    room = _WIDEST_REGION * (high - low).max()
    blank = np.full((fit.result.dimensions,) * 2, np.nan)
    for k, side in enumerate(scene.sides):
        if side.crowded:
            continue
        given = (errors.row_covariances, errors.column_covariances)[k]
        shapes = np.array([given[i] or blank for i in _placed(fit, k)])[:, chosen][:, :, chosen]
        shapes *= -2 * np.log(1 - confidence)
        reach = np.sqrt(shapes.diagonal(axis1=1, axis2=2).clip(0))
        ends = side.places - reach, side.places + reach
        drawn = (reach <= room).all(axis=1)
        vast += [side.labels[i] for i in np.flatnonzero(~drawn & ~np.isnan(reach).any(axis=1))]
        values, vectors = np.linalg.eigh(np.nan_to_num(shapes))
        angles = np.degrees(np.arctan2(vectors[:, 1, 1], vectors[:, 0, 1]))
        side.ellipses = np.column_stack([np.sqrt(values.clip(0))[:, ::-1], angles])
        side.ellipses[~drawn] = np.nan
        scene.limits = _box(np.vstack([scene.limits, ends[0][drawn], ends[1][drawn]]))
    if not all(side.crowded for side in scene.sides):
        scene.caption += f" Ellipses are {captions.level(confidence)} confidence regions."
    if vast:
        scene.caption += f" Too large to draw, and so hardly placed: {labels.some(vast)}."


def _add_edges(scene: Scene, fit: Restored, chosen: list[int]) -> list[Floats]:
    """Gives each side's degrees."""
    design = fit.design
    cells = fit.design.cells
    ends = [design.axes[k].kept[cells.counted[k]] for k in design.order]
    degrees = [
        sums(index, cells.counts, len(side.labels))
        for index, side in zip(ends, fit.shown.sides, strict=True)
    ]
    edges = np.flatnonzero((ends[0] < ends[1]) | (not design.task.symmetric))
    if len(edges) > _MOST_EDGES:
        scene.caption += f" A sample of {_MOST_EDGES:,} of the {len(edges):,} edges is drawn."
        edges = np.random.default_rng(0).choice(edges, _MOST_EDGES, replace=False)
    places = [
        side.coordinates[index[edges]][:, chosen]
        for index, side in zip(ends, fit.shown.sides, strict=True)
    ]
    widths = np.clip(np.sqrt(cells.counts[edges] / np.median(cells.counts)), 0.4, 3)
    scene.edges = Edges(ends=np.hstack(places), widths=widths)
    return degrees
