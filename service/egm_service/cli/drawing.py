"""The options of `egm fit` and `egm compare` that say how their pictures look."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from egm_core.output.look import Look, Names
from egm_core.output.look_options import LookOptions, PaperOptions, look_of
from egm_core.schema import limits

PAPER_OPTIONS = [
    click.Option(["--title"], help="The pictures' title. Empty text leaves it out."),
    click.Option(["--caption"], help="Their caption. Empty text leaves it out."),
    click.Option(
        ["--width"],
        type=click.IntRange(limits.MIN_PICTURE_WIDTH, limits.MAX_PICTURE_WIDTH),
        help="Their width in pixels, at 96 to the inch. 340 suits a phone or a journal's column.",
    ),
]
OPTIONS = [
    *PAPER_OPTIONS,
    click.Option(
        ["--axes"],
        type=(click.IntRange(1), click.IntRange(1)),
        default=(1, 2),
        help="The map's two axes.",
    ),
    click.Option(
        ["--groups"],
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Colour the points by this file, which has a label and its group on each line.",
    ),
    click.Option(
        ["--group-by"],
        help="Colour by a column of --groups or the records; or groups, blocks, layers or none.",
    ),
    click.Option(
        ["--colour", "colours"],
        metavar="GROUP=COLOUR",
        multiple=True,
        help="A group's colour, as #rrggbb or by name.",
    ),
    click.Option(
        ["--ellipses/--no-ellipses"],
        default=None,
        help="Draw every confidence ellipse, or none. By default, those of up to 40 points a side.",
    ),
    click.Option(["--item", "items"], multiple=True, help="An item for --item-curves."),
    click.Option(
        ["--label", "labels"], multiple=True, help="One to name, or whose path --history shows."
    ),
    click.Option(["--row-title"], help="What a picture calls the rows."),
    click.Option(["--column-title"], help="What it calls the columns."),
]


def look_in(values: Mapping[str, Any], names: Names) -> Look:
    """From the values of the command's options."""
    choices = {name: values[name] for name in LookOptions.model_fields}
    return look_of(names, values["axes"], groups=values["groups"], **choices)


def plain_look_in(values: Mapping[str, Any]) -> Look:
    """From those of `PAPER_OPTIONS`."""
    return look_of(Names(), (1, 2), **{name: values[name] for name in PaperOptions.model_fields})
