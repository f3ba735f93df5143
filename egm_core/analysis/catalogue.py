"""The families, and the papers' 24 models with their equivalences."""

from itertools import product
from typing import Any

from egm_core.families import FAMILIES
from egm_core.families.base import EFFECTS
from egm_core.families.egm import Model
from egm_core.schema.base import Report
from egm_core.schema.specification import Geometry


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
    return [dict(zip(("geometry", *EFFECTS), choice, strict=True)) for choice in choices]


def catalogue() -> Catalogue:
    models = [(settings, Model(**settings)) for settings in papers_settings()]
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
                name=model.name,
                equivalent_to=[
                    o.name for _, o in models if o != model and o.essence == model.essence
                ],
            )
            for settings, model in models
        ],
    )
