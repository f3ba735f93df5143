"""Command-line options made from Pydantic fields, so that each is declared once."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import click
from pydantic import BaseModel, ValidationError

from egm_core import Result
from egm_core.schema.errors import InvalidRequestError
from egm_core.schema.validation import validated


def options_for(
    models: Iterable[type[BaseModel]], *, repeated: bool = False
) -> Iterator[click.Option]:
    """An option that is left out is None, and so gets the field's own default.

    With `repeated`, a list is given by repeating its option, and not as JSON.
    """
    declared: dict[str, list[tuple[dict[str, Any], dict[str, Any]]]] = {}
    for schema in sorted(
        (model.model_json_schema() for model in models), key=lambda s: s["title"] != "Model"
    ):
        for name, field in schema["properties"].items():
            declared.setdefault(name, []).append((field, schema))
    for name, ((field, schema), *others) in declared.items():
        flag = name.replace("_", "-")
        forms = [_resolved(form, schema) for form in field.get("anyOf", [field])]
        forms = [form for form in forms if form.get("type") != "null"]
        text = field.get("description", "").partition("\n\n")[0]
        if (
            not others
            and (family := schema["properties"].get("family", {}).get("const", "egm")) != "egm"
        ):
            text = f"For {family}. {text}"
        if field.get("default") not in (None, [], {}, [{}]):
            text += f"  [default: {str(field['default']).lower()}]"
        if "const" in field:
            choices = [variant["const"] for variant in (field, *(other for other, _ in others))]
            yield click.Option(
                [f"--{flag}"], type=click.Choice(choices), help=f"The family of models.{text}"
            )
        elif [form.get("type") for form in forms if form.get("const") != "auto"] == ["boolean"]:
            yield click.Option([f"--{flag}/--no-{flag}"], default=None, help=text)
        elif len(forms) == 1 and "enum" in forms[0]:
            yield click.Option([f"--{flag}"], type=click.Choice(forms[0]["enum"]), help=text)
        elif {form.get("type") for form in forms} == {"string"} or name == "target":
            yield click.Option([f"--{flag}"], help=text)
        elif repeated:
            yield click.Option([f"--{flag}"], multiple=True, help=text)
        else:
            nested = any(form.get("type") in ("array", "object") for form in forms)
            yield click.Option(
                [f"--{flag}"], type=json_or_word, metavar="JSON" if nested else "VALUE", help=text
            )


def given(models: Iterable[type[BaseModel]], values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: values[name]
        for model in models
        for name in model.model_fields
        if values.get(name) not in (None, ())
    }


def validated_from(kind: Any, document: dict[str, Any]) -> Any:
    try:
        return validated(kind, document)
    except InvalidRequestError as error:
        place, message = error.faults[0]
        if len(place) == 1 and message.startswith("There is no field"):
            message = f"The {document.get('family', 'egm')} family does not take it."
        hint = f"--{place[0]}".replace("_", "-") if place else None
        raise click.BadParameter(message, param_hint=hint) from None


def result_in(path: str) -> Result:
    try:
        with click.open_file(path, "rb") as file:
            return Result.model_validate_json(file.read())
    except OSError as error:
        raise click.BadParameter(f"{path!r}: {error.strerror}", param_hint="--start-from") from None
    except ValidationError:
        raise click.BadParameter(
            "It is not what 'egm fit --json' prints.", param_hint="--start-from"
        ) from None


def _resolved(form: dict[str, Any], schema: dict[str, Any]) -> Any:
    return schema["$defs"][form["$ref"].rpartition("/")[2]] if "$ref" in form else form


def json_or_word(text: str) -> Any:
    """JSON, or else a bare word such as auto. Pydantic judges it."""
    try:
        return json.loads(text)
    except ValueError:
        return text
