"""Charts with a line for each item or question: its bias between groups, and its loadings."""

import math
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import Floats, Indices, ratio
from egm_core.output import bias, captions, groups, labels, scales
from egm_core.output.drawing.canvas import FAINT, INK, Paper, key
from egm_core.output.drawing.dots import Lines, draw_dots, embolden
from egm_core.output.look import Look
from egm_core.output.scales import Scale

_MOST_LINES = 120  # Of more items, those with the largest figures are shown.
_MOST_WITH_INTERVALS = 4  # Groups. More would not fit on an item's line.
_MARKERS = "os^Dv"  # They tell the groups apart without colour.
_DODGE = 0.5  # The share of a line over which its groups are spread.
_FACTOR_INCHES = 0.8  # The least width of a factor's panel.
_LETTER_INCHES = 0.075
_MOST_FACTORS = 12
_MOST_CORRELATED = 4  # The correlations of so many factors fit in a caption.
_MINOR = "#c4c4c4"  # A loading that is not its question's largest.


def draw_bias(paper: Paper, fit: Restored, look: Look) -> Axes:
    """Each group's difficulties beside their differences, or above those if the page is narrow."""
    found = bias.bias_in(fit.result)
    coloured = bias.colouring(fit, look).groups
    difference = found.difference
    order = _largest(difference.highest_first, difference.figures[0])
    lines = Lines.of(difference.labels, order, len(order), paper.label_letters)
    height = 1.2 * lines.inches
    caption = captions.whole(fit.result, _on_bias(fit.result, found, len(order)))
    title = "Item bias between the groups"
    if paper.is_narrow:
        apart, gaps = paper.panels((paper.inches(), 2 * height), title, caption, 2)
    else:
        size = paper.inches(), height
        apart, gaps = paper.panels(size, title, caption, 1, 2, sharey=True, width_ratios=(3, 2))

    keys = []
    n_groups = len(coloured)
    shifts = np.linspace(-_DODGE / 2, _DODGE / 2, n_groups) * (n_groups <= _MOST_WITH_INTERVALS)
    for k, (scale, group) in enumerate(zip(found.by_group, coloured, strict=True)):
        marker = _MARKERS[k % len(_MARKERS)]
        values, lower, upper = scale.figures[:, order]
        places = lines.places + shifts[k]
        apart.scatter(values, places, 16, group.colour, marker=marker, linewidths=0, zorder=3)
        if shifts.any():
            apart.hlines(places, lower, upper, group.colour, alpha=0.6, linewidth=1)
        keys.append(key(group.name, group.colour, marker))
    lines.mark(apart)
    apart.set(title="Difficulty", xlabel="Logits")
    paper.legend(apart, keys)

    draw_dots(gaps, difference, lines, to_rgba_array(np.where(found.is_biased, INK, _MINOR)))
    gaps.axvline(0, color=FAINT, linewidth=0.7, zorder=1)
    gaps.set(title="Difference" if n_groups == 2 else "Widest difference", xlabel="Logits")
    for panel in (apart, gaps):
        embolden(panel, lines, np.flatnonzero(found.is_biased))
    return apart


def _on_bias(result: Result, found: bias.Bias, shown: int) -> str:
    names = [f"\u2018{labels.inline(scale.title, 30)}\u2019" for scale in found.by_group]
    caption = "Persons of equal ability are compared."
    if len(names) == 2:
        caption += f" A positive difference is an item harder for {names[1]} than for {names[0]}."
    which = "Items in bold differ" if found.is_biased.any() else "No item differs"
    caption += f" {which} at the 5% level, after Holm's correction."
    if shown < len(found.difference.highest_first):
        caption += f" These are the {shown} of {len(found.is_biased):,} items that differ most."
    with_lines = found.by_group * (len(names) <= _MOST_WITH_INTERVALS)
    return caption + captions.intervals(result, [*with_lines, found.difference])


def _largest(order: Indices, sizes: Floats) -> Indices:
    """Those of `order` that there is room for."""
    kept = np.argsort(-np.abs(sizes[order]), kind="stable")[:_MOST_LINES]
    return order[np.sort(kept)]


def draw_loadings(paper: Paper, fit: Restored, look: Look) -> Axes:
    """A panel of bars for each factor. Questions are gathered under the one that they load most."""
    result = fit.result
    factors = scales.of_loadings(result, _MOST_FACTORS)
    sizes = np.abs(np.nan_to_num([factor.figures[0] for factor in factors]))
    main = sizes.argmax(axis=0)
    largest = sizes.max(axis=0)
    order = np.lexsort((-largest, main))
    order = _largest(order[largest[order] > 0], largest)
    lines = Lines.of(factors[0].labels, order, len(order), paper.label_letters)
    room = paper.inches() - _LETTER_INCHES * lines.letters - 0.4
    down = math.ceil(len(factors) / max(room // _FACTOR_INCHES, 1))
    across = math.ceil(len(factors) / down)

    caption = _on_loadings(result, factors)
    if len(order) < np.count_nonzero(largest):
        caption += f" These are the {len(order)} of {len(largest):,} that load most."
    title = "Loadings on the factors" if len(factors) > 1 else "Loading of each item"
    size = paper.inches(), down * (lines.inches + 0.2)
    caption = captions.whole(result, caption)
    panels = paper.panels(size, title, caption, down, across, sharex=True, sharey=True)
    for panel in panels[len(factors) :]:
        panel.set_axis_off()
    for k, (panel, factor) in enumerate(zip(panels, factors, strict=False)):
        values, lower, upper = factor.figures[:, order]
        colours = np.where(main[order] == k, groups.PALETTE[k], _MINOR).tolist()
        panel.barh(lines.places, np.nan_to_num(values), 0.7, color=colours, linewidth=0)
        panel.hlines(lines.places, lower, upper, INK, linewidth=0.8)
        panel.axvline(0, color=FAINT, linewidth=0.7)
        panel.use_sticky_edges = False
        lines.mark(panel)
        panel.grid(False, axis="y")
        panel.set_xlabel("Loading")
        panel.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        panel.set_title(labels.wrapped(factor.title, int(11 * room / across)) * (len(factors) > 1))
    return panels[0]


def _on_loadings(result: Result, factors: list[Scale]) -> str:
    caption = "A loading is the slope of a step up in the answer, in logits."
    caption += " Each one's largest is in colour." * (len(factors) > 1)
    caption += captions.intervals(result, factors)
    if result.dimensions > len(factors):
        caption += f" The first {len(factors)} of {result.dimensions} factors are shown."
    if result.law and 1 < len(factors) <= _MOST_CORRELATED:
        covariance = np.array(result.law.covariance)
        spreads = np.sqrt(covariance.diagonal())
        correlations = ratio(covariance, np.outer(spreads, spreads))
        pairs = [
            f"{factors[i].title} with {factors[j].title}, {_signed(correlations[i, j])}"
            for i, j in combinations(range(len(factors)), 2)
        ]
        caption += f" Correlations: {'; '.join(pairs)}."
    return caption


def _signed(value: float) -> str:
    return f"{value:z.2f}".replace("-", "\u2212")
