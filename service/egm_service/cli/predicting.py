"""`egm predict`"""

import warnings
from pathlib import Path
from typing import Any

import click

import egm_core
from egm_core import EgmError, ReadOptions
from egm_core.output import exports, pages
from egm_core.output.listings import Listing
from egm_service.cli import fields

# The options that say how a file of fixtures is read, where it differs from the fitted file.
_OF_A_FILE = (
    *("first", "second", "where", "date_format"),
    *("header", "delimiter", "encoding", "decimal", "sheet"),
)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(
    params=[
        click.Argument(["saved"], type=_FILE),
        click.Argument(["fixtures"], type=click.File("rb"), required=False),
        *(o for o in fields.options_for([ReadOptions], repeated=True) if o.name in _OF_A_FILE),
    ]
)
@click.option("--cell", type=(str, str), multiple=True, help="Two labels. May be repeated.")
@click.option(
    "--neutral",
    type=fields.json_or_word,
    metavar="VALUE",
    help="true or false for all the fixtures, a JSON list, or a column of FIXTURES.",
)
@click.option(
    "--time",
    type=fields.json_or_word,
    metavar="VALUE",
    help="One time for all the fixtures, a JSON list, or a column of FIXTURES.",
)
@click.option(
    "--cell-covariates",
    type=fields.json_or_word,
    metavar="JSON",
    help="The fixtures' covariates: names, and a line of values for each.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the whole answer as JSON.")
@click.option("--csv", "as_csv", is_flag=True, help="Print it as CSV.")
def predict(saved: Path, as_json: bool, as_csv: bool, **values: Any) -> None:
    """Forecast the contests in FIXTURES, or give any --cell, from what `egm fit --save` wrote.

    FIXTURES is read with the fit's own roles, and needs no results.
    """
    fixtures = values.pop("fixtures")
    cells = values.pop("cell")
    if bool(fixtures) == bool(cells) or (as_json and as_csv):
        raise click.UsageError("Give either FIXTURES or --cell, and not both --json and --csv.")
    given = {name: value for name, value in values.items() if value not in (None, ())}
    given |= {"fixtures": fixtures.read()} if fixtures else {"cells": cells}
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # The notes say it.
            prediction = egm_core.load(saved).predict(**given)
    except (EgmError, OSError) as error:
        raise click.ClickException(str(error)) from None
    for note in prediction.notes:
        click.echo(note.message, err=True)
    if as_json:
        click.echo(prediction.model_dump_json().encode())
        return
    (heading, labels), *others = prediction.to_frame("pyarrow").to_pydict().items()
    listing = Listing(heading, labels, dict(others))
    if as_csv:
        click.echo(exports.one_as_csv(listing), nl=False)
    else:
        pages.listing_page(listing).print()
