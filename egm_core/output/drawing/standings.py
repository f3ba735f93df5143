"""Who or what is strongest: a ranking of abilities, and the strengths of layers."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import Indices
from egm_core.output import captions, groups, labels, naming, scales, time_words
from egm_core.output.drawing.canvas import FAINT, Paper
from egm_core.output.drawing.dots import (
    Lines,
    colours_of,
    draw_dots,
    draw_groups,
    draw_zero,
    embolden,
)
from egm_core.output.drawing.lettering import SMALLEST
from egm_core.output.look import Look
from egm_core.output.scales import Scale
from egm_core.schema.wording import counted

_MOST_LINES = 100  # More could not all be named on a page.
_LEADERS = 30  # Of more than that, so many are named in a panel of their own.
_MOST_LEAGUES = 6


class _Part(NamedTuple):
    title: str
    scale: Scale
    lines: Lines
    league: Indices  # All who are ranked together, in order.


def draw_ranking(paper: Paper, fit: Restored, look: Look) -> Axes:
    """The abilities in order, with panels for each of the largest leagues."""
    result = fit.result
    colouring = groups.colouring(fit, look)
    abilities = scales.of_detail(result, "abilities")
    leagues = _leagues(result)
    naming.check_labels(fit, look.labels)
    [marked] = naming.asked_for(look.labels, result.rows.labels)
    parts = [
        part
        for scale in abilities
        for k, members in enumerate(leagues[:_MOST_LEAGUES], 1)
        for part in _parts(paper, scale, members, marked, f" in league {k}" * (len(leagues) > 1))
    ]
    caption = "The best is at the top. Abilities are on the scale of log odds."
    caption += captions.last_times(result) + captions.intervals(result, abilities)
    if absent := time_words.count_absent(result):
        caption += f" Left out for a long absence: {counted(absent, 'player')}."
    if len(leagues) > 1:
        caption += f" The {len(leagues):,} leagues never met, and do not compare."
        caption += f" The {_MOST_LEAGUES} largest are shown." * (len(leagues) > _MOST_LEAGUES)
    heights = [part.lines.inches for part in parts]
    size = paper.inches(), sum(heights)
    title = "Ranking by ability"
    caption = captions.whole(result, caption)
    panels = paper.panels(size, title, caption, len(parts), height_ratios=heights)
    for panel, (heading, scale, lines, league) in zip(panels, parts, strict=True):
        draw_dots(panel, scale, lines, colours_of(colouring, scale, groups.ROWS))
        embolden(panel, lines, marked)
        draw_zero(panel)
        panel.set_title(paper.heading(heading))
        if look.names.rows and not paper.is_narrow:
            panel.set_ylabel(labels.inline(look.names.rows))
        if not lines.many:
            _draw_figures(paper, panel, scale, lines, league)
    draw_groups(paper, panels[0], colouring, abilities)
    return panels[0]


def _leagues(result: Result) -> list[Indices]:
    """The largest first."""
    leagues = result.details.leagues_of_rows() if result.details else []
    numbers = np.array([league or 0 for league in leagues], dtype=int)
    if not numbers.any():
        return [np.arange(len(result.rows.labels))]
    order = np.argsort(numbers, kind="stable")
    sizes = np.bincount(numbers)
    return sorted(np.split(order, sizes.cumsum()[:-1])[1:], key=len, reverse=True)


def _parts(
    paper: Paper, scale: Scale, members: Indices, marked: Indices, where: str
) -> list[_Part]:
    """Of many, the leaders and the `marked` by name, and then everyone."""
    order = scale.highest_first
    order = order[np.isin(order, members)]
    every = Lines.of(scale.labels, order, _MOST_LINES, paper.label_letters)
    whole = _Part(every.title(scale.title + where), scale, every, order)
    if not every.many:
        return [whole]
    named = order[(np.arange(len(order)) < _LEADERS) | np.isin(order, marked)]
    leaders = Lines.of(scale.labels, named, _MOST_LINES, paper.label_letters)
    title = f"{scale.title}{where}: the first {_LEADERS}"
    if others := len(named) - _LEADERS:
        title += f", and {counted(others, 'other')}"
    return [_Part(title, scale, leaders, order), whole]


def _draw_figures(
    paper: Paper, panel: Axes, scale: Scale, lines: Lines, league: Indices | None = None
) -> None:
    """At the right, as in a forest plot, with ranks in the `league`. Equals share a rank.

    A narrow page has no room for the intervals' ends.
    """
    descending = -scale.figures[0, lines.order if league is None else league].round(6)
    digits = 2 if np.nanmax(np.abs(scale.figures[0]), initial=0) >= 0.5 else 3
    where = panel.get_yaxis_transform()
    for place, figures in zip(lines.places, scale.figures[:, lines.order].T, strict=True):
        if np.isnan(figures[1:]).sum() == 1:  # That end is infinite.
            figures = np.where(np.isnan(figures), [0, -np.inf, np.inf], figures)
        text, low, high = (f"{number:z.{digits}f}".replace("-", "\u2212") for number in figures)
        if figures[1] < figures[2] and not paper.is_narrow:
            text += f"  ({low} to {high})".replace("inf", "∞")
        if league is not None:
            rank = descending.searchsorted(-figures[0].round(6)) + 1
            text = f"#{rank}\u2007".ljust(4, "\u2007") + text
        panel.text(1.02, place, text, transform=where, va="center", size=SMALLEST, color="#555")


def draw_layers(paper: Paper, fit: Restored, look: Look) -> Axes:
    """Each layer's strength of association, with a panel for each axis."""
    result = fit.result
    drawn = scales.of_layers(fit.result)
    relative = bool(result.details)
    caption = (
        "Further right, a layer's rows and columns go together more strongly; 0 is not at all."
    )
    if scales.by_relative_strengths(result):
        caption += " The layers' mean strength is 1."
    elif relative:
        caption += " The first layer's strength is 1."
    caption += captions.intervals(result, drawn)
    names = drawn[0].labels
    lines = Lines.of(names, np.arange(len(names)), _MOST_LINES, paper.label_letters)
    grid = (len(drawn), 1) if paper.is_narrow else (1, len(drawn))
    size = paper.inches(), grid[0] * lines.inches
    title = f"Strength of association in each {labels.inline(look.names.layers or 'layer', 30)}"
    panels = paper.panels(size, title, captions.whole(result, caption), *grid, sharey=True)
    for panel, scale in zip(panels, drawn, strict=True):
        panel.axvline(0, color=FAINT, linewidth=0.7, zorder=1)
        if relative:
            panel.axvline(1, color=FAINT, linewidth=0.7, linestyle="--", zorder=1)
        draw_dots(panel, scale, lines, colours_of(groups.UNCOLOURED, scale, groups.ROWS))
        panel.set_title(paper.heading(lines.title(scale.title)))
        if not lines.many and len(drawn) == 1:
            _draw_figures(paper, panel, scale, lines)
    return panels[0]
