"""What every declaration of input and of output is built from."""

import ast
import inspect
import sys
from datetime import date
from functools import cache
from importlib.metadata import version
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    StrictFloat,
    StrictInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from egm_core.schema import limits

VERSION = version("egm-service")


class Strict(BaseModel):
    """Input that refuses unknown fields, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **settings: Any) -> None:
        """Pydantic can read the fields' docstrings itself, but that slows every command."""
        super().__pydantic_init_subclass__(**settings)
        for name, text in _docstrings(cls):
            if field := cls.__pydantic_fields__.get(name):
                field.description = field.description or text


def one_message(message: str) -> WrapValidator:
    """Report a union's failure once, rather than once for each of its members."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(message) from None

    return WrapValidator(validate)


def _integer_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Label = Annotated[
    str,
    Field(max_length=limits.MAX_LABEL_LENGTH),
    BeforeValidator(_integer_as_text, json_schema_input_type=str | int),
]


def _date_as_text(value: Any) -> Any:
    """Python's and NumPy's dates become text, and NumPy's numbers Python's."""
    if isinstance(value, date | np.datetime64):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


GivenTime = Annotated[
    StrictInt | StrictFloat | Annotated[str, Field(strict=True, max_length=100)],
    BeforeValidator(_date_as_text),
    one_message("A time is a number, or a date or timestamp as ISO 8601 text"),
]


class Report(BaseModel):
    """Output. A NaN or an infinity in it is a fault, and fails here rather than at a client."""

    model_config = ConfigDict(
        allow_inf_nan=False, json_schema_serialization_defaults_required=True, defer_build=True
    )

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> Any:
        """Its fields' docstrings are wanted only here, and so are not read at import."""
        schema = handler(core)
        fields = handler.resolve_ref_schema(schema).get("properties", {})
        for ancestor in cls.__mro__[: cls.__mro__.index(Report)]:
            for name, text in _docstrings(ancestor) if issubclass(ancestor, Report) else ():
                fields.get(name, {}).setdefault("description", text)
        return schema


def _docstrings(kind: type) -> list[tuple[str, str]]:
    """The name and the docstring of each field that the class itself declares."""
    found = []
    for pair in pairwise(_class_bodies(kind.__module__).get(kind.__name__, ())):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found.append((name, inspect.cleandoc(text)))
    return found


@cache
def _class_bodies(module: str) -> dict[str, list[ast.stmt]]:
    try:
        statements = ast.parse(inspect.getsource(sys.modules[module])).body
    except (OSError, TypeError):  # A notebook's classes have no file.
        return {}
    return {node.name: node.body for node in statements if isinstance(node, ast.ClassDef)}


def absent_from_older(*names: str) -> ConfigDict:
    """For a report whose stored copies may lack these fields, and are served as they are."""

    def relax(schema: dict[str, Any]) -> None:
        schema["required"] = [name for name in schema["required"] if name not in names]

    return ConfigDict(json_schema_extra=relax)


class Note(Report):
    """Something to know before using the result."""

    code: str
    message: str
