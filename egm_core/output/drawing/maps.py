"""The map: a plane for two dimensions or more, and a dot chart for fewer."""

from collections.abc import Iterator

from matplotlib.axes import Axes

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.output import captions, groups, scales, scenes
from egm_core.output.drawing.canvas import Paper
from egm_core.output.drawing.dots import Lines, colours_of, draw_dots, draw_groups
from egm_core.output.drawing.planes import draw_scene
from egm_core.output.listings import is_tied
from egm_core.output.look import Look
from egm_core.output.scales import Scale

_MOST_LINES = 50


def draw_map(paper: Paper, fit: Restored, look: Look) -> Axes:
    if scenes.has_plane(fit.result):
        return draw_scene(paper, scenes.map_scene(fit, look))
    return _dot_chart(paper, fit, look)


def draw_network(paper: Paper, fit: Restored, look: Look) -> Axes:
    return draw_scene(paper, scenes.network_scene(fit, look))


def draw_skew(paper: Paper, fit: Restored, look: Look) -> Axes:
    return draw_scene(paper, scenes.skew_scene(fit, look))


def _dot_chart(paper: Paper, fit: Restored, look: Look) -> Axes:
    """For a fit with no plane: a panel for each of the family's scales, or else the plain ones."""
    result = fit.result
    colouring = groups.colouring(fit, look)
    of_family = list(_family_scales(result)) if not result.rows.weights else []
    drawn = of_family or list(_plain_scales(fit))
    caption = "A higher value is to the right."
    if not of_family and result.dimensions:
        caption = fit.parameters.predictor.map.how_to_read()
    caption += captions.last_times(result) + captions.intervals(result, drawn)
    lines = [Lines.of(scale.labels, scale.highest_first, _MOST_LINES) for scale in drawn]
    heights = [chart.inches for chart in lines]
    shared = bool(result.dimensions) and (not result.details or result.details.one_scale)
    panels = paper.panels(
        (8, sum(heights)),
        captions.title(result),
        caption,
        len(drawn),
        sharex=shared,
        height_ratios=heights,
    )
    names = captions.side_names(fit, look.names)
    for k, (panel, scale) in enumerate(zip(panels, drawn, strict=True)):
        colours = colours_of(colouring, scale, groups.PALETTE[k % 2])
        draw_dots(panel, scale, lines[k], colours, "o^"[k % 2])
        draw_groups(panel, colouring, scale)
        panel.set_title(lines[k].title(scale.title))
        if scale.side is not None and (look.names.rows, look.names.columns)[scale.side]:
            panel.set_ylabel(names[scale.side])
    return panels[0]


def _family_scales(result: Result) -> Iterator[Scale]:
    if not result.details or (
        "dimensions" in type(result.model).model_fields and result.dimensions
    ):
        return
    for source, (field, *_) in result.details.listings.items():
        # Of layers, it is their strengths that a chart can show.
        if field in result.details.estimates and not (result.layers and source == "rows"):
            yield from scales.of_detail(result, field)


def _plain_scales(fit: Restored) -> Iterator[Scale]:
    result = fit.result
    errors = fit.result.standard_errors
    p = fit.result.dimensions
    field = "coordinates" if p else "effects"
    nouns = fit.translation.view.lines(fit.design)
    for k, name in enumerate(["rows"] if p and is_tied(result) else ["rows", "columns"]):
        side = getattr(result, name)
        ends = [getattr(end, name) for end in (errors.lower, errors.upper)] if errors else []
        values = getattr(side, field) or next(iter(side.block_effects.values()))
        values = [value or [None] for value in values] if p else values
        title = f"{nouns[k].noun.capitalize()} {'positions' if p else 'effects'}"
        figures = [values, *(getattr(end, field) for end in ends)]
        yield from scales.by_dimension(title, side.labels, figures, k)
