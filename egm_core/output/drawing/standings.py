"""Who or what is strongest: a ranking of abilities, and the strengths of layers."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import Indices
from egm_core.output import captions, groups, labels, scales, time_words
from egm_core.output.drawing.canvas import FAINT, Paper
from egm_core.output.drawing.dots import Lines, colours_of, draw_dots, draw_groups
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


def draw_ranking(paper: Paper, fit: Restored, look: Look) -> Axes:
    """The abilities in order, with panels for each of the largest leagues."""
    result = fit.result
    colouring = groups.colouring(fit, look)
    abilities = scales.of_detail(result, "abilities")
    leagues = _leagues(result)
    parts = [
        part
        for scale in abilities
        for k, members in enumerate(leagues[:_MOST_LEAGUES], 1)
        for part in _parts(scale, members, f" in league {k}" * (len(leagues) > 1))
    ]
    caption = "The best is at the top. Abilities are on the scale of log odds."
    caption += captions.last_times(result) + captions.intervals(result, abilities)
    if absent := time_words.count_absent(result):
        caption += f" Left out for a long absence: {counted(absent, 'player')}."
    if len(leagues) > 1:
        caption += f" The {len(leagues):,} leagues never met, and do not compare."
        caption += f" The {_MOST_LEAGUES} largest are shown." * (len(leagues) > _MOST_LEAGUES)
    heights = [part.lines.inches for part in parts]
    size = 8 + 1.2 * bool(colouring.groups), sum(heights)
    panels = paper.panels(size, captions.title(result), caption, len(parts), height_ratios=heights)
    for panel, (title, scale, lines) in zip(panels, parts, strict=True):
        draw_dots(panel, scale, lines, colours_of(colouring, scale, groups.ROWS))
        panel.axvline(0, color=FAINT, linewidth=0.7, zorder=1)
        panel.set_title(title)
        panel.set_ylabel(labels.inline(look.names.rows or ""))
        if not (lines.many or colouring.groups):
            _draw_figures(panel, scale, lines, ranked=True)
    draw_groups(panels[0], colouring, abilities[0])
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


def _parts(scale: Scale, members: Indices, where: str) -> list[_Part]:
    """Of many, the leaders by name and then everyone."""
    order = scale.highest_first
    order = order[np.isin(order, members)]
    every = Lines.of(scale.labels, order, _MOST_LINES)
    whole = _Part(every.title(scale.title + where), scale, every)
    if not every.many:
        return [whole]
    leaders = Lines.of(scale.labels, order[:_LEADERS], _MOST_LINES)
    return [_Part(f"{scale.title}{where}: the first {_LEADERS}", scale, leaders), whole]


def _draw_figures(panel: Axes, scale: Scale, lines: Lines, *, ranked: bool = False) -> None:
    """At the right, as in a forest plot. Equals share a rank."""
    values = -scale.figures[0, lines.order].round(6)
    digits = 2 if np.nanmax(np.abs(scale.figures[0]), initial=0) >= 0.5 else 3
    for k, figures in enumerate(scale.figures[:, lines.order].T):
        if np.isnan(figures[1:]).sum() == 1:  # That end is infinite.
            figures = np.where(np.isnan(figures), [0, -np.inf, np.inf], figures)
        value, low, high = (f"{number:z.{digits}f}".replace("-", "\u2212") for number in figures)
        text = value if not figures[1] < figures[2] else f"{value}  ({low} to {high})"
        rank = f"#{values.searchsorted(values[k]) + 1}".ljust(4, "\u2007") if ranked else ""
        text = rank + text.replace("inf", "∞")
        where = panel.get_yaxis_transform()
        panel.text(1.02, lines.places[k], text, transform=where, va="center", size=8, color="#555")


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
    lines = Lines.of(drawn[0].labels, np.arange(len(drawn[0].labels)), _MOST_LINES)
    size = 5.5 + 2.5 * len(drawn), lines.inches
    panels = paper.panels(size, captions.title(result), caption, 1, len(drawn), sharey=True)
    for panel, scale in zip(panels, drawn, strict=True):
        panel.axvline(0, color=FAINT, linewidth=0.7, zorder=1)
        if relative:
            panel.axvline(1, color=FAINT, linewidth=0.7, linestyle="--", zorder=1)
        draw_dots(panel, scale, lines, colours_of(groups.UNCOLOURED, scale, groups.ROWS))
        panel.set_title(lines.title(scale.title))
        if not lines.many and len(drawn) == 1:
            _draw_figures(panel, scale, lines)
    panels[0].set_ylabel(labels.inline(look.names.layers or ""))
    return panels[0]
