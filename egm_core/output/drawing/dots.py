"""One number for each label, as a line of a dot chart with its interval."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from egm_core.arrays import Floats, Indices
from egm_core.output import labels
from egm_core.output.drawing.canvas import key, legend
from egm_core.output.groups import Colouring
from egm_core.output.scales import Scale

_LINE_INCHES = 0.19  # Room for a label of one line.
_FURTHER_LINE = 0.75  # What each further line of a label adds, as a share of that.
_NAMED_OF_MANY = 22  # If not all can be named, so many are, at even steps.
_MOST_DRAWN = 3_000  # More dots would only cover each other.


class Lines(NamedTuple):
    """A chart's lines from the top down, and the labels that it has room for."""

    order: Indices
    places: Floats  # In lines of text.
    named: Indices  # Positions in `order`.
    texts: list[str]

    @classmethod
    def of(cls, names: list[str], order: Indices, most: int) -> "Lines":
        named = np.arange(len(order))
        if len(order) > most:
            named = np.linspace(0, len(order) - 1, _NAMED_OF_MANY).round().astype(int)
        texts = labels.shown([names[k] for k in order[named]], 44)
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
        return float(self.places[-1] + self.places[0] + 0.4) if len(self.order) else 1.0

    @property
    def inches(self) -> float:
        return (_LINE_INCHES + 0.1 * (len(self.order) < 12)) * self.depth + 0.7

    def title(self, text: str) -> str:
        return text + f" ({len(self.order):,} in order, some named)" * self.many


def colours_of(colouring: Colouring, scale: Scale, plain: str) -> Floats:
    members = None if scale.side is None else colouring.members[scale.side]
    if members is None:
        colour = colouring.plain(0) if colouring.groups else plain
        return np.tile(to_rgba_array(colour), (len(scale.labels), 1))
    return np.asarray(to_rgba_array([group.colour for group in colouring.groups])[members])


def draw_groups(panel: Axes, colouring: Colouring, scale: Scale) -> None:
    if scale.side is not None and (members := colouring.members[scale.side]) is not None:
        groups = [colouring.groups[k] for k in np.unique(members)]
        legend(panel, [key(group.name, group.colour) for group in groups], colouring.title)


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
    size = 26 if not many else 6 if dense else 11
    panel.scatter(values, places, size, colours, marker=marker, lw=0, zorder=3, rasterized=dense)
    panel.update_datalim([(end, 1) for end in np.append(lower, upper) if np.isfinite(end)])
    panel.autoscale_view()
    if (open_ended := np.isnan(lower) != np.isnan(upper)).any():
        left, right = panel.set_xlim(panel.get_xlim())
        lower = np.where(open_ended & np.isnan(lower), left, lower)
        upper = np.where(open_ended & np.isnan(upper), right, upper)
    faded = colours * [1, 1, 1, 0.6 if not many else 0.08 if dense else 0.3]
    panel.hlines(places, lower, upper, list(faded), lw=0.6 if many else 1.3, rasterized=dense)
    panel.set_yticks(lines.places[lines.named], lines.texts, linespacing=1.05)
    panel.set_ylim(lines.depth - 0.2, -0.2)
    panel.tick_params(axis="y", length=0)
    panel.tick_params(axis="x", labelbottom=True)
    panel.spines["left"].set_visible(False)
    panel.grid(True)
