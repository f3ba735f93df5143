"""`egm fit` and `egm compare`"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click
from rich import progress as bars
from rich.console import Console

import egm_core
from egm_core import (
    FAMILIES,
    AnyModel,
    Choices,
    EgmError,
    Host,
    Options,
    Progress,
    Reading,
    Restored,
)
from egm_core.output import files
from egm_core.schema.base import Report
from egm_service.cli import fields, inputs
from egm_service.cli.remote import Remote
from egm_service.cli.report import print_comparison, print_report

_QUIET_SECONDS = 0.5
_PICTURES: tuple[files.Picture, ...] = ("map", "trace", "residuals")


class _Output(click.ParamType[Path]):
    name = "file"

    def __init__(self, *kinds: str) -> None:
        self._kinds = kinds

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        """Checked before the fit, so that its result is not lost to a slip."""
        path = Path(value)
        if _kind(path) not in self._kinds or not path.parent.is_dir():
            self.fail(
                f"Name a file, in a folder that exists, that ends in .{', .'.join(self._kinds)}.",
                param,
                ctx,
            )
        return path


def _kind(path: Path) -> Any:
    return path.suffix.lower()[1:]


_SHARED = [
    *fields.options_for([*FAMILIES.values(), Options]),
    *inputs.OPTIONS,
    click.Option(["--json", "as_json"], is_flag=True, help="Print the whole answer as JSON."),
    click.Option(["--server"], metavar="URL", help="Use this service. EGM_API_KEY is its key."),
]


@click.command(params=list(_SHARED))
@click.option(
    "--start-from", type=click.File("rb"), help="Start from a result that --json printed."
)
@click.option("--map", type=_Output("svg", "png"), help="Draw the map.")
@click.option(
    "--axes",
    type=(click.IntRange(1), click.IntRange(1)),
    default=(1, 2),
    help="The map's two axes.",
)
@click.option("--trace", type=_Output("svg", "png"), help="Draw the convergence trace.")
@click.option("--residuals", type=_Output("svg", "png"), help="Draw a heat map of the residuals.")
@click.option(
    "--export", type=_Output(*files.EXPORTS), multiple=True, help="Save as .csv, .xlsx or .npz."
)
def fit(**values: Any) -> None:
    """Fit the table in a file or a 10x folder, or in standard input if FILE is -."""
    model = fields.validated_from(AnyModel, fields.given(FAMILIES.values(), values))
    options = fields.validated_from(Options, fields.given([Options], values))
    if values["start_from"] and values["server"]:
        raise click.UsageError(
            "--start-from is for a fit in this process. The API's start_from takes an id."
        )
    with _working() as monitor:
        source = inputs.Source(values, family=model.family)
        if values["server"]:
            job, reading = Remote(values["server"], source, monitor).run(
                "fits", model=model, options=options
            )
            result = egm_core.Result.model_validate(job["result"])
        else:
            earlier = values["start_from"] and fields.result_in(values["start_from"].read())
            table, reading = source.read
            result = egm_core.fit_model(table, model, options, Host(monitor), start_from=earlier)

    def picture(name: files.Picture, path: Path) -> bytes:
        restored = Restored(source.read[0], result)
        return files.fit_picture(restored, name, _kind(path), values["axes"])

    outputs = {path: partial(files.EXPORTS[_kind(path)], result) for path in values["export"]}
    outputs |= {path: partial(picture, name, path) for name in _PICTURES if (path := values[name])}
    _save_and_print(
        outputs,
        partial(_print_json, reading, result)
        if values["as_json"]
        else partial(print_report, source.name, reading, result),
    )


@click.command(params=[*fields.options_for([Choices]), *_SHARED])
@click.option(
    "--export",
    type=_Output("svg", "png", "csv", "xlsx"),
    multiple=True,
    help="Save as a chart or a spreadsheet.",
)
def compare(**values: Any) -> None:
    """Fit several models to one table, and recommend one.

    A model's options apply to them all, and --dimensions may be a list, such as 0,1,2.
    """
    common, asked = fields.given(FAMILIES.values(), values), fields.given([Choices], values)
    if isinstance(dimensions := common.get("dimensions"), str | list):
        listed = (
            [fields.json_or_word(part) for part in dimensions.split(",")]
            if isinstance(dimensions, str)
            else dimensions
        )
        asked["grid"] = {"dimensions": listed} | (fields.validated_from(Choices, asked).grid or {})
        del common["dimensions"]
    choices: Choices = fields.validated_from(Choices, asked)
    choices = choices.model_copy(update={"models": [common | own for own in choices.bases]})
    options = fields.validated_from(Options, fields.given([Options], values))
    with _working() as monitor:
        source = inputs.Source(values, family=common.get("family", "egm"))
        if values["server"]:
            batch, reading = Remote(values["server"], source, monitor).run(
                "comparisons", **dict(choices), options=options
            )
            summary = egm_core.Summary.model_validate(batch["summary"])
        else:
            table, reading = source.read
            summary = egm_core.compare(table, choices, options, Host(monitor))
    _save_and_print(
        {path: partial(files.comparison_file, summary, _kind(path)) for path in values["export"]},
        partial(_print_json, reading, summary)
        if values["as_json"]
        else partial(print_comparison, source.name, reading, summary),
    )


def _save_and_print(outputs: Mapping[Path, Callable[[], bytes]], show: Callable[[], None]) -> None:
    """Files come first, because a pipe may close or block. No failure costs another output."""
    failures = []
    try:
        for path, content in outputs.items():
            try:
                path.write_bytes(content())
            except (EgmError, OSError) as error:
                cause = getattr(error, "strerror", None) or error
                failures.append(click.ClickException(f"{path} was not written: {cause}"))
    finally:
        try:
            show()
        finally:  # A closed pipe ends the command silently.
            for failure in failures:
                failure.show()
    if failures:
        raise click.exceptions.Exit(1)


def _print_json(reading: Reading, answer: Report) -> None:
    for note in reading.notes:
        click.echo(note.message, err=True)
    click.echo(answer.model_dump_json())


@contextlib.contextmanager
def _working() -> Iterator[Callable[[Progress], None]]:
    """Errors become messages. A bar appears only on a terminal, once the work has proved slow."""
    console = Console(stderr=True)
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TimeElapsedColumn()
    bar = bars.Progress(*columns, console=console, transient=True)
    task = bar.add_task("")

    def monitor(now: Progress) -> None:
        text = f"start {now.starts_done} of {now.starts_planned}, iteration {now.iterations:,}"
        text += "" if now.deviance is None else f", deviance {now.deviance:,.2f}"
        bar.update(
            task, description=text, completed=now.starts_done, total=now.starts_planned + 1e-9
        )
        if console.is_terminal and (bar.tasks[0].elapsed or 0) > _QUIET_SECONDS:
            bar.start()

    try:
        yield monitor
    except (EgmError, OSError) as error:
        raise click.ClickException(str(error)) from None
    finally:
        if bar.live.is_started:
            bar.stop()
