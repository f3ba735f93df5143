"""Pictures of a fit's convergence, penalty and residuals, and of a comparison."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from egm_core.analysis.ranking import Summary
from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.data.checks import Labels, positions
from egm_core.fitted.residuals import cells_of, contributions, residuals
from egm_core.output import captions, digits, labels
from egm_core.output.drawing.canvas import FAINT, Paper
from egm_core.output.groups import COLUMNS, ROWS
from egm_core.output.look import Look
from egm_core.schema.wording import counted

_MOST_LINES = 60
_MOST_SHAPES = 1_000  # More cells are one image within an SVG, which keeps it small.
_CELL_INCHES = 0.14  # The least that a line of a label needs.
_LETTER_INCHES = 0.07
_WIDEST_GRID = 11.0  # In inches, if the page's width is left open.


def draw_trace(paper: Paper, fit: Restored, look: Look) -> Axes:
    """The winning start's deviance as it fell, and where every start ended."""
    result = fit.result
    convergence = fit.result.convergence
    caption = (
        f"The search ended as {convergence.status.replace('_', ' ')}. The deviance can rise while "
        "the penalty that steers a start is still on. Starts that end level found the same optimum."
    )
    grid = (2, 1) if paper.is_narrow else (1, 2)
    size = paper.inches(), 2.8 * grid[0]
    title = "How the search converged"
    winner, starts = paper.panels(size, title, captions.whole(result, caption), *grid)
    trace = np.array([(point.iteration, point.deviance) for point in convergence.trace])
    winner.plot(*trace.T, color=ROWS, marker="o" if len(trace) < 40 else "", markersize=3.5)
    winner.set(title="The winning start", xlabel="Iteration", ylabel="Deviance")
    ends = sorted((start.deviance, start.status == "converged") for start in convergence.starts)
    for converged, name, marker, colour in (
        (True, "converged", "o", ROWS),
        (False, "did not", "x", COLUMNS),
    ):
        if ranked := [
            (k + 1, deviance) for k, (deviance, done) in enumerate(ends) if done == converged
        ]:
            places, deviances = np.transpose(ranked)
            starts.scatter(places, deviances, s=16, marker=marker, color=colour, label=name)
    starts.set(title="Where each start ended", xlabel="Starts, best first")
    starts.legend(loc="upper left", frameon=True, edgecolor=FAINT)
    for panel in (winner, starts):
        panel.xaxis.set_major_locator(
            MaxNLocator(4 if paper.is_narrow else 6, integer=True, min_n_ticks=1)
        )
        panel.grid(True, axis="y")
        low, high = panel.get_ylim()
        panel.set_ylim(low, max(high, low + 1e-3 * abs(low)))
    return winner


def draw_penalty(paper: Paper, fit: Restored, look: Look) -> Axes:
    result = fit.result
    path = fit.result.penalty_path
    assert path
    caption = (
        "A stronger penalty draws the points towards the origin. Of those that predict "
        "held-out data about as well as the best, the one nearest to a light penalty was chosen."
    )
    title = "Held-out deviance at each penalty"
    [panel] = paper.panels((paper.inches(), 3.4), title, captions.whole(result, caption))
    panel.plot(path.penalties, path.held_out_deviances, color=ROWS, marker="o", markersize=4)
    logs = np.log(path.penalties[::-1])
    chosen = result.penalty, np.interp(np.log(result.penalty), logs, path.held_out_deviances[::-1])
    panel.plot(
        *chosen, "*", color=COLUMNS, markersize=13, label=f"chosen: {digits.figure(chosen[0])}"
    )
    panel.set(xscale="log", xlabel="Penalty", ylabel="Held-out deviance")
    marked = path.penalties[:: math.ceil(len(path.penalties) / (1.3 * paper.inches()))]
    panel.set_xticks(marked, [f"{penalty:,.{3 if penalty < 1e3 else 9}g}" for penalty in marked])
    if max(path.held_out_deviances) > 20 * chosen[1] > 0:
        panel.set_yscale("log")
        panel.yaxis.set_major_formatter("{x:,.6g}")
    panel.minorticks_off()
    panel.grid(True)
    panel.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, handlelength=1)
    return panel


def draw_residuals(paper: Paper, fit: Restored, look: Look) -> Axes:
    """A grid of deviance residuals, for the rows and columns that fit worst."""
    shares = contributions(fit)
    places = []
    names: list[list[str]] = []
    rows, columns = (np.arange(len(side.labels)) for side in (shares.rows, shares.columns))
    # Layers go one under another, in the same columns.
    headings, index = fit.translation.view.cell_names(fit.design, rows, columns)["column"]
    # A player who moves has a column for each time. Those are drawn as one.
    headings = _without_times(fit.result, headings)
    distinct = tuple(dict.fromkeys(headings))
    index = positions(headings, distinct)[index]
    headings = distinct
    for side_labels, lines, side, placement in (
        (shares.rows.labels, rows, shares.rows, fit.shown.rows),
        (headings, index, shares.columns, fit.shown.columns),
    ):
        worst = np.argsort(-np.bincount(lines, side.deviance), kind="stable")[:_MOST_LINES]
        if names:  # The columns have what width the rows' names leave.
            texts = labels.shown([side_labels[k] for k in worst], paper.label_letters)
            across = paper.inches(_WIDEST_GRID) - _room_for(names[0]) - _room_for_bar(paper)
            worst = worst[: max(int(across / _least_cell(texts)), 1)]
        chosen = np.sort(worst)
        # Rows in periods have a line for each time, and only the last of those is shown.
        has_points = placement.coordinates.shape[1] and len(placement.labels) == len(side_labels)
        if has_points and not (placement.block_names or fit.result.layers):
            chosen = chosen[np.argsort(placement.coordinates[chosen, 0], kind="stable")]
        numbers = np.full(len(side_labels), -1)
        numbers[chosen] = np.arange(len(chosen))
        places.append(numbers[lines])
        names.append(labels.shown([side_labels[k] for k in chosen], paper.label_letters))
    matrix = np.full((len(names[0]) + 1, len(names[1]) + 1), np.nan)
    for part in cells_of(fit):
        for i, j in [(part.i, part.j), (part.j, part.i)][: 1 + fit.design.task.symmetric]:
            matrix[places[0][i], places[1][j]] = residuals(fit, part, "deviance")
    matrix = matrix[:-1, :-1]
    caption = (
        "Red has more than the model expects, and blue less. A sign marks a residual past 2; "
        "grey was not fitted."
    )
    if matrix.shape != (len(rows), len(headings)):
        shape = f"{counted(matrix.shape[0], 'row')} and {counted(matrix.shape[1], 'column')}"
        caption += f" Only the {shape} that fit worst are shown."
    usual = np.clip(5 / max(matrix.shape), 0.15, 0.5)
    high, wide = (max(usual, _least_cell(texts)) for texts in names)
    room = [_room_for(texts) for texts in names]
    beside = room[0] + _room_for_bar(paper)
    width = paper.inches(max(paper.inches(), wide * matrix.shape[1] + beside))
    is_turned = room[1] - _room_for([""]) > (width - beside) / matrix.shape[1] - 0.05
    height = high * matrix.shape[0] + (room[1] if is_turned else 0.7) + 0.7 * paper.is_narrow
    title = "Where the counts depart from the model"
    [panel] = paper.panels((width, height), title, captions.whole(fit.result, caption))
    panel.set_ylabel(labels.inline(look.names.rows or ""))
    panel.set_xlabel(labels.inline(look.names.columns or ""))
    reach = max(3.0, float(np.nanquantile(np.abs(matrix), 0.99)))
    image = panel.pcolormesh(
        matrix,
        cmap=colormaps["RdBu_r"].with_extremes(bad="#cfcfcf"),
        vmin=-reach,
        vmax=reach,
        edgecolors="white",
        linewidth=0.3,
        rasterized=matrix.size > _MOST_SHAPES,
    )
    for i, j in np.argwhere(np.abs(matrix) > 2):
        colour = "white" if abs(matrix[i, j]) > 0.6 * reach else "black"
        panel.text(
            j + 0.5,
            i + 0.5,
            "+" if matrix[i, j] > 0 else "\u2212",
            ha="center",
            va="center",
            color=colour,
            fontsize=8,
        )
    panel.set_yticks(np.arange(len(names[0])) + 0.5, names[0], fontsize=8)
    panel.set_xticks(np.arange(len(names[1])) + 0.5, names[1], fontsize=8, rotation=90 * is_turned)
    panel.invert_yaxis()
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    where = {"location": "bottom", "pad": 0.01} if paper.is_narrow else {"shrink": 0.7}
    bar = panel.figure.colorbar(image, ax=panel, label="Deviance residual", aspect=25, **where)
    bar.outline.set_visible(False)
    return panel


def _without_times(result: Result, headings: Labels) -> Labels:
    """If they are the history's entries, the player of each."""
    owners = result.history.labels if result.history else []
    are_entries = len(owners) == len(headings) and all(map(str.startswith, headings, owners))
    return tuple(owners) if are_entries else headings


def _room_for(texts: list[str]) -> float:
    """In inches, for labels along one side of a grid, and that side's title."""
    return 0.5 + _LETTER_INCHES * max(map(labels.width, "\n".join(texts).split("\n")))


def _room_for_bar(paper: Paper) -> float:
    """Of the width. On a narrow page the colours' bar is under the grid."""
    return 0.0 if paper.is_narrow else 1.1


def _least_cell(texts: list[str]) -> float:
    return _CELL_INCHES * (1 + max(text.count("\n") for text in texts))


def draw_comparison(paper: Paper, summary: Summary) -> Axes:
    lines = [summary.models[k] for k in summary.ranking[:_MOST_LINES]]
    caption = (
        f"{summary.reason} Further left is better; the scales are linear to 10 and then "
        "logarithmic."
    )
    caption = captions.with_models_named(caption)
    names = [captions.with_models_named(line.name) for line in lines]
    names = labels.shown(names, paper.label_letters)
    line_inches = 0.22 + 0.12 * max((label.count("\n") for label in names), default=0)
    grid = (2, 1) if paper.is_narrow else (1, 2)
    size = paper.inches(), (line_inches * len(lines) + 1.0) * grid[0]
    panels = paper.panels(size, "Models compared", caption, *grid, sharey=True)
    for panel, field, name in zip(
        panels,
        ("criterion" if summary.dispersion else "bic", "held_out_deviance"),
        ("BIC", "Held-out deviance"),
        strict=True,
    ):
        values = np.array([getattr(line, field) for line in lines], dtype=float)
        gaps = values - (np.nanmin(values) if np.isfinite(values).any() else 0)
        panel.scatter(
            gaps[:1],
            range(len(gaps[:1])),
            color=COLUMNS,
            marker="*",
            s=110,
            zorder=3,
            clip_on=False,
        )
        panel.scatter(gaps[1:], range(1, len(gaps)), color=ROWS, s=26, zorder=3, clip_on=False)
        for k in np.flatnonzero(np.isnan(gaps)).tolist():
            panel.text(0.5, k, "penalised", color=FAINT, va="center", fontsize=8)
        panel.set_xscale("symlog", linthresh=10)
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.xaxis.get_major_locator().set_params(numticks=4)  # type: ignore[call-arg]
        panel.set(
            title=name,
            xlabel="Above the lowest",
            xlim=(-0.7, max(10, 1.5 * np.nanmax(gaps, initial=0))),
        )
        panel.grid(True)
        panel.tick_params(axis="y", length=0)
    panels[0].set_yticks(range(len(lines)), names)
    panels[0].set_ylim(max(len(lines), 1) - 0.4, -0.6)
    return panels[0]
