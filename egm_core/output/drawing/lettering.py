"""How wide a text is, and where it must break to fit."""

import textwrap
from functools import cache
from typing import Any

from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties

PER_INCH = 72  # Typographic points.
SMALLEST = 8  # No text is smaller. On a screen that is 10.7 pixels.
_FINER = 8  # Text is measured large, since small letters are rounded to whole pixels.


@cache
def _renderer() -> Any:
    return RendererAgg(1, 1, _FINER * PER_INCH)  # type: ignore[no-untyped-call]


def width_of(text: str, font: FontProperties) -> float:
    """Of its longest line, in typographic points."""
    measure = _renderer().get_text_width_height_descent
    return float(max(measure(line, font, False)[0] for line in text.split("\n")) / _FINER)


def broken(text: str, inches: float, font: FontProperties) -> list[str]:
    """Its lines, none of them wider than that. The text's own breaks are kept."""
    room = inches * PER_INCH
    lines = []
    for paragraph in filter(str.strip, text.split("\n")):
        letters = max(int(len(paragraph) * room / max(width_of(paragraph, font), room)), 1)
        while True:
            wrapped = textwrap.wrap(paragraph, letters)
            if letters == 1 or width_of("\n".join(wrapped), font) <= room:
                break
            letters -= 1 + letters // 40
        lines += wrapped
    return lines
