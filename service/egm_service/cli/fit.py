"""`egm fit`"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import click
from pydantic import BaseModel, ValidationError
from rich import progress as bars
from rich.console import Console

from egm_core import EgmError, Model, Options, Progress, ReadOptions, fit_model, read_table
from egm_core.validation import explain
from egm_service.cli import fields
from egm_service.cli.remote import fit_remotely
from egm_service.cli.report import print_report

_M = TypeVar("_M", bound=BaseModel)
_QUIET_SECONDS = 0.5


@click.command(
    params=[
        option for group in (Model, Options, ReadOptions) for option in fields.options_for(group)
    ]
)
@click.argument("file", type=click.File("rb"))
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as JSON.")
@click.option("--server", metavar="URL", help="Fit on this service rather than in this process.")
def fit(file: BinaryIO, as_json: bool, server: str | None, **values: Any) -> None:
    """Fit the table in a CSV file, or in standard input if FILE is -."""
    model, options = _validated(Model, values), _validated(Options, values)
    read_options, name = _validated(ReadOptions, values), Path(getattr(file, "name", "-")).name
    with _progress_bar() as monitor:
        if server:
            result, reading = fit_remotely(
                server, file.read(), name, read_options, model, options, monitor
            )
        else:
            try:
                table, reading = read_table(file.read(), read_options)
                result = fit_model(table, model, options, monitor)
            except EgmError as error:
                raise click.ClickException(str(error)) from None
    if as_json:
        for note in reading.notes:
            click.echo(note.message, err=True)
        click.echo(result.model_dump_json())
    else:
        print_report(name, reading, result)


def _validated(model: type[_M], values: dict[str, Any]) -> _M:
    document = fields.given(model, values)
    try:
        return model.model_validate(document)
    except ValidationError as error:
        place, message = explain(error.errors()[0], document)
        hint = f"--{place[0]}".replace("_", "-") if place else None
        raise click.BadParameter(message, param_hint=hint) from None


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[Progress], None]]:
    """It appears only on a terminal, and only once a fit has proved slow."""
    console = Console(stderr=True)
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TimeElapsedColumn()
    bar = bars.Progress(*columns, console=console, transient=True)
    task = bar.add_task("")

    def monitor(now: Progress) -> None:
        text = f"start {now.starts_done} of {now.starts_planned}, deviance {now.deviance:,.2f}"
        bar.update(task, description=text, completed=now.starts_done, total=now.starts_planned)
        if console.is_terminal and now.seconds > _QUIET_SECONDS:
            bar.start()

    try:
        yield monitor
    finally:
        if bar.live.is_started:
            bar.stop()
