"""What every picture shares: its look, its text, and its way to bytes."""

import io
import logging
import math
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import CSS4_COLORS, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from egm_core.output import labels
from egm_core.output.drawing.fonts import families_for
from egm_core.schema.errors import InvalidModelError

Format = Literal["svg", "png"]

INK = "#222222"  # For text.
FAINT = "#8a8a8a"  # For guides, which should not compete with the data.
NAMED_COLOURS = {name: to_hex(colour) for name, colour in CSS4_COLORS.items()}
_DOTS_PER_INCH = 200
_LEGEND_LETTERS = 60  # What a line above a panel has room for.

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


# A font that stands in for missing letters seldom has a bold face, and need not.
logging.getLogger("matplotlib.font_manager").addFilter(
    lambda record: "Failed to find font weight" not in str(record.msg)
)


@contextmanager
def styled(texts: Iterable[str] = ()) -> Iterator[None]:
    """With fonts for these texts."""
    with _ONE_AT_A_TIME, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        matplotlib.rcParams["font.family"] = families_for(texts)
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
        width, height = size
        lines = labels.wrapped(caption, int(size[0] * 14.5)).split("\n")
        top = 0.45
        bottom = 0.2 + 0.17 * len(lines)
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
        self.figure.savefig(
            file := io.BytesIO(), format=kind, dpi=_DOTS_PER_INCH, metadata=metadata
        )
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


def key(name: str, colour: str, marker: str = "o", **style: Any) -> Line2D:
    """An entry of a legend."""
    return Line2D([], [], label=name, color=colour, marker=marker, linestyle="", **style)


def legend(
    panel: Axes, keys: Sequence[Line2D], title: str | None = None, *, above: bool = False
) -> None:
    """Above the panel if it is short or must be `above`, and otherwise beside it."""
    names = [str(handle.get_label()) for handle in keys]
    place: dict[str, Any] = {"loc": "lower right", "ncols": len(keys), "borderaxespad": 0}
    if above:
        longest = max(labels.width(line) for name in names for line in name.split("\n"))
        place["ncols"] = min(len(keys), max(_LEGEND_LETTERS // (longest + 5), 1))
    elif title or sum(map(labels.width, names)) > _LEGEND_LETTERS:
        place = {"loc": "upper left", "alignment": "left", "title": title and labels.wrapped(title)}
    box = panel.legend(keys, [" "] * len(keys), bbox_to_anchor=(1, 1), handletextpad=0.2, **place)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)  # Given at once, one that begins with _ would be left out.
