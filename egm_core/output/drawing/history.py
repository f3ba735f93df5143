"""Paths against time, with their confidence bands and their names."""

from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import Floats
from egm_core.data.times import Time
from egm_core.output import captions, digits, groups, labels, path_colours, paths
from egm_core.output.drawing import path_names
from egm_core.output.drawing.canvas import Paper, key
from egm_core.output.drawing.labelling import Label
from egm_core.output.look import Look
from egm_core.schema.history import History

_MOST_PANELS = 3  # More would not fit on a page.
_STEPS_ACROSS = 400  # A path keeps an entry in each. Finer detail would not show in print.
_MOST_MARKED = 25  # If a path has more entries, only the paths' ends have dots.
_NAME_LETTERS = 24  # A longer name is wrapped, so that the paths keep most of the width.
_NAME_INCHES = 0.17  # The height that a line of a name needs.
_TIMES_PER_INCH = 1.3  # Marked along the axis.
_BAND_INK = 0.7  # The bands' opacities add up to about this, so that together they hide no path.
_DARKEST_BAND = 0.18


class _Curve(NamedTuple):
    """A path as it is drawn."""

    name: str
    places: Floats  # Along the axis of time.
    coordinates: Floats  # (places, dimensions)
    reaches: Floats  # (places, dimensions): half the band's height.
    colour: str
    is_dashed: bool


def draw_history(paper: Paper, fit: Restored, look: Look) -> Axes:
    """A panel for each of the first axes, one under another."""
    result = fit.result
    history = result.history
    assert history
    chosen, which = paths.Paths(result).chosen(look.labels)
    colouring = path_colours.colouring(fit, look)
    curves = _curves(result, chosen, colouring, _NAME_LETTERS // (1 + paper.is_narrow))

    dimensions = len(history.coordinates[0])
    n_panels = min(dimensions, _MOST_PANELS)
    name_lines = sum(curve.name.count("\n") + 1 for curve in curves)
    height = max(4.2 if n_panels == 1 else 3.1, _NAME_INCHES * name_lines + 0.6)
    caption = _caption(result, which, dimensions)
    size = paper.inches(), height * n_panels
    title = "Abilities over time" if paths.are_abilities(result) else "Positions over time"
    panels = paper.panels(size, title, captions.whole(result, caption), n_panels, sharex=True)
    for axis, panel in enumerate(panels):
        _draw_curves(panel, curves, axis)
        panel.set_ylabel(_axis_title(result, axis, dimensions))
        panel.grid(True)
        panel.margins(x=0.015)
    _mark_times(panels[-1], history, curves, round(_TIMES_PER_INCH * paper.inches()))
    _draw_groups(paper, panels[0], colouring, curves)

    names = [path_names.Names(panel, _ends(curves, axis)) for axis, panel in enumerate(panels)]
    paper.settle()
    for axis, of_panel in enumerate(names):
        of_panel.arrange([np.column_stack([c.places, c.coordinates[:, axis]]) for c in curves])
    return panels[0]


def _caption(result: Result, which: str, dimensions: int) -> str:
    level = digits.level(result.options.confidence)
    sentences = [
        which,
        "A path joins the estimates at the times with data.",
        f"Bands are {level} confidence intervals at each of those.",
        "Abilities are on the scale of log odds." * paths.are_abilities(result),
        f"The first {_MOST_PANELS} of {dimensions} axes are shown." * (dimensions > _MOST_PANELS),
    ]
    return " ".join(filter(None, sentences))


def _axis_title(result: Result, axis: int, dimensions: int) -> str:
    named = result.details.axis_names() if result.details else []
    if dimensions == 1:
        return "Ability" if paths.are_abilities(result) else "Position"
    return labels.inline(named[axis]) if len(named) == dimensions else f"Axis {axis + 1}"


def _curves(
    result: Result, chosen: list[paths.Path], colouring: groups.Colouring, letters: int
) -> list[_Curve]:
    """Their names are wrapped at so many `letters`."""
    assert result.history
    moments = paths.moments(result.history)
    all_places = [_places(path.times, moments) for path in chosen]
    span = np.ptp(np.concatenate(all_places))
    names = labels.shown([path.label for path in chosen], letters)
    quantile = ndtri((1 + result.options.confidence) / 2)
    members = colouring.members[0]
    assert members is not None
    curves = []
    for k, (path, places) in enumerate(zip(chosen, all_places, strict=True)):
        kept = _thinned(places, span)
        colour = colouring.groups[members[result.rows.labels.index(path.label)]].colour
        reaches = quantile * path.errors[kept]
        is_dashed = not colouring.title and k >= len(groups.PALETTE)
        curves.append(
            _Curve(names[k], places[kept], path.coordinates[kept], reaches, colour, is_dashed)
        )
    return curves


def _places(times: list[Time], moments: Mapping[Time, paths.Moment]) -> Floats:
    """Numbers as they are, and dates in Matplotlib's days."""
    given: Any = [moments[time] for time in times]
    if isinstance(times[0], str):
        given = dates.date2num(given)  # type: ignore[no-untyped-call]
    return np.array(given, dtype=float)


def _thinned(places: Floats, span: float) -> Any:
    """Which entries to draw: the first and the last in each small step of time."""
    if len(places) <= _STEPS_ACROSS:
        return slice(None)
    steps = np.floor((places - places[0]) / span * _STEPS_ACROSS)
    changes = np.diff(steps) > 0
    return np.append(True, changes) | np.append(changes, True)


def _draw_curves(panel: Axes, curves: list[_Curve], axis: int) -> None:
    opacity = min(_BAND_INK / len(curves), _DARKEST_BAND)
    are_marked = all(len(curve.places) <= _MOST_MARKED for curve in curves)
    for curve in curves:
        values = curve.coordinates[:, axis]
        band = curve.places, values - curve.reaches[:, axis], values + curve.reaches[:, axis]
        if len(values) == 1:
            panel.vlines(*band, color=curve.colour, alpha=0.3, linewidth=4)
        else:
            panel.fill_between(*band, color=curve.colour, alpha=opacity, linewidth=0)
        panel.plot(
            curve.places,
            values,
            color=curve.colour,
            linewidth=1.3,
            linestyle="--" if curve.is_dashed else "-",
            marker="o",
            markersize=3,
            markevery=None if are_marked else [len(values) - 1],
            zorder=3,
        )


def _mark_times(panel: Axes, history: History, curves: list[_Curve], most: int) -> None:
    if paths.has_dates(history):
        calendar: Any = dates  # It has no annotations.
        first, last = calendar.date2num([date.min, date.max])
        panel.set_xlim(*np.clip(panel.get_xlim(), first, last))  # A margin may pass year 1 or 9999.
        locator = calendar.AutoDateLocator(minticks=most // 3, maxticks=most + 1)
        panel.xaxis.set_major_locator(locator)
        panel.xaxis.set_major_formatter(calendar.ConciseDateFormatter(locator))
        return
    are_whole = all((curve.places % 1 == 0).all() for curve in curves)
    panel.xaxis.set_major_locator(
        MaxNLocator(most, steps=[1, 2, 5, 10], integer=are_whole, min_n_ticks=1)
    )
    panel.set_xlabel("Time")


def _draw_groups(
    paper: Paper, panel: Axes, colouring: groups.Colouring, curves: list[_Curve]
) -> None:
    drawn = {curve.colour for curve in curves}
    keys = [key(group.name, group.colour) for group in colouring.groups if group.colour in drawn]
    if colouring.title:
        paper.legend(panel, keys, groups.heading(colouring.title))


def _ends(curves: list[_Curve], axis: int) -> list[Label]:
    return [
        Label(c.name, np.array([c.places[-1], c.coordinates[-1, axis]]), c.colour, italic=False)
        for c in curves
    ]
