"""Wordfish's words: each one's weight against how often it is used."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from egm_core.analysis.restoring import Restored
from egm_core.output import captions, groups, labels, naming, scales
from egm_core.output.drawing import labelling
from egm_core.output.drawing.canvas import FAINT, INK, Paper
from egm_core.output.drawing.lettering import SMALLEST
from egm_core.output.look import Look
from egm_core.output.scene_parts import CROWD, DENSE

_NAMED_PER_INCH = 2.5  # At each end.
_MOST_DOTS = 50_000
_SHORTER_SIDE = 0.8  # Its least reach from 0, over that of the longer.
_MARGIN = 1.15  # The scale goes on so far past the outermost word.
_REACH = 55  # In points. A name further from its word than this would not be traced to it.
_SHAPE = 0.75  # The height, over the width.
_LEAST_INCHES = 4.0  # Of height. Names need it, however narrow the picture.


def draw_words(paper: Paper, fit: Restored, look: Look) -> Axes:
    result = fit.result
    [scale] = scales.of_detail(result, "word_weights")
    naming.check_labels(fit, look.labels)
    totals = naming.column_totals(fit)
    weights = np.where(totals > 0, scale.figures[0], np.nan)
    places = np.column_stack([weights, totals])
    known = np.flatnonzero(~np.isnan(weights))
    width = paper.inches()
    each = len(known) if len(known) <= CROWD else round(_NAMED_PER_INCH * width)
    telling = naming.at_both_ends(naming.telling(weights, totals), each)
    marked = np.intersect1d(naming.asked_for(look.labels, scale.labels)[0], known)
    named = np.append(marked, telling[~np.isin(telling, marked)])

    title = f"Weight and frequency of each {captions.nouns(fit, look.names)[1]}"
    caption = captions.whole(result, _caption(fit, are_all_named=len(named) == len(known)))
    [panel] = paper.panels((width, max(_SHAPE * width, _LEAST_INCHES)), title, caption)
    cloud = places[known[:: 1 + len(known) // _MOST_DOTS]]
    style: dict[str, Any] = {
        "color": groups.QUIET,
        "linewidths": 0,
        "rasterized": len(cloud) > DENSE,
    }
    panel.scatter(cloud[:, 0], cloud[:, 1], s=5, alpha=0.3 if len(cloud) > DENSE else 0.6, **style)
    colours = np.where(weights[named] < 0, groups.ROWS, groups.COLUMNS)
    colours[: len(marked)] = INK
    panel.axvline(0, color=FAINT, linewidth=0.7, zorder=1)
    panel.set(yscale="log", xlabel="Weight", ylabel="Times used")
    panel.yaxis.set_major_formatter("{x:,.10g}")
    if np.ptp(np.log10(totals[known])) > 1:
        panel.yaxis.set_minor_locator(NullLocator())
    else:
        panel.yaxis.set_minor_formatter("{x:,.10g}")
    # Names need room on the shorter side too.
    ends = np.nanmin(weights), np.nanmax(weights)
    least = _SHORTER_SIDE * max(np.abs(ends).max(), 1e-9)
    panel.set_xlim(_MARGIN * min(ends[0], -least), _MARGIN * max(ends[1], least))
    panel.grid(True)
    paper.settle()

    texts = labels.shown([scale.labels[k] for k in named])
    wanted = [
        labelling.Label(text, places[k], colour, bold=k in marked, reach=_REACH)
        for text, k, colour in zip(texts, named, colours, strict=True)
    ]
    placed = labelling.place(panel, wanted, places[named], cloud, SMALLEST)
    x, y = places[named[placed]].T
    panel.scatter(x, y, s=14, c=colours[placed], linewidths=0, zorder=4)
    return panel


def _caption(fit: Restored, *, are_all_named: bool) -> str:
    [documents] = scales.of_detail(fit.result, "positions")
    sentences = ["A word of weight 0 is used alike all along the scale."]
    if len(order := documents.highest_first):
        high, low = (labels.inline(documents.labels[k], 40) for k in order[[0, -1]])
        sentences.append(
            f"Those to the left mark documents such as {low}, and to the right {high}."
        )
    if not are_all_named:
        sentences.append("The named words have the largest weights for their frequency.")
    return " ".join(sentences)
