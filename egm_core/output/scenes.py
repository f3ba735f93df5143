"""What a plane shows, apart from how it is drawn. The pictures and the page both draw this."""

from typing import NamedTuple

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import Floats, Indices, sums
from egm_core.data.records import answers_of
from egm_core.output import captions, covariates, digits, groups, labels, naming, regions, surveys
from egm_core.output.groups import Colouring
from egm_core.output.listings import is_tied
from egm_core.output.look import Look, Names
from egm_core.output.scene_parts import CROWD, Arrows, Centroids, Chain, Edges, Points, box_of
from egm_core.output.scene_parts import Scene as Scene
from egm_core.schema.errors import InvalidModelError

_MOST_EDGES = 20_000  # Of more, a sample is drawn.
_MOST_ARROWS = 1_000  # With more edges, their heads would hide the points.
_MOST_CHAINS = 60  # More lines would be a thicket.
_MOST_NUMBERED = 8  # Of more chains, only the ends are named.
_NAMED_HUBS = 24
_NAMED_IN_A_SECTOR = 4  # Of a crowd.
_BEYOND_THE_ROWS = 0.1  # How far a frame round them goes on, in their span.
_ARROW_REACH = 0.9  # Of the way to the outermost point, for the arrow that gets furthest.


class _Draft(NamedTuple):
    """A scene with only its points, and where those came from."""

    scene: Scene
    axes: list[int]  # Counted from 0.
    placed: list[Indices]  # For each side, its points' positions in the result.
    colouring: Colouring


def has_plane(result: Result) -> bool:
    return result.dimensions >= 2 and result.model.has_plane


def map_scene(fit: Restored, look: Look) -> Scene:
    draft = _points(fit, look)
    scene = draft.scene
    if fit.result.model.has_edges:
        _add_edges(draft, fit)
    if scene.sides[-1].quiet:
        _frame_the_rows(scene)
    _add_chains(draft, fit)
    _leave_questions_to_the_key(draft, fit)
    _add_covariates(draft, fit)
    _say_which_are_named(scene, "that stand out most in each direction")
    if fit.result.standard_errors and look.ellipses is not False:
        regions.add_ellipses(scene, fit, draft.axes, draft.placed, every=bool(look.ellipses))
    return _worded(scene, fit, look)


def network_scene(fit: Restored, look: Look) -> Scene:
    draft = _points(fit, look)
    scene = draft.scene
    degrees = _add_edges(draft, fit)
    assert scene.edges
    if len(scene.sides) == 1:
        degrees = [degrees[0] + degrees[1]]
        scene.edges.arrows = not fit.design.task.symmetric and len(scene.edges.ends) <= _MOST_ARROWS
    for side, degree, placed in zip(scene.sides, degrees, draft.placed, strict=True):
        side.sizes = np.clip(degree[placed] / degree[degree > 0].mean(), 0.25, 6)
        hubs_first = np.argsort(-degree[placed], kind="stable")
        side.named = hubs_first[:_NAMED_HUBS] if side.crowded else hubs_first
    scene.title = "The network and its ties"
    scene.say("A larger point has more ties.")
    _say_which_are_named(scene, "with the most")
    return _worded(scene, fit, look)


def skew_scene(fit: Restored, look: Look) -> Scene:
    skew = fit.result.skew
    assert skew
    places = np.array([point or [None] * 2 for point in skew.coordinates], dtype=float)
    known = np.flatnonzero(~np.isnan(places).any(axis=1))
    names = [skew.labels[k] for k in known]
    places = places[known]
    colouring = groups.colouring(fit, look)
    members = colouring.members[0] if skew.labels == fit.result.rows.labels else None
    naming.check_labels(fit, look.labels)
    side = Points(
        name=labels.inline(look.names.rows or ""),
        colour=groups.ROWS,
        labels=names,
        texts=labels.shown(names),
        places=places,
        groups=None if members is None else members[known],
        named=_deserving(places, np.ones(len(places))),
        marked=naming.asked_for(look.labels, names)[0],
    )
    scene = Scene(
        title="Which way the flows lean: the skew plane",
        caption="More flows from a point to those clockwise of it than back, in proportion to the "
        "area that the two make with the origin.",
        axes=["Skew axis 1", "Skew axis 2"],
        limits=box_of(np.vstack([places, [0, 0]])),
        origin=True,
        sides=[side],
        edges=Edges(ends=np.hstack([0 * places, places]), widths=np.ones(len(places))),
        group_by=colouring.title,
        groups=colouring.groups * (members is not None),
    )
    if skew.association is not None:
        scene.say(f"The plane's association is {skew.association:.3g}.")
    _say_which_are_named(scene, "furthest out")
    return _worded(scene, fit, look)


SCENES = {"map": map_scene, "network": network_scene, "skew": skew_scene}


def _worded(scene: Scene, fit: Restored, look: Look) -> Scene:
    """With the statistics, or with the user's own title and caption."""
    scene.title = captions.chosen(look.title, scene.title)
    scene.caption = captions.chosen(look.caption, captions.whole(fit.result, scene.caption))
    return scene


def _say_which_are_named(scene: Scene, which: str) -> None:
    if any(side.crowded and not side.quiet for side in scene.sides):
        scene.say(f"Of many points, only those {which} are named.")


def _points(fit: Restored, look: Look) -> _Draft:
    result = fit.result
    p = fit.result.dimensions
    if len(look.axes) != 2 or len({*look.axes} & {*range(1, p + 1)}) != 2:
        raise InvalidModelError(f"Choose two different axes from 1 to {p}.")
    naming.check_labels(fit, look.labels)
    axes = [k - 1 for k in look.axes]
    colouring = groups.colouring(fit, look)
    placed = [
        np.flatnonzero(~np.isnan(side.coordinates).any(axis=1))
        for side in fit.shown.sides[: 2 - is_tied(result)]
    ]
    sides = [_side(fit, look, k, lines, colouring) for k, lines in enumerate(placed)]
    scene = Scene(
        title=captions.map_title(fit, look.names),
        caption=captions.how_to_read(fit, look.names) + captions.last_times(result),
        axes=[axis_titles(result, look.names)[k] for k in axes],
        limits=box_of(np.vstack([side.places for side in sides])),
        origin=bool(result.association) or surveys.has_steps(result),
        sides=sides,
        group_by=colouring.title,
        groups=colouring.groups,
    )
    return _Draft(scene, axes, placed, colouring)


def _side(fit: Restored, look: Look, k: int, placed: Indices, colouring: Colouring) -> Points:
    """The rows if `k` is 0, and otherwise the columns."""
    placement = fit.shown.sides[k]
    members = colouring.members[k]
    every = (k and fit.translation.column_names) or placement.labels
    names = [every[i] for i in placed.tolist()]
    places = placement.coordinates[placed][:, [axis - 1 for axis in look.axes]]
    is_quiet = _quiet_side(fit) == k
    side_names = captions.side_names if is_tied(fit.result) else captions.nouns
    totals = naming.column_totals(fit)[placed] if k else np.ones(len(placed))
    return Points.model_construct(
        name=side_names(fit, look.names)[k],
        colour=groups.QUIET if is_quiet else colouring.plain(k, faint=_is_faint(fit, k)),
        labels=names,
        texts=labels.shown(names),
        places=places,
        groups=None if members is None else members[placed],
        quiet=is_quiet,
        named=placed[:0] if is_quiet else _deserving(places, totals),
        marked=naming.asked_for(look.labels, names)[0],
    )


def _is_faint(fit: Restored, side: int) -> bool:
    return len(fit.shown.sides[side].labels) > CROWD and _quiet_side(fit) is None


def _quiet_side(fit: Restored) -> int | None:
    """Respondents, the votes of a legislature, or sites that are known only by number."""
    result = fit.result
    if is_tied(result) or result.model.has_edges:
        return None
    if surveys.is_survey(result):
        return 0
    if surveys.has_answers(result):
        return 1 if len(result.columns.labels) > CROWD else None
    is_background = result.rows.weights or len(result.rows.labels) > CROWD
    return 0 if is_background and surveys.are_many_ids(result.rows.labels) else None


def _deserving(places: Floats, totals: Floats) -> Indices:
    return naming.all_round(places, totals, _NAMED_IN_A_SECTOR if len(places) > CROWD else None)


def _frame_the_rows(scene: Scene) -> None:
    """A few extreme votes would leave those who cast them a small part of the picture."""
    rows, columns = scene.sides
    low, high = box_of(rows.places)
    margin = _BEYOND_THE_ROWS * (high - low).max()
    inside = ((columns.places >= low - margin) & (columns.places <= high + margin)).all(axis=1)
    inside[columns.marked] = True
    scene.limits = box_of(np.vstack([rows.places, columns.places[inside]]))
    if not inside.all():
        scene.say("The outermost answers are beyond the frame.")


def _add_chains(draft: _Draft, fit: Restored) -> None:
    """Join each question's ordered answers. Its ends and its furthest are named first, in full."""
    scene = draft.scene
    side = scene.sides[-1]
    questions = surveys.ordered_answers(fit)
    if side.quiet or not 0 < len(questions) <= _MOST_CHAINS:
        return
    point_of = {column: k for k, column in enumerate(draft.placed[-1].tolist())}
    # Every line of steps begins at the origin, where no name could be read.
    first_named = [] if surveys.has_steps(fit.result) else [0]
    ends: list[int] = []
    inner: list[int] = []
    for question, by_column in questions.items():
        answers = {point_of[j]: answer for j, answer in by_column.items() if j in point_of}
        points = list(answers)
        if len(points) < 2:
            continue
        colour = side.colour if side.groups is None else scene.groups[side.groups[points[0]]].colour
        scene.chains.append(Chain(name=question, colour=colour, points=points))
        furthest = points[np.hypot(*side.places[points].T).argmax()]
        in_full = {furthest, *(points[k] for k in (*first_named, -1))}
        ends += sorted(in_full)
        inner += [point for point in points[1:-1] if point not in in_full]
        for point in set(points[1:-1]) - in_full - set(side.marked.tolist()):
            side.texts[point] = labels.shown([answers[point]])[0]
    joined = {point for chain in scene.chains for point in chain.points}
    loose = [point for point in side.named.tolist() if point not in joined]
    ends.sort(key=lambda point: -np.hypot(*side.places[point]))
    side.named = np.array(ends + loose + inner * (len(scene.chains) <= _MOST_NUMBERED), dtype=int)
    if scene.chains:
        start = "" if first_named else ", from its lowest at the origin"
        scene.say(f"A line joins each question's answers in order{start}.")


def _leave_questions_to_the_key(draft: _Draft, fit: Restored) -> None:
    """If their names are long, an answer's colour says which it belongs to."""
    scene = draft.scene
    is_by_question = scene.group_by == groups.BLOCKS and surveys.is_survey(fit.result)
    if is_by_question and surveys.need_a_key([group.name for group in scene.groups]):
        answers = answers_of(fit.design.task.table)
        scene.sides[1].texts = [labels.shown([answers[k]])[0] for k in draft.placed[1]]


def _add_covariates(draft: _Draft, fit: Restored) -> None:
    scene = draft.scene
    found = covariates.overlay(fit, draft.axes, draft.colouring)
    if found.correlations:
        _add_arrows(scene, found.correlations)
    if centroids := found.centroids:
        names = [centroid.name for centroid in centroids]
        scene.centroids = Centroids(
            labels=names,
            texts=labels.shown(names),
            places=np.array([centroid.place for centroid in centroids]),
            colours=[centroid.colour for centroid in centroids],
            counts=[centroid.size for centroid in centroids],
        )
        scene.say("A diamond is the mean of a group's points.")
    if found.left_out:
        scene.say(f"Shorter arrows and smaller groups are left out: {found.left_out:,}.")


def _add_arrows(scene: Scene, found: list[covariates.Correlation]) -> None:
    """All are the same round multiple of their correlations, which the caption gives."""
    correlations = np.array([each.values for each in found])
    start = np.zeros(2) if scene.origin else scene.sides[0].places.mean(axis=0)
    room = _ARROW_REACH * np.abs(scene.limits - start).max(axis=0)
    room = np.maximum(room, room.max() / 2)  # A flat map leaves its panel room to spare.
    # Weak correlations are not blown up: one of 1 never passes the points' furthest reach.
    longest = np.abs(correlations).max(axis=0)
    multiple = min(room.max(), *(room / longest.clip(1e-9)))
    multiple = float(f"{multiple:.2g}")
    tips = start + multiple * correlations
    names = [each.name for each in found]
    scene.arrows = Arrows(
        labels=names,
        texts=labels.shown(names),
        ends=np.hstack([np.broadcast_to(start, tips.shape), tips]),
        correlations=correlations,
        colour=groups.OVERLAY,
    )
    scene.include(np.vstack([start, tips]))
    scene.say(
        f"An arrow is a covariate's correlation with each axis, times {digits.figure(multiple)}."
    )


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
    if surveys.has_steps(result):  # Rotated factors are correlated, and have no shares.
        return [f"Factor {k + 1}" for k in range(result.dimensions)]
    whole = "the map's association" if result.association else "the points' spread"
    if names.rows and names.columns and result.association:
        whole = f"the association of {labels.inline(names.rows, 24)} and "
        whole += labels.inline(names.columns, 24)
    return [f"Axis {k} ({share:.1%} of {whole})" for k, share in enumerate(axis_shares(result), 1)]


def _add_edges(draft: _Draft, fit: Restored) -> list[Floats]:
    """Gives each side's degrees."""
    scene = draft.scene
    design = fit.design
    cells = fit.design.cells
    ends = [design.axes[k].kept[cells.counted[k]] for k in design.order]
    degrees = [
        sums(index, cells.counts, len(side.labels))
        for index, side in zip(ends, fit.shown.sides, strict=True)
    ]
    edges = np.flatnonzero((ends[0] < ends[1]) | (not design.task.symmetric))
    if len(edges) > _MOST_EDGES:
        scene.say(f"A sample of {_MOST_EDGES:,} of the {len(edges):,} edges is drawn.")
        edges = np.random.default_rng(0).choice(edges, _MOST_EDGES, replace=False)
    places = [
        side.coordinates[index[edges]][:, draft.axes]
        for index, side in zip(ends, fit.shown.sides, strict=True)
    ]
    widths = np.clip(np.sqrt(cells.counts[edges] / np.median(cells.counts)), 0.4, 3)
    scene.edges = Edges(ends=np.hstack(places), widths=widths)
    return degrees
