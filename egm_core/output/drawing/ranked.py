"""One scale as a ranked chart that names everyone, and charts stacked on one page."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from egm_core.arrays import Floats, Indices
from egm_core.output import groups, naming, surveys
from egm_core.output.drawing.canvas import Paper
from egm_core.output.drawing.dots import Lines, colours_of, draw_dots, draw_zero, embolden
from egm_core.output.groups import Colouring
from egm_core.output.scales import Scale

_AT_EACH_END = 25  # Of a scale that is too long to name in full.
_LINES_ON_A_PAGE = 56  # A longer chart goes on in a further column, if there is room.
_LEAST_SCALE_INCHES = 1.25  # Of a column, beside its labels.
_LETTER_INCHES = 0.075
_BINS = 40  # A histogram's most bars.
_SPREAD_INCHES = 1.5


class Block(NamedTuple):
    """A part of a page, as wide as it."""

    inches: float  # Its height.
    draw: Callable[[Axes], Axes]  # It may split its panel, and gives the first of the parts.
    shares_scale: bool = True  # With the page's other blocks that do.


def stack(paper: Paper, title: str, caption: str, blocks: Sequence[Block]) -> Axes:
    """One under another. Gives the first panel."""
    heights = [block.inches for block in blocks]
    size = paper.inches(), sum(heights)
    panels = paper.panels(size, title, caption, len(blocks), height_ratios=heights)
    drawn = [block.draw(panel) for block, panel in zip(blocks, panels, strict=True)]
    if shared := [own for block, own in zip(blocks, drawn, strict=True) if block.shares_scale]:
        ends = np.array([panel.get_xlim() for panel in shared])
        for panel in shared:
            panel.set_xlim(ends.min(), ends.max())
    return drawn[0]


def ranked(
    paper: Paper, scale: Scale, colouring: Colouring, marked: Indices, merits: Floats | None = None
) -> list[Block]:
    """Everyone in order. Of too many, a histogram, and the ends by `merits` or by value."""
    order = scale.highest_first
    if len(order) <= surveys.MOST_RANKED:
        return [_chart(paper, scale, order, colouring, marked)]
    ends = naming.at_both_ends(scale.figures[0] if merits is None else merits, _AT_EACH_END)
    which = "at each end" if merits is None else "most telling at each end"
    of_ends = scale._replace(title=f"The {_AT_EACH_END} {which}")
    order = order[np.isin(order, np.append(ends, marked))]
    return [_chart(paper, of_ends, order, colouring, marked), spread(paper, scale, colouring)]


def _chart(
    paper: Paper, scale: Scale, order: Indices, colouring: Colouring, marked: Indices
) -> Block:
    """In columns side by side, which have one scale."""
    whole = Lines.of(scale.labels, order, len(order), paper.label_letters)
    fitting = paper.inches() // (_LETTER_INCHES * whole.letters + _LEAST_SCALE_INCHES)
    n_columns = max(min(math.ceil(whole.depth / _LINES_ON_A_PAGE), int(fitting)), 1)
    columns = whole.in_parts(n_columns)
    side = scale.side or 0
    colours = colours_of(colouring, scale, groups.PALETTE[side])

    def draw(panel: Axes) -> Axes:
        parts = paper.split(panel, len(columns))
        for part, lines in zip(parts, columns, strict=True):
            draw_dots(part, scale, lines, colours, "o^"[side])
            embolden(part, lines, marked)
            part.tick_params(labeltop=lines.depth > _LINES_ON_A_PAGE)
            part.set_ylim(max(each.depth for each in columns) - 0.2, -0.2)
        for part in parts:
            draw_zero(part)
        parts[0].set_title(paper.heading(scale.title))
        return parts[0]

    return Block(max(lines.inches for lines in columns), draw)


def spread(paper: Paper, scale: Scale, colouring: Colouring) -> Block:
    """All the values as a histogram."""

    def draw(panel: Axes) -> Axes:
        draw_histogram(paper, panel, scale, colouring)
        panel.set_ylabel("Count")
        return panel

    return Block(_SPREAD_INCHES, draw, shares_scale=False)


def draw_histogram(paper: Paper, panel: Axes, scale: Scale, colouring: Colouring) -> None:
    """With the groups stacked, if the scale's labels have any."""
    known = scale.highest_first
    side = scale.side or 0
    members = colouring.members[side]
    values = scale.figures[0, known]
    colours = [colouring.plain(side, faint=True)]
    parts = [values]
    if members is not None:
        parts = [values[members[known] == k] for k in range(len(colouring.groups))]
        colours = [group.colour for group in colouring.groups]
    # A short test has few scores, and a bar for each is truer than bins that cut across them.
    places = np.unique(values.round(6))
    if 0 < len(places) <= _BINS and (width := np.diff(places).min(initial=0.25)) > 0.04:
        counts = [
            np.bincount(places.searchsorted(part.round(6)), minlength=len(places)) for part in parts
        ]
    else:
        edges = np.histogram_bin_edges(values, _BINS)
        places = (edges[1:] + edges[:-1]) / 2
        width = edges[1] - edges[0]
        counts = [np.histogram(part, edges)[0] for part in parts]
    for part, top, colour in zip(counts, np.cumsum(counts, axis=0), colours, strict=True):
        panel.bar(places, part, 0.9 * width, top - part, color=colour, linewidth=0)
    panel.use_sticky_edges = False
    panel.set_ylim(0, 1.05 * np.sum(counts, axis=0).max(initial=1))
    panel.set_title(paper.heading(f"{scale.title} ({len(values):,})"))
    panel.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    panel.tick_params(axis="x", labelbottom=True)
    panel.grid(True)
