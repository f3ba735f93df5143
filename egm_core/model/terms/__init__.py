"""The terms of the log rate. Each module here is found, with no need to list it."""

import importlib
import pkgutil

from egm_core.model.restrictions import Restriction
from egm_core.model.terms.base import Bend, Bends, Block, Escape, Product, Term
from egm_core.model.terms.by_cell import CellTerm
from egm_core.model.terms.distances import Distance, SquaredDistance
from egm_core.model.terms.effects import Effects, Margin
from egm_core.model.terms.inner_product import InnerProduct
from egm_core.model.terms.maps import Map
from egm_core.model.terms.offsets import LineOffsets

GEOMETRIES = {kind.geometry: kind for kind in (InnerProduct, SquaredDistance, Distance)}

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = [
    "GEOMETRIES",
    "Bend",
    "Bends",
    "Block",
    "CellTerm",
    "Effects",
    "Escape",
    "LineOffsets",
    "Map",
    "Margin",
    "Product",
    "Restriction",
    "Term",
]
