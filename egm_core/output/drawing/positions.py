"""Fits with no plane, as ranked charts: of one side, or of a whole map in one dimension."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.output import captions, covariates, groups, labels, naming, scales, surveys
from egm_core.output.drawing import ranked
from egm_core.output.drawing.canvas import FAINT, Paper
from egm_core.output.drawing.dots import Lines, colours_of, draw_dots, draw_groups
from egm_core.output.drawing.ranked import Block
from egm_core.output.groups import Colouring
from egm_core.output.listings import is_tied
from egm_core.output.look import Look
from egm_core.output.scales import Scale

_MOST_BESIDE = 40  # A second side with more than this is a histogram, under the leading one.


def draw_positions(paper: Paper, fit: Restored, look: Look) -> Axes:
    return _draw_side(paper, fit, look, 0)


def draw_column_positions(paper: Paper, fit: Restored, look: Look) -> Axes:
    return _draw_side(paper, fit, look, 1)


def _draw_side(paper: Paper, fit: Restored, look: Look, side: int) -> Axes:
    result = fit.result
    colouring = groups.colouring(fit, look)
    scale = next(each for each in _scales(fit, look) if each.side == side)
    noun = captions.nouns(fit, look.names)[side]
    what = "Weight" if side and not _have_one_scale(result) else "Position"
    caption = "They are in order, with the highest first."
    caption += captions.last_times(result) + captions.intervals(result, [scale])
    is_whole = len(scale.highest_first) <= surveys.MOST_RANKED
    scale = scale._replace(title="" if is_whole else scale.title)
    blocks = _in_full(paper, fit, look, scale, colouring)
    title = f"{what} of each {'point' if is_tied(result) else noun}"
    first = ranked.stack(paper, title, captions.whole(result, caption), blocks)
    draw_groups(paper, first, colouring, [scale])
    return first


def draw_flat_map(paper: Paper, fit: Restored, look: Look) -> Axes:
    """A chart for each of the family's scales, or else for the rows and for the columns."""
    result = fit.result
    colouring = groups.colouring(fit, look)
    drawn = _scales(fit, look)
    if scales.has_positions(result) and surveys.columns_lead(result):
        drawn.reverse()
    blocks = _in_full(paper, fit, look, drawn[0], colouring)
    for scale in drawn[1:]:
        is_minor = scale.side not in (None, drawn[0].side) and len(scale.labels) > _MOST_BESIDE
        in_brief = [ranked.spread(paper, scale, colouring)]
        blocks += in_brief if is_minor else _in_full(paper, fit, look, scale, colouring)
    if not _have_one_scale(result):
        blocks = [block._replace(shares_scale=False) for block in blocks]
    title = "The estimates in order"
    caption = "A higher value is to the right."
    if scales.has_positions(result):
        title = captions.map_title(fit, look.names)
        if _have_one_scale(result):
            caption = captions.how_to_read(fit, look.names)
            blocks += _of_covariates(paper, covariates.overlay(fit, [0], colouring))
    caption += captions.last_times(result) + captions.intervals(result, drawn)
    first = ranked.stack(paper, title, captions.whole(result, caption), blocks)
    draw_groups(paper, first, colouring, drawn)
    return first


def _have_one_scale(result: Result) -> bool:
    return bool(result.dimensions) and (not result.details or result.details.one_scale)


def _in_full(
    paper: Paper, fit: Restored, look: Look, scale: Scale, colouring: Colouring
) -> list[Block]:
    naming.check_labels(fit, look.labels)
    [marked] = naming.asked_for(look.labels, scale.labels)
    merits = None
    if scale.side == 1 and fit.result.dimensions:
        merits = naming.telling(scale.figures[0], naming.column_totals(fit))
    return ranked.ranked(paper, scale, colouring, marked, merits)


def _of_covariates(paper: Paper, found: covariates.Overlay) -> Iterator[Block]:
    if found.centroids:
        yield _centroids(paper, found.centroids)
    if found.correlations:
        yield _arrows(paper, found.correlations)


def _centroids(paper: Paper, found: list[covariates.Centroid]) -> Block:
    names = [centroid.name for centroid in found]
    [scale] = scales.by_dimension("Groups' mean positions", names, [[each.place for each in found]])
    lines = Lines.of(names, scale.highest_first, len(names), paper.label_letters)
    coloured = [groups.Group(name=each.name, colour=each.colour) for each in found]
    colouring = Colouring(None, coloured, [np.arange(len(found)), None])

    def draw(panel: Axes) -> Axes:
        draw_dots(panel, scale, lines, colours_of(colouring, scale._replace(side=0), ""), "D")
        panel.set_title(scale.title)
        return panel

    return Block(lines.inches, draw)


def _arrows(paper: Paper, found: list[covariates.Correlation]) -> Block:
    names = [correlation.name for correlation in found]
    [scale] = scales.by_dimension("", names, [[each.values for each in found]])
    lines = Lines.of(names, scale.highest_first, len(names), paper.label_letters)

    def draw(panel: Axes) -> Axes:
        arrow = {"arrowstyle": "-|>", "color": groups.OVERLAY, "shrinkA": 0, "shrinkB": 0}
        for value, place in zip(scale.figures[0, lines.order], lines.places, strict=True):
            panel.annotate("", (value, place), (0, place), arrowprops=arrow)
        lines.mark(panel)
        panel.axvline(0, color=FAINT, linewidth=0.7, zorder=1)
        panel.set_xlim(-1.05, 1.05)
        panel.set_title(paper.heading("Covariates' correlations with the positions"))
        return panel

    return Block(lines.inches, draw, shares_scale=False)


def _scales(fit: Restored, look: Look) -> list[Scale]:
    result = fit.result
    of_family = list(_family_scales(result)) if not result.rows.weights else []
    return of_family or list(_plain_scales(fit, look))


def _family_scales(result: Result) -> Iterator[Scale]:
    if not result.details or (result.model.takes_dimensions and result.dimensions):
        return
    for source, (field, *_) in result.details.listings.items():
        # Of layers, it is their strengths that a chart can show.
        if field in result.details.estimates and not (result.layers and source == "rows"):
            yield from scales.of_detail(result, field)


def _plain_scales(fit: Restored, look: Look) -> Iterator[Scale]:
    result = fit.result
    errors = fit.result.standard_errors
    p = fit.result.dimensions
    field = "coordinates" if p else "effects"
    nouns = captions.nouns(fit, look.names)
    for k, name in enumerate(["rows"] if p and is_tied(result) else ["rows", "columns"]):
        side = getattr(result, name)
        ends = [getattr(end, name) for end in (errors.lower, errors.upper)] if errors else []
        values = getattr(side, field) or next(iter(side.block_effects.values()))
        values = [value or [None] for value in values] if p else values
        title = f"{labels.capital(nouns[k])} {'positions' if p else 'effects'}"
        figures = [values, *(getattr(end, field) for end in ends)]
        yield from scales.by_dimension(title, side.labels, figures, k)
