"""The map: a plane for two dimensions or more, and a dot chart for fewer."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats
from egm_core.output import captions, labelling
from egm_core.output.canvas import COLUMNS, FAINT, ROWS, Paper, shown
from egm_core.output.dots import dot_chart
from egm_core.output.listings import is_tied
from egm_core.schema.errors import InvalidModelError

_CROWD = 110  # More points than this on a side are drawn small, and only the outermost named.
_NAMED_IN_A_CROWD = 12
_MOST_EDGES = 20_000


class _Side(NamedTuple):
    noun: str
    labels: list[str]
    points: Floats
    covariances: Floats | None
    second: bool

    @property
    def crowded(self) -> bool:
        return len(self.points) > _CROWD

    @property
    def colour(self) -> str:
        return COLUMNS if self.second else ROWS


def draw_map(paper: Paper, fit: Restored, axes: tuple[int, int]) -> Axes:
    """`axes` are counted from 1."""
    result, p = fit.result, fit.result.dimensions
    if p < 2 or not result.model.has_plane:
        return dot_chart(paper, fit)
    if len(axes) != 2 or len({*axes} & {*range(1, p + 1)}) != 2:
        raise InvalidModelError(f"Choose two different axes from 1 to {p}.")
    chosen = [axes[0] - 1, axes[1] - 1]
    sides = [_side(fit, k, chosen) for k in range(1 if is_tied(result) else 2)]
    every = np.vstack([side.points for side in sides])
    low, high = every.min(axis=0), every.max(axis=0)
    spans = np.maximum(high - low, 0.05 * (high - low).max() + 1e-3)
    caption = fit.parameters.predictor.map.how_to_read()
    if result.standard_errors and not all(side.crowded for side in sides):
        caption += f" Ellipses are {result.standard_errors.confidence:.0%} confidence regions."
    if any(side.crowded for side in sides):
        caption += " Of many points, only the outermost are named."
    letters = sum(
        len(shown(label)) + 3 for side in sides if not side.crowded for label in side.labels
    )
    width = 8.0 if letters < 300 else 11.0
    size = width, width * float(np.clip(spans[1] / spans[0], 0.35, 0.9))
    [plane] = paper.panels(size, captions.title(result), caption)
    plane.update_datalim([low - 0.08 * spans, high + 0.08 * spans])
    plane.set_aspect("equal", adjustable="datalim")
    names = [
        f"Axis {k + 1}"
        + (f" (association {result.association[k]:.3g})" if result.association else "")
        for k in chosen
    ]
    plane.set(xlabel=names[0], ylabel=names[1])
    for draw_line in (plane.axhline, plane.axvline) if result.association else ():
        draw_line(0, color="#d5d5d5", linewidth=0.7, zorder=0)
    if result.model.has_edges:
        _draw_edges(plane, fit, chosen)
    for side in sides:
        _draw_points(plane, side, result.options.confidence)
    if len(sides) > 1:
        plane.legend(
            loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0, handletextpad=0.1
        )
    paper.settle()
    labels = [
        label for side in sorted(sides, key=lambda side: side.crowded) for label in _labels(side)
    ]
    markers, crowd = (
        np.vstack([np.zeros((0, 2)), *(side.points for side in sides if side.crowded == kind)])
        for kind in (False, True)
    )
    placed = labelling.place(plane, labels, markers, crowd, 9 if len(labels) < 30 else 8)
    if placed < len(labels):
        plane.text(
            1,
            0.01,
            f"{len(labels) - placed} labels had no room",
            transform=plane.transAxes,
            ha="right",
            color=FAINT,
            fontsize=7,
        )
    return plane


def _side(fit: Restored, k: int, chosen: list[int]) -> _Side:
    placement, errors = fit.shown.sides[k], fit.result.standard_errors
    placed = np.flatnonzero(~np.isnan(placement.coordinates).any(axis=1))
    labels = (k and fit.translation.column_names) or placement.labels
    covariances = None
    if errors:
        listed, blank = (
            (errors.row_covariances, errors.column_covariances)[k],
            np.zeros((fit.result.dimensions,) * 2),
        )
        covariances = np.array([listed[i] or blank for i in placed])[:, chosen][:, :, chosen]
    return _Side(
        fit.design.task.nouns[k] or "",
        [labels[i] for i in placed],
        placement.coordinates[placed][:, chosen],
        covariances,
        bool(k),
    )


def _draw_points(plane: Axes, side: _Side, confidence: float) -> None:
    count = len(side.points)
    style: dict[str, Any] = {"s": 24, "color": side.colour, "linewidths": 0, "zorder": 4}
    if side.second:
        style |= {
            "marker": "^",
            "s": 34,
            "color": "white",
            "edgecolors": side.colour,
            "linewidths": 1.2,
        }
    if side.crowded:
        faded = float(np.clip(12 / count**0.5, 0.12, 0.55))
        style = {
            "marker": "^" if side.second else "o",
            "s": np.clip(300 / count**0.5, 2.5, 16),
            "color": side.colour,
            "alpha": faded,
            "linewidths": 0,
            "zorder": 3,
            "rasterized": count > 2_000,
        }
    plane.scatter(*side.points.T, **style)
    style |= {"alpha": 1, "s": 28, "rasterized": False}
    plane.scatter([], [], label=side.noun, **style)
    if side.covariances is not None and not side.crowded:
        values, vectors = np.linalg.eigh(side.covariances)
        widths = 2 * np.sqrt(-2 * np.log(1 - confidence) * np.maximum(values, 0))
        angles = np.degrees(np.arctan2(vectors[:, 1, 1], vectors[:, 0, 1]))
        ellipses = EllipseCollection(
            widths[:, 1],
            widths[:, 0],
            angles,
            units="xy",
            offsets=side.points,
            offset_transform=plane.transData,
        )
        reach = (
            np.ptp(side.points, axis=0).max() / 3
        )  # A vast one, filled, would tint the whole map.
        ellipses.set(
            facecolor=[(side.colour, 0.05 * (width < reach)) for width in widths[:, 1]],
            edgecolor=(side.colour, 0.35),
            linewidth=0.6,
            linestyle="--" if side.second else "-",
            zorder=1,
        )
        plane.add_collection(ellipses, autolim=False)


def _draw_edges(plane: Axes, fit: Restored, chosen: list[int]) -> None:
    cells, points = fit.design.cells, [side.T[:, chosen] for side in fit.parameters.coordinates]
    edges = np.flatnonzero((cells.counted.rows < cells.counted.columns) | (cells.weight == 1))
    edges = edges[:: 1 + len(edges) // _MOST_EDGES]
    ends = [side[index[edges]] for side, index in zip(points, cells.counted, strict=True)]
    segments: Any = np.stack(ends, axis=1)
    widths = 0.7 * np.clip(np.sqrt(cells.counts[edges] / np.median(cells.counts)), 0.4, 3)
    alpha = float(np.clip(6 / len(edges) ** 0.5, 0.03, 0.5))
    lines = LineCollection(
        segments,
        linewidths=widths,
        colors=FAINT,
        alpha=alpha,
        zorder=1,
        rasterized=len(edges) > 2_000,
    )
    plane.add_collection(lines, autolim=False)


def _labels(side: _Side) -> list[labelling.Label]:
    gaps = side.points - np.median(side.points, axis=0)
    radii = np.linalg.norm(gaps, axis=1)
    order = np.argsort(radii)  # The crowded middle has the least choice.
    if side.crowded:
        sectors = (np.arctan2(gaps[:, 1], gaps[:, 0]) / (2 * np.pi) * _NAMED_IN_A_CROWD // 1)[
            order[::-1]
        ]
        order = order[::-1][np.unique(sectors, return_index=True)[1]]
    return [
        labelling.Label(shown(side.labels[k]), side.points[k], side.colour, side.second)
        for k in order
    ]
