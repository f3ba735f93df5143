"""The families. Each module or folder here that defines a `Family` is one, with no list to keep."""

import importlib
import operator
import pkgutil
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Discriminator, Field, Tag

from egm_core.data.reading.hints import register_hints
from egm_core.families.base import DEFAULT, Family
from egm_core.fitted.translation import Details, Translation
from egm_core.schema.validation import validated

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

_by_name = {kind.model_fields["family"].default: kind for kind in Family.__subclasses__()}
# Sorted, so that the order does not depend on which family imports which.
FAMILIES: dict[str, type[Family]] = dict(sorted(_by_name.items()))


def family_named(name: object) -> type[Family]:
    """For a name that has not been checked. One that is unknown gets `Family` and its defaults."""
    return FAMILIES.get(name, Family) if isinstance(name, str) else Family


for _name in (DEFAULT, *sorted(FAMILIES.keys() - {DEFAULT})):
    register_hints(_name, FAMILIES[_name].hints)


def _tag(model: Any) -> str:
    """Which member of `AnyModel` a request's fields, or a model, belong to."""
    if isinstance(model, dict):
        return f"<{model.get('family', DEFAULT)}>"
    return f"<{getattr(model, 'family', None)}>"


if TYPE_CHECKING:
    AnyModel = Family
    AnyDetails = Details
else:
    AnyModel = Annotated[
        reduce(
            operator.or_, (Annotated[kind, Tag(f"<{name}>")] for name, kind in FAMILIES.items())
        ),
        Discriminator(
            _tag,
            custom_error_type="family",
            custom_error_message=f"Give an object whose family is one of {', '.join(FAMILIES)}",
        ),
    ]
    # By name, so that moving a file does not change the OpenAPI document.
    _details = sorted(Details.__subclasses__(), key=operator.attrgetter("__name__"))
    AnyDetails = Annotated[reduce(operator.or_, _details), Field(discriminator="family")]


def model_from(fields: dict[str, Any]) -> Family:
    """The model of the family that the fields name, or an EgmError that says what is wrong."""
    model: Family = validated(AnyModel, fields)
    return model


__all__ = [
    "FAMILIES",
    "AnyDetails",
    "AnyModel",
    "Details",
    "Family",
    "Translation",
    "family_named",
    "model_from",
]
