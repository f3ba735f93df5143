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
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import CSS4_COLORS, to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation, Transform

from egm_core.output import captions, labels
from egm_core.output.drawing import lettering
from egm_core.output.drawing.fonts import families_for
from egm_core.output.drawing.lettering import PER_INCH, SMALLEST
from egm_core.output.look import Look
from egm_core.schema.errors import InvalidModelError

Format = Literal["svg", "png"]

INK = "#222222"  # For text.
FAINT = "#8a8a8a"  # For guides, which should not compete with the data.
NAMED_COLOURS = {name: to_hex(colour) for name, colour in CSS4_COLORS.items()}
_GREY = "#555555"  # For a caption.
_DOTS_PER_INCH = 200
_MOST_PIXELS = 25e6  # A larger PNG has fewer dots to the inch, and so takes no more than 100 MB.
_PIXELS_PER_INCH = 96  # As in CSS.
_USUAL_INCHES = 7.2  # The width of a journal's page, within its margins.
_NARROW_INCHES = 5.5
_MARGIN = 0.1  # In inches.
_PADDING = 0.06  # Round each panel, in inches.
_TITLE_SIZE = 11
_LINE_SPACING = 1.3
_LABEL_LETTERS_PER_INCH = 5.5  # Of the page's width.
_MOST_LABEL_LETTERS = 44
_HEADING_LETTERS_PER_INCH = 7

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
    "axes.titlesize": 9.5,
    "xtick.labelsize": SMALLEST,
    "ytick.labelsize": SMALLEST,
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
    """Where a picture goes: a page of its own, with a title, a legend and a caption."""

    figure: Figure
    look = Look()  # Its width, title and caption come before the picture's own.

    def __init__(self, new_figure: Callable[..., Figure] = Figure) -> None:
        self._new_figure = new_figure
        self._top = 0.0  # Inches, as are the two below.
        self._body = 0.0
        self._bottom = 0.0

    def inches(self, usual: float = _USUAL_INCHES) -> float:
        """The page's width."""
        return self.look.width / _PIXELS_PER_INCH if self.look.width else usual

    @property
    def is_narrow(self) -> bool:
        """Whether it is for a phone, or for one column of a journal."""
        return self.inches() < _NARROW_INCHES

    @property
    def label_letters(self) -> int:
        """A chart's labels are wrapped at so many, and so leave it most of the width."""
        return min(int(_LABEL_LETTERS_PER_INCH * self.inches()), _MOST_LABEL_LETTERS)

    def heading(self, text: str) -> str:
        """A panel's title, in lines that fit beside its labels."""
        letters = int(_HEADING_LETTERS_PER_INCH * self.inches())
        return "\n".join(labels.wrapped(line, letters) for line in text.split("\n"))

    def panels(
        self, size: tuple[float, float], title: str, caption: str, *grid: int, **settings: Any
    ) -> list[Axes]:
        """`size` is in inches, and the title and the caption's room are added to the height."""
        self._body = size[1]
        self.figure = figure = self._new_figure(figsize=size, dpi=PER_INCH)
        if not figure.canvas.manager:
            FigureCanvasAgg(figure)
        bold = FontProperties(size=_TITLE_SIZE, weight="bold")
        self._top = self._write(captions.chosen(self.look.title, title), bold, INK, "top")
        small = FontProperties(size=SMALLEST)
        self._bottom = self._write(
            captions.chosen(self.look.caption, caption), small, _GREY, "bottom"
        )
        self._make_room()
        return list(figure.subplots(*grid, squeeze=False, **settings).flat)

    def _write(self, text: str, font: FontProperties, colour: str, edge: str) -> float:
        """At the top or the bottom. Gives the inches that it takes."""
        lines = lettering.broken(text, self.figure.get_figwidth() - 2 * _MARGIN, font)
        if not lines:
            return _MARGIN / 2
        self.figure.text(
            _MARGIN,
            -_MARGIN if edge == "top" else _MARGIN,
            "\n".join(lines),
            transform=self._from_corner(edge),
            fontproperties=font,
            color=colour,
            va=edge,
            linespacing=_LINE_SPACING,
        )
        return 1.5 * _MARGIN + len(lines) * _LINE_SPACING * font.get_size_in_points() / PER_INCH

    def _from_corner(self, edge: str) -> Transform:
        """In inches from a left corner, wherever that is once the page has grown."""
        page: Any = self.figure.transFigure
        corner = ScaledTranslation(0, edge == "top", page)
        return self.figure.dpi_scale_trans + corner

    def _make_room(self) -> None:
        total = self._top + self._body + self._bottom
        side = _MARGIN / 2 / self.figure.get_figwidth()
        self.figure.set_figheight(total)
        room = side, self._bottom / total, 1 - 2 * side, self._body / total
        self.figure.set_layout_engine("constrained", rect=room, h_pad=_PADDING, w_pad=_PADDING)

    def split(self, panel: Axes, count: int) -> list[Axes]:
        """So many side by side in its place, with one horizontal scale."""
        room = panel.get_subplotspec()
        if count == 1:
            return [panel]
        if room is None:
            raise _needs_a_subplot()
        parts = list(room.subgridspec(1, count).subplots(sharex=True, squeeze=False).flat)
        self._clear_away(panel)
        return parts

    def _clear_away(self, panel: Axes) -> None:
        panel.remove()

    def legend(self, panel: Axes, keys: Sequence[Line2D], title: str | None = None) -> None:
        """Under the page's title, in as few lines as its width allows."""
        room = self.figure.get_figwidth() - 2 * _MARGIN
        place = {
            "bbox_to_anchor": (_MARGIN, -self._top),
            "bbox_transform": self._from_corner("top"),
        }
        for n_lines in range(1, len(keys) + 1):
            box = _legend(panel, keys, title, ncols=math.ceil(len(keys) / n_lines), **place)
            width, height = np.divide(box.get_window_extent().size, self.figure.dpi)
            if width <= room:
                break
        box.set_in_layout(False)
        self._top += height + _MARGIN / 2
        self._make_room()

    def finish(self, first: Axes) -> None:
        """Called once all is drawn, with the first panel."""

    def settle(self) -> None:
        """Fix the panels' sizes, so that labels can be placed."""
        self.figure.draw_without_rendering()
        self.figure.set_layout_engine("none")

    def saved(self, kind: Format) -> bytes:
        metadata = {"Date": None, "Creator": None} if kind == "svg" else None
        area = math.prod(self.figure.get_size_inches())
        dots = min(_DOTS_PER_INCH, math.sqrt(_MOST_PIXELS / area))
        self.figure.savefig(file := io.BytesIO(), format=kind, dpi=dots, metadata=metadata)
        return file.getvalue()


class OnAxes(Paper):
    """A user's own axes. Several panels share its room. It has a title only if one is given."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes

    def panels(
        self, size: tuple[float, float], title: str, caption: str, *grid: int, **settings: Any
    ) -> list[Axes]:
        room = self._axes.get_subplotspec()
        if math.prod(grid) == 1:
            return [self._axes]
        if room is None:
            raise _needs_a_subplot()
        self._axes.set_axis_off()
        rows, columns = (*grid, 1)[:2]
        ratios = {name: settings.pop(name, None) for name in ("height_ratios", "width_ratios")}
        return list(
            room.subgridspec(rows, columns, **ratios).subplots(squeeze=False, **settings).flat
        )

    def _clear_away(self, panel: Axes) -> None:
        panel.set_axis_off()

    def legend(self, panel: Axes, keys: Sequence[Line2D], title: str | None = None) -> None:
        """Wherever it hides least, since the room around the axes is the user's."""
        _legend(panel, keys, title, loc="best")

    def finish(self, first: Axes) -> None:
        if title := captions.chosen(self.look.title, ""):
            first.set_title(f"{title}\n{first.get_title('left')}".strip(), loc="left")

    def settle(self) -> None:
        self._axes.autoscale_view()
        self._axes.apply_aspect()


def _needs_a_subplot() -> InvalidModelError:
    return InvalidModelError("This picture has several panels. Give it a subplot.")


def key(name: str, colour: str, marker: str = "o", **style: Any) -> Line2D:
    """An entry of a legend."""
    return Line2D([], [], label=name, color=colour, marker=marker, linestyle="", **style)


def _legend(panel: Axes, keys: Sequence[Line2D], title: str | None, **place: Any) -> Legend:
    style: dict[str, Any] = {
        "loc": "upper left",
        "alignment": "left",
        "borderaxespad": 0,
        "borderpad": 0.1,
    }
    style |= {"handlelength": 1, "handletextpad": 0.4, "columnspacing": 1.4, "labelspacing": 0.3}
    heading = title and labels.wrapped(labels.inline(title))
    box = panel.legend(keys, [" "] * len(keys), title=heading, **(style | place))
    for text, handle in zip(box.get_texts(), keys, strict=True):
        text.set_text(str(handle.get_label()))  # Given at once, one like _x would be left out.
    return box
