"""`egm predict`"""

import warnings
from pathlib import Path
from typing import Any

import click

import egm_core
from egm_core import EgmError, ReadOptions
from egm_core.notebook.results import Predicted
from egm_core.output import pages
from egm_core.output.listings import Listing
from egm_core.output.predictions import columns_as_csv
from egm_service.cli import fields

# The fit settles the first two, and the others are declared below.
_NO_ROLES_HERE = ("family", "by", "neutral", "time")
_RETRIES = 3


@click.command(
    params=[
        click.Argument(["fit"]),
        click.Argument(["file"], type=click.File("rb"), required=False),
        *(
            option
            for option in fields.options_for([ReadOptions], repeated=True)
            if option.name not in _NO_ROLES_HERE
        ),
    ]
)
@click.option("--server", metavar="URL", help="FIT is then an id or @name. EGM_API_KEY is its key.")
@click.option("--cell", type=(str, str), multiple=True, help="Two labels. May be repeated.")
@click.option(
    "--side",
    type=click.Choice(["rows", "columns"]),
    default="rows",
    help="Which of FILE's lines are new.",
)
@click.option("--strict", is_flag=True, help="Refuse an unknown label or an impossible answer.")
@click.option(
    "--neutral",
    type=fields.json_or_word,
    metavar="VALUE",
    help="true or false for all the fixtures, a JSON list, or a column of FILE.",
)
@click.option(
    "--time",
    type=fields.json_or_word,
    metavar="VALUE",
    help="One time for all the fixtures, a JSON list, or a column of FILE.",
)
@click.option(
    "--cell-covariates",
    type=fields.json_or_word,
    metavar="JSON",
    help="The fixtures' covariates: names, and a line of values for each.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the whole answer as JSON.")
@click.option("--csv", "as_csv", is_flag=True, help="Print it as CSV.")
def predict(fit: str, server: str | None, as_json: bool, as_csv: bool, **values: Any) -> None:
    """Score the new rows or the fixtures in FILE, or give any --cell.

    FIT is what `egm fit --save` wrote. FILE is read with the fit's own roles, unless options give
    others.
    """
    file = values.pop("file")
    cells = values.pop("cell")
    side = values.pop("side")
    if bool(file) == bool(cells) or (as_json and as_csv):
        raise click.UsageError("Give either FILE or --cell, and not both --json and --csv.")
    given = {name: value for name, value in values.items() if value not in (None, ())}
    given |= {side: file.read()} if file else {"cells": cells}
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # The notes say it.
            prediction = _predicted(fit, server, given)
    except (EgmError, OSError) as error:
        raise click.ClickException(str(error)) from None
    for note in prediction.notes:
        click.echo(note.message, err=True)
    if as_json:
        click.echo(prediction.model_dump_json().encode())
    elif as_csv:
        click.echo(columns_as_csv(prediction.to_columns()), nl=False)
    else:
        pages.listing_page(_listing(prediction)).print()


def _predicted(fit: str, server: str | None, given: dict[str, Any]) -> Predicted:
    if server:
        from egm_service.client import Client  # It is slow to import.

        with Client(server, retries=_RETRIES) as client:
            return client.predict(fit, **given)
    if not Path(fit).is_file():
        raise click.BadParameter(
            f"There is no file {fit!r}. For a fit on a service, give --server.", param_hint="FIT"
        )
    return egm_core.load(fit).predict(**given)


def _listing(prediction: Predicted) -> Listing:
    columns = prediction.to_columns()
    columns.pop("side", None)  # A file has only one.
    (heading, labels), *others = columns.items()
    return Listing(heading, labels, dict(others))
