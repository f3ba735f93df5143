"""The families, and the papers' 24 models with their equivalences."""

from itertools import product
from typing import Any

from egm_core.families import FAMILIES
from egm_core.model.structure import Margin, Structure
from egm_core.schema.base import Report
from egm_core.schema.specification import Geometry, Specification

_EFFECTS = ("main_effect", "row_effects", "column_effects")
_ABBREVIATIONS = {
    Geometry.INNER_PRODUCT: "IP",
    Geometry.SQUARED_DISTANCE: "SD",
    Geometry.DISTANCE: "ND",
}


class FamilyEntry(Report):
    name: str
    description: str
    fields: list[str]
    """What its model takes beside `family`. The OpenAPI document describes each."""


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
    families: list[FamilyEntry]
    models: list[NamedModel]


def papers_settings() -> list[dict[str, Any]]:
    choices = product(Geometry, *[(True, False)] * 3)
    return [dict(zip(("geometry", *_EFFECTS), choice, strict=True)) for choice in choices]


def papers_name(model: Specification) -> str:
    letters = (
        letter if getattr(model, name) else "1"
        for letter, name in zip("mab", _EFFECTS, strict=True)
    )
    return f"EGM-{_ABBREVIATIONS[model.geometry]}-({''.join(letters)})"


def essence(model: Specification) -> tuple[Geometry, bool, bool, bool]:
    """Models that differ only in geometry and effects have the same fit if they share this."""
    margins = Margin(2, model.row_effects), Margin(2, model.column_effects)
    ties = model.tied_coordinates, model.tied_effects
    simplest = Structure(
        model.geometry, int(model.dimensions != 0), model.main_effect, *margins, *ties
    ).simplest()
    return simplest.geometry, simplest.has_level, model.row_effects, model.column_effects


def catalogue() -> Catalogue:
    models = [(settings, Specification(**settings)) for settings in papers_settings()]
    return Catalogue(
        families=[
            FamilyEntry(
                name=name,
                description=kind.__doc__ or "",
                fields=[f for f in kind.model_fields if f != "family"],
            )
            for name, kind in FAMILIES.items()
        ],
        models=[
            NamedModel(
                **settings,
                name=papers_name(model),
                equivalent_to=[
                    papers_name(o) for _, o in models if o != model and essence(o) == essence(model)
                ],
            )
            for settings, model in models
        ],
    )
