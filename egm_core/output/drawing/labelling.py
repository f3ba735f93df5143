"""Put labels beside their points, clear of each other. One that finds no room is left out."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import Affine2D

from egm_core.arrays import Floats, Mask
from egm_core.output.drawing.lettering import PER_INCH, width_of

# Right, left, above and below come before the diagonals.
_ANGLES = np.radians([0, 180, 90, 270, 45, 135, 315, 225, 22, 158, 338, 202, 68, 112, 292, 248])
_REACHES = (4.5, 11, 19, 29, 41, 55, 72, 92)  # In typographic points.
_MARKER = 3.5  # Half the side of the square that labels leave clear for a marker, in points.


class Label(NamedTuple):
    text: str
    point: Floats
    colour: str
    italic: bool = False
    radius: float = 0.0  # What its marker has beyond the usual, in typographic points.
    bold: bool = False
    reach: float = _REACHES[-1]  # How far from its point it may go.
    has_line: bool = False  # Whether a line must lead to it, lest it be taken for a neighbour's.


def place(
    axes: Axes, labels: list[Label], markers: Floats, crowd: Floats, size: float
) -> list[bool]:
    """Earlier labels choose first. None covers `markers`, nor `crowd` if it can help it.

    Gives whether each was placed.
    """
    to_points = axes.transData + Affine2D().scale(scale := PER_INCH / axes.figure.dpi)
    frame = np.multiply(axes.get_window_extent().extents, scale)
    centres = to_points.transform(markers).reshape(-1, 2)
    taken = np.hstack([centres - _MARKER, centres + _MARKER])
    directions = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(_REACHES), 1))
    reaches = np.repeat(_REACHES, len(_ANGLES))[:, None]
    others = to_points.transform(crowd[:: 1 + len(crowd) // 3_000])
    placed = []
    for label in labels:
        font = FontProperties(size=size, style="italic" if label.italic else "normal")
        font.set_weight("bold" if label.bold else "normal")
        if not any(map(str.isalnum, label.text)):  # Dots and dashes would vanish.
            font = FontProperties(family=["monospace"], size=size + 2, weight="bold")
        lines = label.text.split("\n")
        half = np.array([width_of(label.text, font) + 3, 1.2 * size * len(lines)]) / 2
        origin = to_points.transform(label.point)
        anchors = origin + directions * (reaches + label.radius)
        middles = anchors + np.clip(2 * directions, -1, 1) * half
        boxes = np.hstack([middles - half, middles + half])
        inside = (boxes[:, :2] >= frame[:2]).all(axis=1) & (boxes[:, 2:] <= frame[2:]).all(axis=1)
        apart: Any = (
            (boxes[:, None, :2] >= taken[:, 2:]) | (boxes[:, None, 2:] <= taken[:, :2])
        ).any(axis=2)
        free = inside & apart.all(axis=1) & (reaches[:, 0] <= label.reach)
        # A line to a distant label must not run through another label.
        texts = taken[len(centres) :]
        along = origin + (anchors - origin)[:, None] * np.linspace(0.15, 1, 8)[:, None]
        crossing = _within(along.reshape(-1, 2), texts).reshape(len(boxes), -1).any(axis=1)
        placed.append(bool((free := free & ~crossing).any()))
        if not placed[-1]:
            continue
        covered = np.minimum(_within(others, boxes).sum(axis=0), 12)
        is_unlined = label.has_line & (reaches[:, 0] == _REACHES[0])
        costs = np.where(free, reaches[:, 0] + 6 * covered + _REACHES[3] * is_unlined, np.inf)
        k = int(costs.argmin())
        to_data = to_points.inverted().transform
        x, y = to_data(middles[k])
        axes.text(
            x,
            y,
            label.text,
            fontproperties=font,
            color=label.colour,
            ha="center",
            va="center" if lines[1:] else "center_baseline",
            linespacing=1.1,
            zorder=5,
            bbox={"boxstyle": "round,pad=0.08", "color": "white", "alpha": 0.65, "linewidth": 0},
        )
        if reaches[k, 0] > _REACHES[0]:
            ends = to_data([origin + 3 * directions[k], anchors[k]])
            axes.plot(
                *ends.T,
                color=label.colour,
                linewidth=0.7 if label.bold else 0.45,
                alpha=0.8,
                zorder=3.8,
                scalex=False,
                scaley=False,
            )
        taken = np.vstack([taken, boxes[k]])
    return placed


def _within(points: Floats, boxes: Floats) -> Mask:
    """(points, boxes)."""
    inside = (points[:, None] > boxes[:, :2]) & (points[:, None] < boxes[:, 2:])
    return inside[..., 0] & inside[..., 1]
