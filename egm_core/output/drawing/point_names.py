"""Which of a scene's names go into its picture, and in what order they choose their places."""

import numpy as np
from matplotlib.axes import Axes

from egm_core.arrays import Floats, Indices
from egm_core.output import labels
from egm_core.output.drawing import labelling
from egm_core.output.drawing.canvas import INK
from egm_core.output.drawing.labelling import Label
from egm_core.output.drawing.lettering import PER_INCH, SMALLEST
from egm_core.output.scene_parts import DENSE, Scene

AREA = 24  # Of a marker, in square points.
_LETTER_AREA = 50  # What a letter takes, in square points.
_ROOMY = 0.07  # If the names take less of the panel than this, all are likely to find a place.
_SHORT_REACH = 29  # In points. Many longer lines would be a tangle.
_BESIDE = 5  # The reach of a name that touches its point.
_CLOSE = 25  # In points. Centroids nearer than this could be mistaken for each other.
_FEW = 30  # So many names are set larger, if the panel is roomy.


def draw_names(plane: Axes, scene: Scene) -> None:
    """Those asked for come first, then centroids and arrows, and then the points."""
    room = np.prod(plane.get_window_extent().size) * (PER_INCH / plane.figure.dpi) ** 2
    letters = sum(labels.width(side.texts[k]) + 1 for side in scene.sides for k in side.named)
    is_roomy = letters * _LETTER_AREA < _ROOMY * room
    first = _of_marked(scene) + _of_overlays(plane, scene)
    every = first + _of_points(scene, is_roomy=is_roomy)
    none = np.zeros((0, 2))
    solid = [side.places for side in scene.sides if not (side.crowded or side.quiet)]
    markers = np.vstack([none, *solid, *(label.point for label in first)])
    crowds = [side.places for side in scene.sides if side.crowded and not side.quiet]
    # There is no getting clear of a density.
    avoided = [crowd for crowd in crowds if len(crowd) <= DENSE] + _along_lines(scene)
    size = SMALLEST + (is_roomy and len(every) < _FEW)
    placed = labelling.place(plane, every, markers, np.vstack([none, *avoided]), size)
    is_missed = [
        not done and label.reach > _BESIDE for label, done in zip(every, placed, strict=True)
    ]
    # The caption says that only some of a crowd are named.
    if (left := sum(is_missed)) and not crowds:
        text = f"{left:,} not named, for lack of room"
        plane.text(1, 1.01, text, transform=plane.transAxes, ha="right", c="#777", size=SMALLEST)


def _of_marked(scene: Scene) -> list[Label]:
    return [
        Label(side.texts[k], side.places[k], INK, radius=3, bold=True)
        for side in scene.sides
        for k in side.marked
    ]


def _of_overlays(plane: Axes, scene: Scene) -> list[Label]:
    found = []
    if centroids := scene.centroids:
        at = plane.transData.transform(centroids.places) * PER_INCH / plane.figure.dpi
        neighbours = (np.linalg.norm(at[:, None] - at, axis=2) < _CLOSE).sum(axis=1) - 1
        found += [
            Label(text, place, colour, radius=2, bold=True, has_line=bool(others))
            for text, place, colour, others in zip(
                centroids.texts, centroids.places, centroids.colours, neighbours, strict=True
            )
        ]
    if arrows := scene.arrows:
        tips = zip(arrows.texts, arrows.ends[:, 2:], strict=True)
        found += [Label(text, tip, arrows.colour, bold=True) for text, tip in tips]
    return found


def _along_lines(scene: Scene) -> list[Floats]:
    """Points along the arrows and the chains, for names to keep off."""
    ends = list(scene.arrows.ends.reshape(-1, 2, 2)) if scene.arrows else []
    for chain in scene.chains:
        places = scene.sides[-1].places[chain.points]
        ends += list(np.stack([places[:-1], places[1:]], axis=1))
    steps = 60 if scene.arrows and not scene.chains else 12
    return [np.linspace(start, end, steps) for start, end in ends]


def _of_points(scene: Scene, *, is_roomy: bool) -> list[Label]:
    """The sides take turns by how deserving their points are. A crowd's come after."""
    inner = {point for chain in scene.chains for point in chain.points[1:-1]}
    found = []
    for k, side in enumerate(scene.sides):
        is_last = k == len(scene.sides) - 1
        named = side.named[~np.isin(side.named, side.marked)]
        if is_roomy and not (side.crowded or scene.chains):
            named = _middle_first(side.places, named)
        for turn, i in enumerate(named.tolist()):
            colour = side.colour if side.groups is None else scene.groups[side.groups[i]].colour
            size = 1 if side.sizes is None or side.crowded else side.sizes[i]
            radius = max(size**0.5 - 1, 0) * AREA**0.5 / 2
            label = Label(side.texts[i], side.places[i], colour, bool(k), radius)
            if is_last and i in inner:
                label = label._replace(reach=_BESIDE)
            elif not is_roomy:
                label = label._replace(reach=_SHORT_REACH)
            found.append(((side.crowded, turn / len(named)), label))
    return [label for _, label in sorted(found, key=lambda pair: pair[0])]


def _middle_first(places: Floats, named: Indices) -> Indices:
    """The middle has the least choice of places."""
    gaps = places[named] - np.median(places, axis=0)
    return named[np.argsort(np.hypot(*gaps.T), kind="stable")]
