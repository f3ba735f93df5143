"""Command-line options made from Pydantic fields, so that each is declared once."""

import json
from collections.abc import Iterator
from typing import Any

import click
from pydantic import BaseModel


def options_for(model: type[BaseModel]) -> Iterator[click.Option]:
    """An option that is left out is None, and so gets the field's own default."""
    schema = model.model_json_schema()
    for name, field in schema["properties"].items():
        flag = name.replace("_", "-")
        forms = [_resolved(form, schema) for form in field.get("anyOf", [field])]
        forms = [form for form in forms if form.get("type") != "null"]
        text = field.get("description", "")
        if field.get("default") not in (None, []):
            text += f"  [default: {str(field['default']).lower()}]"
        if [form.get("type") for form in forms] == ["boolean"]:
            yield click.Option([f"--{flag}/--no-{flag}"], default=None, help=text)
        elif len(forms) == 1 and "enum" in forms[0]:
            yield click.Option([f"--{flag}"], type=click.Choice(forms[0]["enum"]), help=text)
        else:
            nested = any(form.get("type") in ("array", "object") for form in forms)
            metavar = "JSON" if nested else "VALUE"
            yield click.Option([f"--{flag}"], type=_value, metavar=metavar, help=text)


def given(model: type[BaseModel], values: dict[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in model.model_fields if values.get(name) is not None}


def _resolved(form: dict[str, Any], schema: dict[str, Any]) -> Any:
    return schema["$defs"][form["$ref"].rpartition("/")[2]] if "$ref" in form else form


def _value(text: str) -> Any:
    """JSON, or else a bare word such as auto. Pydantic judges it."""
    try:
        return json.loads(text)
    except ValueError:
        return text
