"""A plan's terms: the effects and the map, those given by cell, and those that its task names."""

from egm_core.model.cells import Cells
from egm_core.model.plan import Plan
from egm_core.model.terms import GEOMETRIES, CellTerm, Effects, Map, Term


def build_map(plan: Plan, dimensions: int) -> Map:
    """The map in the model's geometry. It holds the effects too."""
    model = plan.task.model
    rows, columns = plan.sides
    plain = GEOMETRIES[model.geometry](
        effects=Effects.build(plan),
        dimensions=dimensions,
        restrictions=(rows.restriction, columns.restriction),
        tied=model.tied_coordinates,
    )
    adapt = plan.task.adapt_map
    return adapt(plan, plain) if adapt else plain


def build_further_terms(plan: Plan, cells: Cells, effects: Effects) -> list[Term]:
    """The terms that only some models have, in the order of their slots."""
    by_cell = (kind.build(plan, cells, effects) for kind in CellTerm.__subclasses__())
    named = (build(plan, cells, effects) for build in plan.task.terms)
    return [*filter(None, by_cell), *named]
