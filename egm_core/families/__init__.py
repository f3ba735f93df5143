"""The families. Each module here that defines a `Family` is one, with no need to list it."""

import importlib
import operator
import pkgutil
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Discriminator, Field, Tag

from egm_core.families.base import DEFAULT, Family
from egm_core.fitted.translation import Details, Translation
from egm_core.schema.validation import validated

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

FAMILIES: dict[str, type[Family]] = {
    kind.model_fields["family"].default: kind for kind in Family.__subclasses__()
}


def _tag(model: Any) -> str:
    name = (
        model.get("family", DEFAULT) if isinstance(model, dict) else getattr(model, "family", None)
    )
    return f"<{name}>"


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
    model: Family = validated(AnyModel, fields)
    return model


__all__ = ["FAMILIES", "AnyDetails", "AnyModel", "Details", "Family", "Translation", "model_from"]
