"""Pydantic's errors in the words of the table: which field, which labels, and what was there."""

import reprlib
from collections.abc import Container, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from egm_core.schema.errors import InvalidRequestError, Place

_MOST_FAULTS = 20
_ADAPTERS: dict[int, tuple[Any, TypeAdapter[Any]]] = {}  # Not every type can be hashed.
_NUMBER_ERRORS = ("float_type", "finite_number")


def validated(kind: Any, document: Any, prefix: Place = ()) -> Any:
    """`document` as that type, or an InvalidRequestError with every fault's place and cause."""
    try:
        return _adapter(kind).validate_python(document)
    except ValidationError as error:
        faults = [explain(entry, document) for entry in error.errors()[:_MOST_FAULTS]]
        raise InvalidRequestError([((*prefix, *place), text) for place, text in faults]) from None


def _adapter(kind: Any) -> TypeAdapter[Any]:
    if id(kind) not in _ADAPTERS:
        _ADAPTERS[id(kind)] = kind, TypeAdapter(kind)
    return _ADAPTERS[id(kind)][1]


def explain(error: Mapping[str, Any], document: Any) -> tuple[Place, str]:
    """The place in `document` of one entry of a ValidationError, and a sentence about it."""
    kind = error["type"]
    value = error.get("input")
    place, path = _walk(error["loc"], document, kind == "missing")
    if kind == "extra_forbidden":
        return place, f"There is no field {reprlib.repr(place[-1])}. Check its spelling."
    if kind == "missing":
        return place, "It is required."
    if kind in _NUMBER_ERRORS and (cell := _cell_name(place, path)):
        return place, (
            f"Counts must be finite numbers, but {cell} holds {reprlib.repr(value)}. "
            "Use null for a missing cell."
        )
    message = error["msg"].removeprefix("Value error, ")
    given = "" if isinstance(value, dict | list) else f", not {reprlib.repr(value)}"
    return place, f"{message}{given}."


def _walk(location: Sequence[str | int], document: Any, missing: bool) -> tuple[Place, list[Any]]:
    """Follow a location, skipping the names of union members, which Pydantic puts among it."""
    place: list[str | int] = []
    path = [document]
    for k, step in enumerate(location):
        here = path[-1]
        if step in (range(len(here)) if isinstance(here, list) else _keys(here)):
            path.append(here[step])
        elif not (k == len(location) - 1 and (missing or document is None)):
            continue
        place.append(step)
    return tuple(place), path


def _keys(value: Any) -> Container[Any]:
    return value if isinstance(value, dict) else ()


def _cell_name(place: Place, path: list[Any]) -> str | None:
    match place:
        case (*_, "counts", int(i), int(j)):
            table = path[-4]
            return f"row {_label(table, 'rows', i)}, column {_label(table, 'columns', j)}"
        case (*before, "cells", int(), 2) if "offsets" not in before:
            return f"row {reprlib.repr(path[-2][0])}, column {reprlib.repr(path[-2][1])}"
    return None


def _label(table: Mapping[str, Any], side: str, position: int) -> str:
    labels = table.get(side)
    named = isinstance(labels, list) and position < len(labels)
    return repr(str(table[side][position])[:100]) if named else str(position + 1)
