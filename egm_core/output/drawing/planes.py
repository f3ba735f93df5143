"""A scene as a picture: the map, a network, or the skew plane."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba_array

from egm_core.arrays import Floats
from egm_core.output import groups, labels, surveys
from egm_core.output.drawing.canvas import FAINT, INK, Paper, key
from egm_core.output.drawing.point_names import AREA, draw_names
from egm_core.output.scene_parts import DENSE, Edges, Points, Scene

_HEXAGONS_ACROSS = 64
_FEW_REGIONS = 32  # More are drawn faintly, or they would hide the points.
_MOST_FILLED = 16  # More would add up to a blot.
_MOST_DOTS = 50_000
_MOST_SHAPES = 400  # More are one image within an SVG, which keeps it small.
_MANY_LETTERS = 700  # With more to place, a map is wider than a page unless it is told otherwise.
_WIDE_INCHES = 9.0
_MARGIN = 0.07  # Round the points, in their span. The outermost ones' names go there.
_FRAME_INCHES = 0.6  # What the axes' numbers and titles take, of the width and of the height.
_TITLE_LETTERS_PER_INCH = 14.5


def draw_scene(paper: Paper, scene: Scene) -> Axes:
    """On equal axes."""
    low, high = scene.limits
    spans = np.maximum(high - low, 0.05 * (high - low).max() + 1e-3)
    dense = _dense_side(scene)
    caption = scene.caption
    if dense:
        shading = f" Shading counts {len(dense.places):,} points, on a log scale.\n"
        caption = caption.replace("\n", shading, 1)
    letters = sum(labels.width(side.texts[k]) + 3 for side in scene.sides for k in side.named)
    width = paper.inches(_WIDE_INCHES) if letters > _MANY_LETTERS else paper.inches()
    # A narrow page needs the height for its names.
    least, most = (0.9, 1.3) if paper.is_narrow else (0.5, 0.95)
    inner = width - _FRAME_INCHES
    height = inner * float(np.clip(spans[1] / spans[0], least, most))
    [plane] = paper.panels((width, height + _FRAME_INCHES), scene.title, caption)
    plane.set_aspect("equal", adjustable="datalim")
    plane.set_xlabel(labels.wrapped(scene.axes[0], int(_TITLE_LETTERS_PER_INCH * inner)))
    plane.set_ylabel(labels.wrapped(scene.axes[1], int(_TITLE_LETTERS_PER_INCH * height)))
    for draw_line in (plane.axhline, plane.axvline) if scene.origin else ():
        draw_line(0, color="#d5d5d5", linewidth=0.7, zorder=0)
    if scene.edges:
        _draw_edges(plane, scene.edges, spans.max())
    area = AREA * (0.6 if paper.is_narrow else 1) * (0.6 if scene.chains else 1)
    for k, side in enumerate(scene.sides):
        colours = _colours(scene, side)
        if side is dense:
            _draw_density(plane, side, low, spans)
        else:
            _draw_points(plane, side, colours, area, second=bool(k))
        _draw_ellipses(plane, side, colours, second=bool(k), filled=not scene.chains)
    _draw_overlays(plane, scene)
    plane.ignore_existing_data_limits = True
    plane.update_datalim([low, high])
    plane.margins(_MARGIN)
    _draw_legend(paper, plane, scene, dense)
    paper.settle()
    _fill(plane, (low + high) / 2, spans)
    draw_names(plane, scene)
    return plane


def _fill(plane: Axes, centre: Floats, spans: Floats) -> None:
    """Show that box as large as the panel allows. Laying out the page leaves it smaller."""
    size = np.array(plane.get_window_extent().size)
    reach = (0.5 + _MARGIN) * (spans / size).max() * size
    plane.set_xlim(centre[0] - reach[0], centre[0] + reach[0], auto=None)
    plane.set_ylim(centre[1] - reach[1], centre[1] + reach[1], auto=None)


def _dense_side(scene: Scene) -> Points | None:
    """Two densities would hide each other, and one would hide its groups."""
    plain = [side for side in scene.sides if side.groups is None and len(side.places) > DENSE]
    plain *= not scene.edges  # They need points to end at.
    return max(plain, key=lambda side: len(side.places), default=None)


def _colours(scene: Scene, side: Points) -> Floats:
    if side.groups is None:
        return np.tile(to_rgba_array(side.colour), (len(side.places), 1))
    return np.asarray(to_rgba_array([group.colour for group in scene.groups])[side.groups])


def _draw_legend(paper: Paper, plane: Axes, scene: Scene, dense: Points | None) -> None:
    keys = [
        key(side.name, side.colour, "h", markersize=9, alpha=0.5)
        if side is dense
        else key(side.name, side.colour, "o^"[k], markerfacecolor="white" if k else side.colour)
        for k, side in enumerate(scene.sides)
        if side.name
    ]
    shown = scene.groups
    is_by_question = scene.group_by == groups.BLOCKS and scene.sides[0].quiet
    if is_by_question and not surveys.need_a_key([group.name for group in shown]):
        shown = []  # Each answer's name has its question's.
    keys = [key(group.name, group.colour, "s") for group in shown] + keys
    if keys:
        paper.legend(plane, keys, groups.heading(scene.group_by) if shown else None)


def _draw_overlays(plane: Axes, scene: Scene) -> None:
    """Chains, arrows, centroids, and rings round the points that were asked for."""
    for chain in scene.chains:
        places = scene.sides[-1].places[chain.points]
        plane.plot(*places.T, color=chain.colour, linewidth=1.1, alpha=0.85, zorder=3.5)
    if arrows := scene.arrows:
        style = {"arrowstyle": "-|>", "color": arrows.colour, "shrinkA": 0, "shrinkB": 0}
        for x0, y0, x1, y1 in arrows.ends:
            plane.annotate("", (x1, y1), (x0, y0), arrowprops=style | {"lw": 1.1}, zorder=4.5)
    if centroids := scene.centroids:
        x, y = centroids.places.T
        marks: dict[str, Any] = {"marker": "D", "edgecolors": "white", "linewidths": 0.8}
        plane.scatter(x, y, s=2 * AREA, c=centroids.colours, zorder=6, **marks)
    for side in scene.sides:
        if len(side.marked):
            x, y = side.places[side.marked].T
            plane.scatter(x, y, s=4 * AREA, c="none", edgecolors=INK, linewidths=0.9, zorder=6)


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


def _draw_points(plane: Axes, side: Points, colours: Floats, area: float, *, second: bool) -> None:
    """One side's markers. `colours` is (points, 4). The second side has triangles."""
    count = len(side.places)
    sizes = np.ones(len(side.places)) if side.sizes is None else side.sizes
    style: dict[str, Any] = {"marker": "^" if second else "o", "linewidths": 0}
    if side.crowded or side.quiet:
        # In a random order, so that no group is drawn over the others.
        drawn = np.random.default_rng(0).permutation(count)[:_MOST_DOTS]
        usual = np.clip(300 / count**0.5, 3, 16) * area / AREA
        alpha = np.clip(20 / count**0.5, 0.35, 0.65) * (0.75 if side.quiet else 1)
        style |= {"alpha": alpha, "s": usual, "color": side.colour, "rasterized": count > DENSE}
        if side.groups is not None or side.sizes is not None:  # An SVG must then spell each out.
            style |= {"s": usual * sizes[drawn], "color": colours[drawn]}
            style |= {"rasterized": count > _MOST_SHAPES}
        plane.scatter(*side.places[drawn].T, zorder=3, **style)
        return
    style |= {"c": colours, "s": area * sizes}
    if second:
        style |= {"c": "white", "edgecolors": colours, "linewidths": 1.1, "s": 1.2 * area * sizes}
    plane.scatter(*side.places.T, zorder=4, **style)


def _draw_ellipses(
    plane: Axes, side: Points, colours: Floats, *, second: bool, filled: bool
) -> None:
    drawn = side.outlined
    if side.ellipses is None or not len(drawn):
        return
    are_few = len(drawn) <= _FEW_REGIONS
    long, short, angles = side.ellipses[drawn].T
    regions = EllipseCollection(
        2 * long,
        2 * short,
        angles,
        units="xy",
        offsets=side.places[drawn],
        offset_transform=plane.transData,
        facecolors=colours[drawn] * [1, 1, 1, 0.05 * (filled and len(drawn) <= _MOST_FILLED)],
        edgecolors=colours[drawn] * [1, 1, 1, 0.4 if are_few else 0.17],
        linewidths=0.6,
        linestyles="--" if second else "-",
        rasterized=len(drawn) > _MOST_SHAPES,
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
