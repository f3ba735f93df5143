"""The families, and the papers' 24 models with their equivalences."""

from collections import defaultdict
from itertools import product

from egm_core.model import Geometry, Model
from egm_core.result import Report
from egm_core.structure import Structure

_ABBREVIATIONS = {
    Geometry.INNER_PRODUCT: "IP",
    Geometry.SQUARED_DISTANCE: "SD",
    Geometry.DISTANCE: "ND",
}


class Family(Report):
    name: str
    description: str


class NamedModel(Report):
    name: str
    """As in the papers: m, a and b are the main, row and column effects, and 1 is one left out."""
    geometry: Geometry
    main_effect: bool
    row_effects: bool
    column_effects: bool
    equivalent_to: list[str]
    """The others that give the same fitted values, when nothing is tied."""


class Catalogue(Report):
    families: list[Family]
    models: list[NamedModel]


def catalogue() -> Catalogue:
    structures = {}
    classes = defaultdict(list)
    for geometry, effects in product(Geometry, product((True, False), repeat=3)):
        letters = "".join(letter if on else "1" for letter, on in zip("mab", effects, strict=True))
        name = f"EGM-{_ABBREVIATIONS[geometry]}-({letters})"
        structures[name] = Structure(geometry, 1, *effects)
        classes[_essence(structures[name])].append(name)
    return Catalogue(
        families=[Family(name="egm", description=Model.__doc__ or "")],
        models=[
            NamedModel(
                name=name,
                geometry=structure.geometry,
                main_effect=structure.main_effect,
                row_effects=structure.row_effects,
                column_effects=structure.column_effects,
                equivalent_to=[other for other in classes[_essence(structure)] if other != name],
            )
            for name, structure in structures.items()
        ],
    )


def _essence(structure: Structure) -> tuple[Geometry, bool, bool, bool]:
    simplest = structure.simplest()
    return simplest.geometry, simplest.has_level, simplest.row_effects, simplest.column_effects
