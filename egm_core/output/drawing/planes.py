"""A scene as a picture: the map, a network, or the skew plane."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba_array

from egm_core.arrays import Floats, Indices
from egm_core.output import labels
from egm_core.output.drawing import labelling
from egm_core.output.drawing.canvas import FAINT, Paper, key, legend
from egm_core.output.scene_parts import DENSE, Edges, Points, Scene
from egm_core.schema.wording import counted

_SECTORS = 12  # A crowd is cut into these, so that names go all round it.
_NAMED_IN_A_SECTOR = 3  # The outermost points, where there is room for names.
_HEXAGONS_ACROSS = 64
_FEW_REGIONS = 32  # More are drawn faintly, or they would hide the points.
_MOST_DOTS = 50_000
_AREA = 24  # Of a marker, in square points.


def draw_scene(paper: Paper, scene: Scene) -> Axes:
    """On equal axes. The paper grows with the amount of text to be placed."""
    low, high = scene.limits
    sides = scene.sides
    spans = np.maximum(high - low, 0.05 * (high - low).max() + 1e-3)
    dense = _dense_side(scene)
    caption = scene.caption
    if dense:
        caption += f" Shading counts {len(dense.places):,} points, on a log scale."
    if any(side.crowded for side in sides):
        which = "outermost" if sides[0].sizes is None else "largest"
        caption += f" Of many points, only the {which} are named."
    letters = sum(
        labels.width(text) + 3 for side in sides if not side.crowded for text in side.texts
    )
    width = 8.0 if letters < 300 else 11.0 if letters < 1_500 else 14.0
    height = width * float(np.clip(spans[1] / spans[0], 0.45, 0.85)) + 0.4
    [plane] = paper.panels((width + 1.2 * bool(scene.groups), height), scene.title, caption)
    plane.update_datalim([low - 0.06 * spans, high + 0.06 * spans])
    plane.set_aspect("equal", adjustable="datalim")
    plane.set_xlabel(scene.axes[0])
    plane.set_ylabel(labels.wrapped(scene.axes[1], int(13 * height)))
    for draw_line in (plane.axhline, plane.axvline) if scene.origin else ():
        draw_line(0, color="#d5d5d5", linewidth=0.7, zorder=0)
    if scene.edges:
        _draw_edges(plane, scene.edges, spans.max())
    for k, side in enumerate(sides):
        if side is dense:
            _draw_density(plane, side, low, spans)
        else:
            _draw_points(plane, side, _colours(scene, side), bool(k))
    _draw_legend(plane, scene, dense)
    paper.settle()
    _draw_labels(plane, scene)
    return plane


def _dense_side(scene: Scene) -> Points | None:
    """Two densities would hide each other, and one would hide its groups."""
    plain = [side for side in scene.sides if side.groups is None and len(side.places) > DENSE]
    plain *= not scene.edges  # They need points to end at.
    return max(plain, key=lambda side: len(side.places), default=None)


def _colours(scene: Scene, side: Points) -> Floats:
    if side.groups is None:
        return np.tile(to_rgba_array(side.colour), (len(side.places), 1))
    return np.asarray(to_rgba_array([group.colour for group in scene.groups])[side.groups])


def _draw_legend(plane: Axes, scene: Scene, dense: Points | None) -> None:
    keys = [
        key(side.name, side.colour, "h", markersize=9, alpha=0.5)
        if side is dense
        else key(side.name, side.colour, "o^"[k], markerfacecolor="white" if k else side.colour)
        for k, side in enumerate(scene.sides)
        if side.name
    ]
    keys = [key(group.name, group.colour, "s") for group in scene.groups] + keys
    if keys:
        legend(plane, keys, scene.group_by if scene.groups else None)


def _draw_density(plane: Axes, side: Points, low: Floats, spans: Floats) -> None:
    """Hexagons shaded by their counts, over the box that begins at `low` and has these spans."""
    step = spans.max() / _HEXAGONS_ACROSS
    cell = np.array([step, step * 3**0.5])  # That makes the hexagons regular.
    counts = np.ceil(spans / cell).astype(int) + 1
    left, bottom = low - cell / 2
    right, top = low + (counts - 0.5) * cell
    shades = LinearSegmentedColormap.from_list("", [(side.colour, 0.1), (side.colour, 0.55)])
    plane.hexbin(
        side.places[:, 0],
        side.places[:, 1],
        gridsize=(counts[0], counts[1]),
        extent=(left, right, bottom, top),
        mincnt=1,
        cmap=shades,
        norm=LogNorm(),
        linewidths=0,
        zorder=0.5,
    )


def _draw_points(plane: Axes, side: Points, colours: Floats, second: bool) -> None:
    """One side's markers and ellipses. `colours` is (points, 4). The second side has triangles."""
    count = len(side.places)
    sizes = np.ones(len(side.places)) if side.sizes is None else side.sizes
    style: dict[str, Any] = {"marker": "^" if second else "o", "linewidths": 0}
    if side.crowded:
        # In a random order, so that no group is drawn over the others.
        drawn = np.random.default_rng(0).permutation(count)[:_MOST_DOTS]
        style |= {"s": np.clip(300 / count**0.5, 3, 16) * sizes[drawn], "c": colours[drawn]}
        style |= {"alpha": np.clip(20 / count**0.5, 0.35, 0.65), "rasterized": count > DENSE}
        plane.scatter(*side.places[drawn].T, zorder=3, **style)
        return
    style |= {"c": colours, "s": _AREA * sizes}
    if second:
        style |= {"c": "white", "edgecolors": colours, "linewidths": 1.2, "s": 1.4 * _AREA * sizes}
    plane.scatter(*side.places.T, zorder=4, **style)
    if side.ellipses is not None:
        drawn = np.flatnonzero(~np.isnan(side.ellipses[:, 0]))
        long, short, angles = side.ellipses[drawn].T
        regions = EllipseCollection(
            2 * long,
            2 * short,
            angles,
            units="xy",
            offsets=side.places[drawn],
            offset_transform=plane.transData,
            facecolors=colours[drawn] * [1, 1, 1, 0.05 * (count <= _FEW_REGIONS)],
            edgecolors=colours[drawn] * [1, 1, 1, 0.35 if count <= _FEW_REGIONS else 0.17],
            linewidths=0.6,
            linestyles="--" if second else "-",
            zorder=1,
        )
        plane.add_collection(regions, autolim=False)


def _draw_edges(plane: Axes, edges: Edges, span: float) -> None:
    segments: Any = edges.ends.reshape(-1, 2, 2)
    alpha = float(np.clip(7 / max(len(segments), 1) ** 0.5, 0.04, 0.6))
    style: dict[str, Any] = {"alpha": alpha, "zorder": 1, "rasterized": len(segments) > DENSE}
    lines = LineCollection(segments, linewidths=0.7 * edges.widths, colors=FAINT, **style)
    plane.add_collection(lines, autolim=False)
    if edges.arrows:
        # Short of the end, where the heads of many edges would pile up on the node.
        gaps = segments[:, 1] - segments[:, 0]
        along = 0.014 * span * gaps / np.hypot(*gaps.T).clip(1e-12)[:, None]
        tips = segments[:, 0] + 0.7 * gaps + along / 2
        across = 0.33 * along[:, ::-1] * [1, -1]
        heads: Any = np.stack([tips, tips - along + across, tips - along - across], axis=1)
        plane.add_collection(PolyCollection(heads, fc="#555555", lw=0, **style), autolim=False)


def _draw_labels(plane: Axes, scene: Scene) -> None:
    """Those of uncrowded sides come first, and only their lack of room is reported."""
    wanted: dict[bool, list[labelling.Label]] = {False: [], True: []}
    for k, side in enumerate(scene.sides):
        # Crowded rows are often mere numbers, so few are named beside the columns.
        for i in _in_turn(side, few=k < len(scene.sides) - 1).tolist():
            colour = side.colour if side.groups is None else scene.groups[side.groups[i]].colour
            size = 1 if side.sizes is None or side.crowded else side.sizes[i]
            radius = max(size**0.5 - 1, 0) * _AREA**0.5 / 2
            label = labelling.Label(side.texts[i], side.places[i], colour, bool(k), radius)
            wanted[side.crowded].append(label)
    markers, crowd = (
        np.vstack(
            [np.zeros((0, 2)), *(side.places for side in scene.sides if side.crowded == kind)]
        )
        for kind in (False, True)
    )
    if any(len(side.places) > DENSE for side in scene.sides):
        crowd = crowd[:0]  # There is no getting clear of so many.
    every = wanted[False] + wanted[True]
    placed = labelling.place(plane, every, markers, crowd, 9 if len(every) < 30 else 8)
    if left := placed[: len(wanted[False])].count(False):
        text = f"{counted(left, 'label')} had no room"
        plane.text(1, 0.01, text, transform=plane.transAxes, ha="right", color=FAINT, fontsize=7)


def _in_turn(side: Points, *, few: bool) -> Indices:
    """Those to be named. The middle has the least choice of places, and so comes first."""
    gaps = side.places - np.median(side.places, axis=0)
    order = np.argsort(np.hypot(*gaps.T), kind="stable")
    if not side.crowded:
        return order
    if side.sizes is not None:  # The hubs of a network say more than its rim.
        return np.argsort(-side.sizes, kind="stable")[: 2 * _SECTORS]
    outward = order[::-1]
    most = 1 if few else _NAMED_IN_A_SECTOR
    sectors = (np.arctan2(gaps[:, 1], gaps[:, 0]) / (2 * np.pi) * _SECTORS // 1)[outward]
    return np.concatenate([outward[sectors == sector][:most] for sector in np.unique(sectors)])
