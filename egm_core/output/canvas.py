"""What every picture shares: its look, its text, and its way to bytes."""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from egm_core.schema.errors import InvalidModelError

Format = Literal["svg", "png"]

# Okabe and Ito's blue and vermilion, which stay apart in every kind of colour blindness.
ROWS, COLUMNS, INK, FAINT = "#0072b2", "#c04a00", "#222222", "#8a8a8a"

_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # A label such as $x$ is shown as typed.
    "text.color": INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "egm",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "grid.color": "#e9e9e9",
    "legend.frameon": False,
}
_ONE_AT_A_TIME = threading.Lock()  # Matplotlib's settings are global.


@contextmanager
def styled() -> Iterator[None]:
    with _ONE_AT_A_TIME, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


class Paper:
    """Where a picture goes: a page of its own, with a title and a caption."""

    figure: Figure

    def __init__(self, new_figure: Callable[..., Figure] = Figure) -> None:
        self._new_figure = new_figure

    def panels(
        self, size: tuple[float, float], title: str, caption: str, *grid: int, **settings: Any
    ) -> list[Axes]:
        """`size` is in inches, and the title and the caption's room are added to the height."""
        (width, height), lines = size, textwrap.wrap(caption, int(size[0] * 14))
        top, bottom = 0.45, 0.2 + 0.17 * len(lines)
        total = height + top + bottom
        self.figure = figure = self._new_figure(figsize=(width, total), dpi=72)
        if not figure.canvas.manager:
            FigureCanvasAgg(figure)
        figure.set_layout_engine("constrained", rect=(0.01, bottom / total, 0.97, height / total))
        figure.text(0.02, 1 - 0.15 / total, title, va="top", fontsize=12, weight="bold")
        figure.text(
            0.02, 0.12 / total, "\n".join(lines), va="bottom", color="#555555", linespacing=1.35
        )
        return list(figure.subplots(*grid, squeeze=False, **settings).flat)

    def settle(self) -> None:
        """Fix the panels' sizes, so that labels can be placed."""
        self.figure.draw_without_rendering()
        self.figure.set_layout_engine("none")

    def saved(self, kind: Format) -> bytes:
        metadata = {"Date": None, "Creator": None} if kind == "svg" else None
        self.figure.savefig(file := io.BytesIO(), format=kind, dpi=150, metadata=metadata)
        return file.getvalue()


class OnAxes(Paper):
    """A user's own axes. Several panels share its room."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes

    def panels(
        self, size: tuple[float, float], title: str, caption: str, *grid: int, **settings: Any
    ) -> list[Axes]:
        room = self._axes.get_subplotspec()
        if math.prod(grid) == 1:
            return [self._axes]
        if room is None:
            raise InvalidModelError("This picture has several panels. Give it a subplot.")
        self._axes.set_axis_off()
        rows, columns = (*grid, 1)[:2]
        parts = room.subgridspec(rows, columns, height_ratios=settings.pop("height_ratios", None))
        return list(parts.subplots(squeeze=False, **settings).flat)

    def settle(self) -> None:
        self._axes.autoscale_view()
        self._axes.apply_aspect()


def shown(label: str, most: int = 32) -> str:
    text = "".join(char if char.isprintable() else " " for char in label[: most + 1])
    return text if len(text) <= most else text[: most - 1] + "…"
