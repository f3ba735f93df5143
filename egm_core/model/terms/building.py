"""Which terms a plan has. Each term's own `build` knows whether it is wanted, and what it needs."""

from egm_core.model.cells import Cells
from egm_core.model.plan import Plan
from egm_core.model.terms import GEOMETRIES, CellTerm, Effects, Map, Term
from egm_core.model.terms.across import across
from egm_core.model.terms.pattern import Pattern
from egm_core.model.terms.skew import Skew
from egm_core.model.terms.strengths import Strengths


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
    return across(plain, plan.strata) if plan.strata else plain


def build_further_terms(plan: Plan, cells: Cells, effects: Effects) -> list[Term]:
    """The terms that only some models have, in the order of their slots."""
    builders = [kind.build for kind in CellTerm.__subclasses__()]
    terms = (
        build(plan, cells, effects)
        for build in (*builders, Strengths.build, Pattern.build, Skew.build)
    )
    return [term for term in terms if term is not None]
