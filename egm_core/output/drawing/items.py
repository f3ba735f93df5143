"""A test's pictures: persons against items on one scale, each item's curves, and information."""

import math
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats, ratio
from egm_core.output import captions, curves, groups, labels, scales
from egm_core.output.drawing.canvas import FAINT, INK, Paper, key
from egm_core.output.drawing.dots import Lines, colours_of, draw_dots, draw_groups
from egm_core.output.drawing.lettering import SMALLEST
from egm_core.output.drawing.ranked import draw_histogram
from egm_core.output.look import Look

_MOST_LINES = 80  # More items could not all be named.
_PERSONS_INCHES = 2.0  # The height of their histogram.
_ERROR_RANGE = 4  # Standard errors are shown up to so many times the least.
_ITEM_INCHES = 1.55  # The least width of an item's curves.
_MOST_NUMBERED = 400  # Thresholds.


def draw_wright(paper: Paper, fit: Restored, look: Look) -> Axes:
    """For each dimension, a histogram of the persons above a dot chart of its items."""
    result = fit.result
    colouring = groups.colouring(fit, look)
    test = curves.measurement_of(result)
    assert test
    [items] = scales.of_detail(result, test.item_field)
    persons = scales.of_detail(result, test.person_field)
    order = items.highest_first
    loads = curves.loads(result.model, test)
    lines = [
        Lines.of(items.labels, order[loading[order]], _MOST_LINES, paper.label_letters)
        for loading in loads.T[: len(persons)]
    ]
    room = 2.0 if test.has_partial_credit else 1  # For their numbers.
    heights = [inches for chart in lines for inches in (_PERSONS_INCHES, room * chart.inches)]
    caption = "Both are on one scale. "
    if test.has_partial_credit:
        caption += "At a numbered mark, that score becomes as probable as the one below it."
    else:
        caption += "A person who is level with an item has an even chance of passing it."
    caption += captions.last_times(result) + captions.intervals(result, [items])
    caption = captions.whole(result, caption + " The dashed line is the persons' mean.")
    size = paper.inches(), sum(heights)
    title = "Persons' abilities and items' difficulties"
    panels = paper.panels(size, title, caption, len(heights), sharex=True, height_ratios=heights)
    plain = colours_of(groups.UNCOLOURED, items, groups.COLUMNS)
    for above, below, scale, chart in zip(panels[::2], panels[1::2], persons, lines, strict=True):
        draw_histogram(paper, above, scale, colouring)
        above.set_ylabel(
            f"{labels.inline(look.names.rows, 16)}, count" if look.names.rows else "Persons"
        )
        if test.has_partial_credit and not chart.many:
            _draw_thresholds(below, [test.thresholds[k] for k in chart.order], chart.places)
        draw_dots(below, items, chart, plain, "^")
        below.set_title(paper.heading(chart.title("Difficulties")))
        below.set_ylabel(labels.inline(look.names.columns or "", 20))
        for panel in (above, below) if len(known := scale.figures[0, scale.highest_first]) else ():
            panel.axvline(known.mean(), color=FAINT, linewidth=0.7, linestyle="--", zorder=2)
    panels[-1].set_xlabel("Logits")
    draw_groups(paper, panels[0], colouring, persons)
    return panels[0]


def _draw_thresholds(panel: Axes, thresholds: list[Floats], places: Floats) -> None:
    """A numbered mark for each, on its item's line. A lone one is the item's dot already."""
    marks = [
        (value, place, score)
        for of_item, place in zip(thresholds, places, strict=True)
        for score, value in enumerate(of_item if len(of_item) > 1 else (), 1)
        if not np.isnan(value)
    ]
    x, y, _ = np.reshape(marks, (-1, 3)).T
    panel.scatter(x, y, 40, groups.COLUMNS, marker="|", lw=0.9, zorder=2.5)
    for value, place, score in marks if len(marks) <= _MOST_NUMBERED else ():
        side = 0.3 if score % 2 else -0.3  # Neighbours may be very close.
        panel.text(
            value, place - side, str(score), ha="center", va="center_baseline", size=SMALLEST
        )


def draw_information(paper: Paper, fit: Restored, look: Look) -> Axes:
    """The information above the standard error, with a curve for each dimension."""
    drawn = curves.information_curves(fit)
    caption = "How precisely the test measures a person who answers every item"
    if len(drawn) > 1:
        caption += ", with their other abilities known and average"
    caption += ". The line is heavy over the middle 90% of the persons."
    title = "The test's information and standard error"
    size = paper.inches(), 4.8
    above, below = paper.panels(size, title, captions.whole(fit.result, caption), 2, sharex=True)
    least_errors = []
    for curve, colour in zip(drawn, cycle(groups.PALETTE)):
        errors = ratio(np.ones(1), np.sqrt(curve.information), np.nan)
        least_errors.append(float(np.nanmin(errors, initial=np.inf)))
        first, last = np.quantile(curve.abilities if len(curve.abilities) else 0, [0.05, 0.95])
        usual = (curve.places >= first) & (curve.places <= last)
        for panel, values in ((above, curve.information), (below, errors)):
            panel.plot(curve.places, values, color=colour, linewidth=1)
            panel.plot(curve.places[usual], values[usual], color=colour, linewidth=2.6)
    if len(drawn) > 1:
        named = zip(drawn, cycle(groups.PALETTE))
        keys = [key(labels.inline(curve.dimension, 30), colour, "s") for curve, colour in named]
        paper.legend(above, keys, "Dimension")
    above.set_ylabel("Information")
    above.set_ylim(bottom=0)
    below.set_ylabel("Standard error, logits")
    below.set_ylim(0, _ERROR_RANGE * max(filter(np.isfinite, least_errors), default=1))
    below.set_xlabel("Ability, logits")
    for panel in (above, below):
        panel.grid(True)
    return above


def draw_items(paper: Paper, fit: Restored, look: Look) -> Axes:
    """A grid with a panel of curves for each item."""
    drawn, total = curves.item_curves(fit, list(look.items))
    across = min(math.ceil(len(drawn) ** 0.5), int(paper.inches() / _ITEM_INCHES))
    down = math.ceil(len(drawn) / across)
    titles = labels.shown([item.item for item in drawn], int(11 * (paper.inches() - 0.6) / across))
    caption = "Lines are the model's chance of each answer. Dots are the shares seen in groups."
    if len(drawn) < total:
        which = "" if look.items else "the first "
        caption += f" These are {which}{len(drawn)} of the {total:,} items."
    high = np.clip(0.8 * paper.inches() / across, 1.5, 3.2)
    high += 0.15 * max(title.count("\n") for title in titles)
    size = paper.inches(), high * down + 0.4
    title = "The chance of each answer along the scale"
    caption = captions.whole(fit.result, caption)
    panels = paper.panels(size, title, caption, down, across, sharey=True)
    for panel in panels[len(drawn) :]:
        panel.set_axis_off()
    scale = "Ability" if curves.has_items(fit.result) else "Position"
    for k, (panel, item) in enumerate(zip(panels, drawn, strict=False)):
        _draw_curves(panel, item)
        panel.set_title(titles[k], fontsize=9)
        panel.set_xlabel(scale * (k >= len(drawn) - across))
        panel.set_ylabel("Chance" * (k % across == 0))
    return panels[0]


def _draw_curves(panel: Axes, item: curves.Curves) -> None:
    """Of two answers, one says it all."""
    shown = range(len(item.answers))[len(item.answers) == 2 :]
    names = labels.shown(item.answers, 20)
    for k, colour in zip(shown, groups.PALETTE, strict=False):
        panel.plot(item.places, item.chances[k], color=colour, linewidth=1.3)
        panel.plot(item.seen_at, item.seen[k], "o", color=colour, markersize=3, alpha=0.75)
        if np.isfinite(item.chances[k]).any():
            peak = int(np.nanargmax(item.chances[k]))
            side = ("left", "center", "center", "right")[4 * peak // len(item.places)]
            top = item.chances[k, peak] + 0.04
            panel.text(
                item.places[peak], top, names[k], color=colour, ha=side, size=8, clip_on=True
            )
    if not np.isfinite(item.chances).any():
        panel.text(0.5, 0.5, "no estimate", color=INK, ha="center", transform=panel.transAxes)
        panel.tick_params(bottom=False, labelbottom=False)
    panel.set_ylim(-0.04, 1.17)
    panel.set_yticks([0, 0.5, 1])
    panel.xaxis.set_major_locator(MaxNLocator(4))
    panel.grid(True)
