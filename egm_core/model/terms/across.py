"""From a geometry to the map that a layered table's model asks for."""

from dataclasses import replace

import numpy as np

from egm_core.model.layers import Strata
from egm_core.model.plan import Plan
from egm_core.model.points import COLUMNS, ROWS
from egm_core.model.restrictions import Restriction
from egm_core.model.terms.layered import Separate, Shared
from egm_core.model.terms.maps import Map
from egm_core.model.terms.scaled import Scaled
from egm_core.schema.specification import LayerAssociation

_KINDS = {"shared": Shared, "scaled": Scaled, "separate": Separate}


def across_layers(association: LayerAssociation, plan: Plan, plain: Map) -> Map:
    """The map with the geometry of `plain`, whose layers are shared, scaled or separate."""
    strata = Strata.of(plan)
    layered = _KINDS[association]
    restrictions = plain.restrictions
    if layered is not Separate:
        restrictions = _one_point_each(strata, ROWS), _one_point_each(strata, COLUMNS)
    effects = replace(plain.effects, layers=strata.layers)
    return layered(
        effects, plain.dimensions, restrictions, plain.tied, kind=type(plain), strata=strata
    )


def _one_point_each(strata: Strata, side: int) -> Restriction:
    """It gives a category the same point in every layer."""
    indicators = strata.categories(side)
    return Restriction(indicators / np.sqrt(indicators.sum(axis=0)))
