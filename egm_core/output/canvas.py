"""What every picture shares: its look, its text, and its way to bytes."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

Format = Literal["svg", "png"]
_P = ParamSpec("_P")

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


def picture(draw: Callable[_P, Figure]) -> Callable[Concatenate[Format, _P], bytes]:
    @wraps(draw)
    def rendered(kind: Format, /, *arguments: _P.args, **settings: _P.kwargs) -> bytes:
        with _ONE_AT_A_TIME, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            metadata = {"Date": None, "Creator": None} if kind == "svg" else None
            draw(*arguments, **settings).savefig(
                file := io.BytesIO(), format=kind, dpi=150, metadata=metadata
            )
            return file.getvalue()

    return rendered


def new_figure(width: float, height: float, title: str, caption: str) -> Figure:
    """In inches, with the title and the caption's room added to the height."""
    lines = textwrap.wrap(caption, int(width * 14))
    top, bottom = 0.45, 0.2 + 0.17 * len(lines)
    figure = Figure((width, total := height + top + bottom), dpi=72)
    FigureCanvasAgg(figure)
    figure.set_layout_engine("constrained", rect=(0.01, bottom / total, 0.97, height / total))
    figure.text(0.02, 1 - 0.15 / total, title, va="top", fontsize=12, weight="bold")
    figure.text(
        0.02, 0.12 / total, "\n".join(lines), va="bottom", color="#555555", linespacing=1.35
    )
    return figure


def shown(label: str, most: int = 32) -> str:
    text = "".join(char if char.isprintable() else " " for char in label[: most + 1])
    return text if len(text) <= most else text[: most - 1] + "…"
