"""Put labels beside their points, clear of each other. One that finds no room is left out."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import Affine2D

from egm_core.arrays import Floats, Mask
from egm_core.output.drawing.lettering import PER_INCH, width_of

# Right, left, above and below come before the diagonals.
_ANGLES = np.radians([0, 180, 90, 270, 45, 135, 315, 225, 22, 158, 338, 202, 68, 112, 292, 248])
_REACHES = (4.5, 11, 19, 29, 41, 55, 72, 92)  # In typographic points.
_DIRECTIONS = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(_REACHES), 1))
_DISTANCES = np.repeat(_REACHES, len(_ANGLES))  # One for each of those.
_MOST_AVOIDED = 3_000  # Of a larger crowd, a sample stands for it.
_POINTS_ALONG = 10  # A line is looked at in so many places.
_FEW_MISSED = 6  # With more, there is no room for all in any order.
_MOST_TRIES = 5
_NEAR = 4  # In points.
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


class _Room:
    """A panel, and what its labels must keep clear of. All is in typographic points."""

    def __init__(self, axes: Axes, markers: Floats, crowd: Floats) -> None:
        scale = PER_INCH / axes.figure.dpi
        self.to_points = axes.transData + Affine2D().scale(scale)
        self._frame = np.multiply(axes.get_window_extent().extents, scale)
        centres = self.to_points.transform(markers).reshape(-1, 2)
        self._markers = np.hstack([centres - _MARKER, centres + _MARKER])
        self._crowd = self.to_points.transform(crowd[:: 1 + len(crowd) // _MOST_AVOIDED])

    def choices(self, label: Label, size: float) -> "_Choices":
        height = 1.2 * size * (label.text.count("\n") + 1)
        half = np.array([width_of(label.text, _font(label, size)) + 3, height]) / 2
        origin = self.to_points.transform(label.point)
        anchors = origin + _DIRECTIONS * (_DISTANCES[:, None] + label.radius)
        middles = anchors + np.clip(2 * _DIRECTIONS, -1, 1) * half
        boxes = np.hstack([middles - half, middles + half])
        inside = ((boxes[:, :2] >= self._frame[:2]) & (boxes[:, 2:] <= self._frame[2:])).all(axis=1)
        free = np.flatnonzero(
            inside & (label.reach >= _DISTANCES) & ~_overlapping(boxes, self._markers)
        )
        is_beside = _DISTANCES[free] == _REACHES[0]
        covered = np.minimum(_within(self._crowd, boxes[free]).sum(axis=0), 12)
        costs = _DISTANCES[free] + 6 * covered + _REACHES[3] * (is_beside & label.has_line)
        # A name that touches another's marker would be read as that one's.
        others = self._markers[~_within(origin[None], self._markers)[0]]
        costs += _REACHES[2] * _overlapping(boxes[free] + _NEAR * np.array([-1, -1, 1, 1]), others)
        best = free[np.argsort(costs, kind="stable")]
        lines = np.stack([origin + 3 * _DIRECTIONS[best], anchors[best]], axis=1)
        return _Choices(boxes[best], lines, _DISTANCES[best] == _REACHES[0])


class _Choices(NamedTuple):
    """The places that one label could take if it were alone, the best first."""

    boxes: Floats  # (places, 4)
    lines: Floats  # (places, 2, 2)
    is_beside: Mask

    def first_clear_of(self, taken: Floats, lines: Floats) -> int | None:
        """Neither it nor the line that leads to it may run through another label's box.

        Nor may it hide another's line. `lines` are points along those.
        """
        steps = np.linspace(0.1, 1, _POINTS_ALONG)[:, None]
        along = self.lines[:, :1] + np.diff(self.lines, axis=1) * steps
        hits = _within(along.reshape(-1, 2), taken).any(axis=1).reshape(-1, _POINTS_ALONG)
        hides = _within(lines, self.boxes).any(axis=0)
        clear = np.flatnonzero(~(_overlapping(self.boxes, taken) | hits.any(axis=1) | hides))
        return int(clear[0]) if len(clear) else None


def place(
    axes: Axes, labels: list[Label], markers: Floats, crowd: Floats, size: float
) -> list[bool]:
    """Earlier labels choose first. None covers `markers`, nor `crowd` if it can help it.

    Gives whether each was placed.
    """
    room = _Room(axes, markers, crowd)
    choices = [room.choices(label, size) for label in labels]
    chosen = _arranged(choices, [label.bold for label in labels])
    to_data = room.to_points.inverted().transform
    for k, spot in sorted(chosen.items()):
        label = labels[k]
        x, y = to_data(choices[k].boxes[spot].reshape(2, 2).mean(axis=0))
        axes.text(
            x,
            y,
            label.text,
            fontproperties=_font(label, size),
            color=label.colour,
            ha="center",
            va="center" if "\n" in label.text else "center_baseline",
            linespacing=1.1,
            zorder=5,
            bbox={"boxstyle": "round,pad=0.08", "color": "white", "alpha": 0.65, "linewidth": 0},
        )
        if not choices[k].is_beside[spot]:
            axes.plot(
                *to_data(choices[k].lines[spot]).T,
                color=label.colour,
                linewidth=0.7 if label.bold else 0.55,
                alpha=0.8,
                zorder=3.8,
                scalex=False,
                scaley=False,
            )
    return [k in chosen for k in range(len(labels))]


def _arranged(choices: list[_Choices], are_first: list[bool]) -> dict[int, int]:
    """Each label's place among its choices. If just a few find none, those try going earlier."""
    order = list(range(len(choices)))
    best: dict[int, int] = {}
    for _ in range(_MOST_TRIES):
        chosen = {}
        taken = np.zeros((0, 4))
        lines = np.zeros((0, 2))
        for k in order:
            if (spot := choices[k].first_clear_of(taken, lines)) is not None:
                chosen[k] = spot
                taken = np.vstack([taken, choices[k].boxes[spot]])
                if not choices[k].is_beside[spot]:
                    start, end = choices[k].lines[spot]
                    lines = np.vstack([lines, np.linspace(start, end, _POINTS_ALONG)])
        best = max(best, chosen, key=len)
        if not 0 < len(order) - len(chosen) <= _FEW_MISSED:
            break
        order.sort(key=lambda k: (not are_first[k], k in chosen))
    return best


def _font(label: Label, size: float) -> FontProperties:
    if not any(map(str.isalnum, label.text)):  # Dots and dashes would vanish.
        return FontProperties(family=["monospace"], size=size + 2, weight="bold")
    weight = "bold" if label.bold else "normal"
    return FontProperties(size=size, style="italic" if label.italic else "normal", weight=weight)


def _overlapping(boxes: Floats, others: Floats) -> Mask:
    """(boxes,): whether each overlaps any of the others."""
    apart = (boxes[:, None, :2] >= others[:, 2:]) | (boxes[:, None, 2:] <= others[:, :2])
    return np.asarray((~(apart[..., 0] | apart[..., 1])).any(axis=1))


def _within(points: Floats, boxes: Floats) -> Mask:
    """(points, boxes)."""
    inside = (points[:, None] > boxes[:, :2]) & (points[:, None] < boxes[:, 2:])
    return inside[..., 0] & inside[..., 1]
