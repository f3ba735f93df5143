"""From a fit to its result's `scoring`: all that a prediction will need to know of the table."""

from typing import Any

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, listed, ratio, sums
from egm_core.data import Covariates
from egm_core.fitted.estimates import Placement
from egm_core.fitted.fit import Fit
from egm_core.model.pairs import Listed
from egm_core.model.points import COLUMNS, ROWS, SIDES
from egm_core.model.terms import CellTerm
from egm_core.model.terms.covariates import CellCovariates
from egm_core.model.terms.offsets import CellOffsets
from egm_core.model.terms.scaled import Scaled
from egm_core.schema import limits
from egm_core.schema.scoring import (
    ByCell,
    CellScoring,
    Coding,
    MapScoring,
    PenaltyFrame,
    Scoring,
    SideScoring,
)

_BY_CELL: dict[type, str] = {CellOffsets: "offsets", CellCovariates: "covariates"}  # Their fields.


def scoring_of(fit: Fit, most_cells: float = limits.MAX_SCORED_CELLS) -> Scoring:
    """What belongs to single cells is left out if it has more than `most_cells` numbers."""
    translation = fit.translation
    with np.errstate(all="ignore"):
        of_map = None if translation.backtester else _map_scoring(fit, most_cells)
        return Scoring(map=of_map, family=translation.for_scoring(fit))


def coding_of(covariates: Covariates | None) -> Coding | None:
    if not (covariates and covariates.names):
        return None
    return Coding(
        names=list(covariates.names),
        variables=list(covariates.variables),
        baselines=dict(covariates.baselines),
    )


def _map_scoring(fit: Fit, most_cells: float) -> MapScoring:
    design = fit.design
    task = design.task
    view = fit.translation.view
    predictor = fit.parameters.predictor
    fields = design.rows.fields
    solved = _as_solved(fit)
    rows, columns = (_side_scoring(fit, solved, side) for side in SIDES)
    association = "shared" if fields.shares_points else "separate"
    if isinstance(predictor.map, Scaled):
        association = "scaled"
    background = task.background
    further = [seat.term for seat in predictor.further]
    return MapScoring(
        geometry=task.model.geometry if view.has_map else None,
        tied_coordinates=predictor.map.tied,
        tied_effects=predictor.effects.tied,
        has_diagonal=task.model.diagonal == "include",
        is_symmetric=task.symmetric,
        is_binary=task.likelihood.ceiling == 1,
        unlisted=view.unlisted_value,
        layers=list(fields.layers),
        layer_association=association if fields.layers else None,
        covariate_means=listed(background.centre) if background else None,
        rows=rows,
        columns=columns,
        further_terms=[
            type(term).__name__.lower() for term in further if type(term) not in _BY_CELL
        ],
        has_cell_offsets=any(isinstance(term, CellOffsets) for term in predictor.terms),
        cells=_cell_scoring(fit, most_cells),
    )


def _side_scoring(fit: Fit, solved: Fit | None, side: int) -> SideScoring:
    design = fit.design
    view = fit.translation.view
    if not view.has_map:
        return SideScoring(has_effects=False, set_aside=_not_fitted(design.columns.positions))
    predictor = fit.parameters.predictor
    own = design.order[side]
    axis = design.axes[own]
    offsets = predictor.offsets.known[own]
    background = design.task.background
    covariates = background.named if background and side == ROWS else axis.covariates
    is_in_parts = design.problem.parts[ROWS].max() >= axis.fields.n_layers
    is_history = design.problem.walk and side == ROWS  # It has only the lines that were fitted.
    return SideScoring(
        has_effects=predictor.effects.margins[own].on,
        set_aside=[] if is_history else _not_fitted(axis.positions),
        parts=fit.parts[side].tolist() if is_in_parts else None,
        offsets=listed(np.append(offsets, 0)[axis.positions]) if offsets.any() else None,
        coding=coding_of(covariates),
        frames=_frames(fit, solved, side) if solved else None,
    )


def _not_fitted(positions: Indices) -> list[int]:
    lines: list[int] = np.flatnonzero(positions < 0).tolist()
    return lines


def _as_solved(fit: Fit) -> Fit | None:
    """The fit in the frame in which its penalty pulled, if normalising has moved it from there."""
    map_term = fit.parameters.predictor.map
    is_unmoved = fit.law or fit.design.problem.walk or map_term.fixes_points
    if is_unmoved or not (fit.penalty and fit.dimensions):
        return None
    return fit.at(fit.theta, shortest=True)


def _frames(fit: Fit, solved: Fit, side: int) -> list[PenaltyFrame]:
    """The two fits differ by a linear map and a shift, in each layer that has a map of its own."""
    fields = (fit.design.rows.fields, fit.design.columns.fields)
    is_apart = solved.kernel.predictor.map.shifts_apart
    frames = []
    for layer in range(1 if fields[side].shares_points else fields[side].n_layers):
        sides = [
            (
                fit.estimates.sides[k],
                solved.estimates.sides[k],
                (fields[k].layer == layer) | fields[k].shares_points,
            )
            for k in ([side] if is_apart else SIDES)
        ]
        n_blocks = int(fit.estimates.sides[side].blocks.max()) + 1
        frames.append(_frame(sides, n_blocks, is_apart=is_apart))
    return frames


def _frame(
    sides: list[tuple[Placement, Placement, Mask]], n_blocks: int, *, is_apart: bool
) -> PenaltyFrame:
    """From lines as reported and as solved. If `is_apart`, each block has its own origin."""
    by_side = []
    for reported, solved, among in sides:
        placed = among & ~np.isnan(reported.coordinates).any(axis=1)
        blocks = reported.blocks[placed] * is_apart
        by_side.append((blocks, reported.coordinates[placed], solved.coordinates[placed]))
    blocks, points, goals = map(np.concatenate, zip(*by_side, strict=True))

    def centres(lines: Floats) -> Floats:
        """(blocks, dimensions)"""
        totals = np.column_stack([sums(blocks, axis, n_blocks) for axis in lines.T])
        return ratio(totals, sums(blocks, None, n_blocks)[:, None])

    of_points = centres(points)
    of_goals = centres(goals)
    matrix = np.linalg.lstsq(points - of_points[blocks], goals - of_goals[blocks])[0]
    shifts = of_goals - of_points @ matrix
    origins = -shifts[np.arange(n_blocks) * is_apart] @ np.linalg.pinv(matrix)
    return PenaltyFrame(origins=listed(origins), matrix=listed(matrix))


def _cell_scoring(fit: Fit, most_cells: float) -> CellScoring | None:
    view = fit.translation.view
    terms: list[Any] = [term for term in fit.parameters.predictor.terms if type(term) in _BY_CELL]
    effects = _history_effects(fit)
    exact = view.exact_cells(fit)
    n_numbers = sum(np.count_nonzero(term.data.given) for term in terms) + len(exact.i)
    if n_numbers + effects.size > most_cells:
        return None
    by_cell: dict[str, Any] = {_BY_CELL[type(term)]: _shares(fit, term) for term in terms}
    return CellScoring(
        exact=_by_cell(*exact) if len(exact.i) else None,
        history_effects=listed(effects) if effects.size else None,
        **by_cell,
    )


def _history_effects(fit: Fit) -> Floats:
    """(entries, blocks) if the history cannot hold them, and otherwise empty."""
    walk = fit.design.problem.walk
    if not (walk and fit.parameters.predictor.effects.profiled):
        return np.zeros((0, 0))
    return fit.rows.effects[walk.entries]


def _shares(fit: Fit, term: CellTerm) -> ByCell:
    """What the term adds to the log rate of each cell for which it has data."""
    design = fit.design
    data = term.data
    keys = np.flatnonzero(data.given) if data.keys is None else data.keys[data.given]
    places = np.divmod(keys, data.shape[COLUMNS])
    pairs = Listed(*places)
    (seat,) = (seat for seat in fit.parameters.predictor.further if seat.term is term)
    shares = term.values(*pairs.spread(seat.of(fit.parameters.slots)), pairs, 0.0)
    i, j = (design.axes[k].kept[places[k]] for k in design.order)
    return _by_cell(i, j, np.broadcast_to(shares, pairs.shape)[0])


def _by_cell(i: Indices, j: Indices, values: Floats) -> ByCell:
    """Row by row, however the table was given."""
    order = np.lexsort((j, i))
    return ByCell(rows=i[order].tolist(), columns=j[order].tolist(), values=listed(values[order]))
