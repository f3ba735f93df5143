"""`egm fit` and `egm compare`"""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import click

import egm_core
from egm_core import FAMILIES, AnyModel, Choices, EgmError, Options, Reading, Restored, Result
from egm_core.data.inputs import with_split_as_group
from egm_core.output import files, pages
from egm_core.output.exports import Dialect
from egm_core.output.look import Names
from egm_core.schema.base import Report
from egm_service.cli import drawing, fields, inputs, parts

_MOST_LINES = 50
_RETRIES = 3  # Someone is waiting, and a wrong address should be told in two seconds.
# A picture's option is its name, unless that is a model's field or would not say what it is.
_RENAMED = {"items": "item_curves", "skew": "skew_plane", "penalty": "penalty_path"}
_PICTURES = {_RENAMED.get(name, name): name for name in files.PICTURES}


class _Output(click.Path):
    def __init__(self, *kinds: str) -> None:
        super().__init__(dir_okay=False)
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
    click.Option(
        ["--metadata"], metavar="NAME:VALUE", multiple=True, help="To find it by, with --server."
    ),
    click.Option(
        ["--append-to"],
        metavar="ID",
        help="With --server, add FILE's lines to this table, or to that of the fit @NAME, and fit "
        "them all. The new table is kept.",
    ),
    click.Option(["--keep"], is_flag=True, help="With --server, keep the table and print its id."),
    click.Option(
        ["--csv-decimal"],
        type=click.Choice(["point", "comma"]),
        default="point",
        help="The decimal mark of an exported CSV. With comma, semicolons part its fields.",
    ),
]


_DRAWING = [
    *(
        click.Option(
            [f"--{option.replace('_', '-')}"],
            type=_Output("svg", "png"),
            help=f"Draw {files.PICTURES[name].shows}.",
        )
        for option, name in _PICTURES.items()
    ),
    *drawing.OPTIONS,
]
_OF_PARTS = [
    click.Option(["--align"], is_flag=True, help="With --by, turn each map towards the whole's."),
    *(
        click.Option(
            [f"--export-{frame}"],
            type=_Output(*parts.FILE_KINDS),
            help=f"With --by, save all the fits' {frame} as .csv, .parquet or .xlsx.",
        )
        for frame in parts.FRAMES
    ),
]


@click.command(params=[*_SHARED, *_OF_PARTS, *_DRAWING])
@click.option(
    "--start-from",
    metavar="FILE",
    help="Start from a result that --json printed. With --server, from a fit's id or @NAME.",
)
@click.option("--name", help="With --server, point this name at the fit once it has succeeded.")
@click.option(
    "--export",
    type=_Output(*files.EXPORTS, "parquet"),
    multiple=True,
    help="Save as .csv, .xlsx or .npz. With --by, the summary as .csv, .xlsx or .parquet.",
)
@click.option(
    "--save", type=_Output("egm"), help="Keep the fit and its table in this .egm file, to predict."
)
def fit(**values: Any) -> None:
    """Fit the table in a file or a 10x folder, or in standard input if FILE is -."""
    values = _with_split_as_group(values)
    model = fields.validated_from(AnyModel, fields.given(FAMILIES.values(), values))
    options = fields.validated_from(Options, fields.given([Options], values))
    settings = dict(model) | dict(options) | _metadata(values) | _lineage(values)
    with _caller(values, model.family) as (caller, table, source):
        if source.is_split:
            _fit_each(caller, table, source, settings, values)
            return
        _refuse(values, [option.name for option in _OF_PARTS], "goes with --by")
        _refuse_export(values, "parquet", "Only the summary of --by is saved as .parquet.")
        result = caller.fit(table, progress=sys.stderr.isatty(), **settings)
        _write_fit(result, source, values)


def _lineage(values: dict[str, Any]) -> dict[str, Any]:
    """The fit to start from, and the name to move."""
    earlier = values["start_from"]
    if not values["server"]:
        _refuse(values, ["name"], "needs --server")
        return {"start_from": fields.result_in(earlier)} if earlier else {}
    if earlier and (earlier == "-" or Path(earlier).is_file()):
        raise click.UsageError("With --server, --start-from takes a fit's id or @NAME, not a file.")
    return {name: values[name] for name in ("start_from", "name") if values[name]}


def _refuse(values: dict[str, Any], names: Iterable[str | None], why: str) -> None:
    if given := [name for name in names if name and values[name]]:
        raise click.UsageError(f"--{given[0].replace('_', '-')} {why}.")


def _refuse_export(values: dict[str, Any], kind: str, why: str) -> None:
    if kind in map(_kind, values["export"]):
        raise click.BadParameter(why, param_hint="--export")


def _fit_each(
    caller: Any, table: Any, source: inputs.Source, settings: dict[str, Any], values: dict[str, Any]
) -> None:
    _refuse(values, [*_PICTURES, "save", "name"], "is for one fit. Choose a part with --where")
    _refuse_export(values, "npz", "With --by, name a file that ends in .csv, .xlsx or .parquet.")
    if not values["server"]:
        roles = source.options.model_dump(exclude_defaults=True)
        settings = roles | settings | source.covariates
    fits = caller.fit_each(table, align=values["align"], progress=sys.stderr.isatty(), **settings)
    wanted = dict.fromkeys(values["export"], "summary")
    wanted |= {path: frame for frame in parts.FRAMES if (path := values[f"export_{frame}"])}
    dialect = Dialect(values["csv_decimal"])
    outputs = {
        path: partial(fits.file, _kind(path), frame, dialect) for path, frame in wanted.items()
    }
    show = parts.print_json if values["as_json"] else partial(parts.print_summary, source.name)
    _save_and_print(outputs, partial(show, fits))
    if all(member.error for member in fits.members()):
        raise click.ClickException("No part could be fitted.")


def _write_fit(result: Result, source: inputs.Source, values: dict[str, Any]) -> None:
    restored = cache(lambda: Restored(source.read[0], result))

    def picture(name: files.Picture, path: Path) -> bytes:
        look = drawing.look_in(values, Names.of(source.reading))
        return files.fit_picture(restored(), name, _kind(path), look)

    export = partial(files.fit_export, result, dialect=Dialect(values["csv_decimal"]))
    outputs = {path: partial(export, _kind(path)) for path in values["export"]}
    outputs |= {
        path: partial(picture, name, path)
        for option, name in _PICTURES.items()
        if (path := values[option])
    }
    if values["save"]:
        outputs[values["save"]] = partial(source.archived_with, result)
    page = partial(pages.fit_page, result, most_lines=_MOST_LINES)
    _save_and_print(outputs, partial(_print, source, result, None if values["as_json"] else page))


@click.command(params=[*fields.options_for([Choices]), *_SHARED, *drawing.PAPER_OPTIONS])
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
    values = _with_split_as_group(values)
    common = fields.given(FAMILIES.values(), values)
    if isinstance(dimensions := common.get("dimensions"), str):
        common["dimensions"] = [fields.json_or_word(part) for part in dimensions.split(",")]
    choices = fields.validated_from(Choices, fields.given([Choices], values))
    options = fields.validated_from(Options, fields.given([Options], values))
    common |= _metadata(values)
    with _caller(values, common.get("family", "egm")) as (caller, table, source):
        if source.is_split:
            raise click.UsageError("--by is for `egm fit`. Choose a part with --where.")
        summary = caller.compare(table, choices, options, progress=sys.stderr.isatty(), **common)
    page = partial(pages.comparison_page, summary)
    dialect = Dialect(values["csv_decimal"])
    export = partial(
        files.comparison_file, summary, dialect=dialect, look=drawing.plain_look_in(values)
    )
    _save_and_print(
        {path: partial(export, _kind(path)) for path in values["export"]},
        partial(_print, source, summary, None if values["as_json"] else page),
    )


def _with_split_as_group(values: dict[str, Any]) -> dict[str, Any]:
    try:
        return with_split_as_group(values)
    except EgmError as error:
        raise click.BadParameter(str(error), param_hint="--split") from None


def _metadata(values: dict[str, Any]) -> dict[str, Any]:
    if not (pairs := values["metadata"]):
        return {}
    if not values["server"] or not all(":" in pair for pair in pairs):
        raise click.UsageError("--metadata takes NAME:VALUE, and needs --server.")
    return {"metadata": dict(pair.split(":", 1) for pair in pairs)}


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


def _print(
    source: inputs.Source, answer: Report, page: Callable[[Reading], pages.Page] | None
) -> None:
    if page:
        title = f"{source.name} ({pages.how_read(source.reading)})"
        page(source.reading).print(title, " with --export")
        return
    for note in source.reading.notes:
        click.echo(note.message, err=True)
    click.echo(answer.model_dump_json().encode())  # JSON is UTF-8, whatever the terminal takes.


@contextlib.contextmanager
def _caller(values: dict[str, Any], family: str) -> Iterator[tuple[Any, Any, inputs.Source]]:
    """The library and the table, or a client and an upload, which is kept only if asked."""
    try:
        source = inputs.Source(values, family=family)
        if not values["server"]:
            _refuse(values, ["append_to", "keep"], "needs --server")
            if source.is_split:
                yield egm_core, source.data, source
            else:
                table, source.reading = source.read
                yield egm_core, table, source
            return
        from egm_service.client import Client  # httpx is slow to import.

        with Client(values["server"], retries=_RETRIES) as client:
            upload = source.sent_by(client, values["append_to"])
            is_kept = values["keep"] or values["append_to"]
            if is_kept:
                click.echo(f"The table is kept as {upload.id}", err=True)
            try:
                yield client, replace(upload, form=upload.form | source.covariates), source
            finally:
                if not is_kept:
                    client.delete(upload)
    except BrokenPipeError:  # Click ends the command silently.
        raise
    except (EgmError, OSError) as error:
        raise click.ClickException(str(error)) from None
