"""A start for a map whose parts share nothing: each part's own best.

One search of them all would need every part to fall into its best basin in the same start.
"""

from dataclasses import replace

from egm_core.model.design import Design
from egm_core.model.points import SIDES, Points
from egm_core.model.predictor import Predictor
from egm_core.model.problem import Problem
from egm_core.model.terms import LineOffsets
from egm_core.runtime.monitor import Monitor
from egm_core.schema.progress import Status
from egm_core.solver.estimators import Earlier, estimator_for


def part_by_part(design: Design, problem: Problem, monitor: Monitor) -> list[Earlier]:
    whole = problem.predictor
    if whole.convex or whole.further or not (parts := whole.map.parts()):
        return []
    points = whole.blank()
    for lines, geometry in parts:
        offsets = LineOffsets(Points(*(whole.offsets.known[k][lines[k]] for k in SIDES)))
        cells = problem.cells.take(*lines, monitor.crew)
        predictor = Predictor(geometry.effects, geometry, offsets)
        part = replace(problem, cells=cells, predictor=predictor)
        found = estimator_for(design, part).estimate(part, monitor)
        if found.status is Status.TIME_LIMIT:
            return []
        for side, index, values in zip(points, lines, found.as_start.points, strict=True):
            side[..., index] = values
    return [Earlier(points)]
