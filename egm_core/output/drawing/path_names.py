"""Name every path at its end, with no name over another."""

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.text import Annotation

from egm_core.arrays import Floats
from egm_core.output.drawing.labelling import Label, place
from egm_core.output.drawing.lettering import PER_INCH

_SIZE = 8.5  # Of the letters, in typographic points.
_LINE = 1.3  # A line's height, in letters' sizes.
_MARGIN = 1.025  # Where names beside the panel begin, in its widths.
_NEAR_THE_EDGE = 0.9  # A path that ends past this share of the width is named beside the panel.
_POINTS_ALONG = 250  # Of each path, for names within the panel to keep clear of.


class Names:
    """Made before the panel's size is settled, so that it leaves them room, and arranged after."""

    def __init__(self, panel: Axes, ends: list[Label]) -> None:
        self._panel = panel
        self._ends = ends
        self._texts = [self._beside(end) for end in ends]

    def _beside(self, end: Label) -> Annotation:
        line = {"arrowstyle": "-", "color": end.colour, "linewidth": 0.5, "linestyle": ":"}
        return self._panel.annotate(
            end.text,
            tuple(end.point),
            (_MARGIN, 0.5),
            textcoords="axes fraction",
            arrowprops=line | {"relpos": (0, 0.5), "patchA": None, "shrinkA": 1},
            color=end.colour,
            size=_SIZE,
            va="center",
            linespacing=1.1,
        )

    def arrange(self, paths: list[Floats]) -> None:
        """A path that ends early is named there if there is room. Each is (entries, 2)."""
        panel = self._panel
        points = np.array([end.point for end in self._ends])
        across, up = panel.transLimits.transform(points).T
        early = np.flatnonzero(across < _NEAR_THE_EDGE)
        crowd = np.vstack([_along(path) for path in paths])
        placed = place(panel, [self._ends[k] for k in early], points, crowd, _SIZE)
        within = set(early[np.array(placed, dtype=bool)].tolist())
        for k in within:
            self._texts[k].remove()
        if beside := [k for k in np.argsort(up).tolist() if k not in within]:
            self._spread([self._texts[k] for k in beside], up[beside])

    def _spread(self, texts: list[Annotation], wanted: Floats) -> None:
        """As near to those ascending heights as they can be. In a low panel the letters shrink."""
        panel = self._panel
        room = panel.get_window_extent().height * PER_INCH / panel.figure.dpi
        lines = np.array([text.get_text().count("\n") + 1 for text in texts])
        size = min(_SIZE, room / (_LINE * lines.sum()))
        heights = lines * _LINE * size / room
        # Less the room that the lower names take, the heights need only ascend.
        stacked = heights.cumsum() - heights / 2
        ascending = scipy.optimize.isotonic_regression(wanted - stacked).x
        gaps = ascending.clip(0, max(1 - heights.sum(), 0))
        for text, height in zip(texts, stacked + gaps, strict=True):
            text.set_y(height)
            text.set_fontsize(size)


def _along(path: Floats) -> Floats:
    across = np.linspace(path[0, 0], path[-1, 0], _POINTS_ALONG)
    return np.column_stack([across, np.interp(across, path[:, 0], path[:, 1])])
