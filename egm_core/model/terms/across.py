"""From a geometry to the map that a layered table's model asks for."""

from dataclasses import replace

import numpy as np

from egm_core.model.layers import Strata
from egm_core.model.points import SIDES
from egm_core.model.terms.layered import Separate, Shared
from egm_core.model.terms.maps import Map, Restriction
from egm_core.model.terms.scaled import Scaled

_KINDS = {"shared": Shared, "scaled": Scaled, "separate": Separate}


def across(plain: Map, strata: Strata) -> Map:
    kind, held = _KINDS[strata.layering.association], plain.restrictions
    if kind is not Separate:
        indicators = (strata.categories(side) for side in SIDES)
        rows, columns = (Restriction(own / np.sqrt(own.sum(axis=0))) for own in indicators)
        held = rows, columns
    effects = replace(plain.effects, layers=strata.layers)
    return kind(effects, plain.dimensions, held, plain.tied, kind=type(plain), strata=strata)
