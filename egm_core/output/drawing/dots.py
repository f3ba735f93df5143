"""One number for each label, as a line of a dot chart with its interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from egm_core.arrays import Floats, Indices
from egm_core.output import groups, labels
from egm_core.output.drawing.canvas import FAINT, Paper, key
from egm_core.output.groups import Colouring
from egm_core.output.scales import Scale

_LINE_INCHES = 0.155  # Room for a label of one line.
_FURTHER_LINE = 0.85  # What each further line of a label adds, as a share of that.
_NAMED_OF_MANY = 22  # If not all can be named, so many are, at even steps.
_MOST_DRAWN = 3_000  # More dots would only cover each other.


class Lines(NamedTuple):
    """A chart's lines from the top down, and the labels that it has room for."""

    order: Indices
    places: Floats  # In lines of text.
    named: Indices  # Positions in `order`.
    texts: list[str]

    @classmethod
    def of(cls, names: list[str], order: Indices, most: int, letters: int) -> "Lines":
        """Of more than `most`, only some are named. Labels are wrapped at so many `letters`."""
        named = np.arange(len(order))
        if len(order) > most:
            named = np.linspace(0, len(order) - 1, _NAMED_OF_MANY).round().astype(int)
        texts = labels.shown([names[k] for k in order[named]], letters)
        heights = np.array([1 + _FURTHER_LINE * text.count("\n") for text in texts])
        places = np.cumsum(heights) - heights / 2
        if len(order) > most:
            places = np.linspace(0.5, len(named) - 0.5, len(order)) * heights.max()
        return cls(order, places, named, texts)

    @property
    def many(self) -> bool:
        return len(self.named) < len(self.order)

    @property
    def depth(self) -> float:
        if not len(self.order):
            return 1.0
        return float(self.places[-1] + (1 + _FURTHER_LINE * self.texts[-1].count("\n")) / 2 + 0.4)

    @property
    def inches(self) -> float:
        return _LINE_INCHES * self.depth + 0.1 * len(self.order) * (len(self.order) < 12) + 0.65

    @property
    def letters(self) -> int:
        """The width of its widest label."""
        return max(map(labels.width, "\n".join(self.texts).split("\n")))

    def in_parts(self, count: int) -> list["Lines"]:
        """Cut into so many of about the same depth. All must be named."""
        parts = []
        numbers = self.places * count // self.depth
        for number in np.unique(numbers):
            own = np.flatnonzero(numbers == number)
            texts = [self.texts[k] for k in own]
            top = self.places[own[0]] - (1 + _FURTHER_LINE * texts[0].count("\n")) / 2
            parts.append(Lines(self.order[own], self.places[own] - top, own - own[0], texts))
        return parts or [self]

    def mark(self, panel: Axes) -> None:
        """Give the panel these lines, and their labels."""
        panel.set_yticks(self.places[self.named], self.texts, linespacing=1.05)
        panel.set_ylim(self.depth - 0.2, -0.2)
        panel.tick_params(axis="y", length=0)
        panel.tick_params(axis="x", labelbottom=True)
        panel.spines["left"].set_visible(False)
        panel.grid(True)

    def title(self, text: str) -> str:
        return text + f" ({len(self.order):,} in order, some named)" * self.many


def colours_of(colouring: Colouring, scale: Scale, plain: str) -> Floats:
    members = None if scale.side is None else colouring.members[scale.side]
    if members is None:
        colour = colouring.plain(0) if colouring.groups else plain
        return np.tile(to_rgba_array(colour), (len(scale.labels), 1))
    return np.asarray(to_rgba_array([group.colour for group in colouring.groups])[members])


def draw_groups(paper: Paper, panel: Axes, colouring: Colouring, drawn: Sequence[Scale]) -> None:
    """A legend of those that these scales have."""
    sides = [colouring.members[scale.side] for scale in drawn if scale.side is not None]
    present = {k for members in sides if members is not None for k in np.unique(members).tolist()}
    shown = [colouring.groups[k] for k in sorted(present)]
    if shown:
        keys = [key(group.name, group.colour, "s") for group in shown]
        paper.legend(panel, keys, groups.heading(colouring.title))


def draw_zero(panel: Axes) -> None:
    """A line at 0, if the scale reaches it."""
    left, right = panel.get_xlim()
    if left < 0 < right:
        panel.axvline(0, color=FAINT, linewidth=0.7, zorder=1)


def embolden(panel: Axes, lines: Lines, marked: Indices) -> None:
    """The labels at these positions in the scale."""
    is_marked = np.isin(lines.order[lines.named], marked)
    if is_marked.any():
        for text, is_bold in zip(panel.get_yticklabels(), is_marked, strict=False):
            text.set_fontweight("bold" if is_bold else "normal")


def draw_dots(panel: Axes, scale: Scale, lines: Lines, colours: Floats, marker: str = "o") -> None:
    """A dot and its interval on each line. `colours` is (labels, 4), in the scale's order.

    An interval with only one end runs to the panel's edge.
    """
    count = len(lines.order)
    many = lines.many
    drawn = np.linspace(0, count - 1, min(count, _MOST_DRAWN)).round().astype(int)
    values, lower, upper = scale.figures[:, lines.order[drawn]]
    places = lines.places[drawn]
    colours = colours[lines.order[drawn]]
    dense = count > 500
    size = 22 if not many else 6 if dense else 11
    panel.scatter(values, places, size, colours, marker=marker, lw=0, zorder=3, rasterized=dense)
    panel.update_datalim([(end, 1) for end in np.append(lower, upper) if np.isfinite(end)])
    panel.autoscale_view()
    if (open_ended := np.isnan(lower) != np.isnan(upper)).any():
        left, right = panel.set_xlim(panel.get_xlim())
        lower = np.where(open_ended & np.isnan(lower), left, lower)
        upper = np.where(open_ended & np.isnan(upper), right, upper)
    faded = colours * [1, 1, 1, 0.6 if not many else 0.08 if dense else 0.3]
    panel.hlines(places, lower, upper, list(faded), lw=0.6 if many else 1.3, rasterized=dense)
    lines.mark(panel)
