"""`egm list`, `delete`, `name`, `cancel` and `usage`: a service's records, through its API."""

import contextlib
import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import click

from egm_core import EgmError
from egm_service.client import Client
from egm_service.client.records import Kind

_RETRIES = 3
_STATUSES = ("queued", "running", "succeeded", "failed", "canceled")

_server = click.option(
    "--server", metavar="URL", help="By default EGM_URL. EGM_API_KEY is its key."
)
_key = click.option("--key", metavar="NAME", help="For an operator: another key's records.")
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")


def _filtered(command: Callable[..., None]) -> Callable[..., None]:
    for parameter in (
        _server,
        _key,
        click.option("--metadata", metavar="NAME[:VALUE]", multiple=True),
        click.option("--created-before", metavar="MOMENT"),
        click.option("--created-after", metavar="MOMENT", help="Such as 2027-01-15T08:00Z."),
        click.option("--status", type=click.Choice(_STATUSES), multiple=True),
        click.option("--id", metavar="ID", multiple=True),
        click.argument("kind", type=click.Choice(["fits", "batches", "tables", "names"])),
    ):
        command = parameter(command)
    return command


@click.command("list")
@_filtered
@click.option("--limit", type=click.IntRange(min=1), help="By default all.")
@_json
def list_(kind: Kind, server: str | None, limit: int | None, as_json: bool, **wanted: Any) -> None:
    """List a service's fits, batches or tables, newest first, or its names."""
    with _client(server) as client:
        for record in islice(client.records(kind, **_given(wanted)), limit):
            click.echo(json.dumps(record) if as_json else _line(record))


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {option: value for option, value in options.items() if value not in (None, ())}


def _line(record: dict[str, Any]) -> str:
    if "history" in record:
        return f"{record['fit']}  {record['named_at']}  {record['name']}"
    state = record.get("status") or "{} x {}".format(*record["shape"])
    metadata = json.dumps(record["metadata"]) if record["metadata"] else ""
    return f"{record['id']}  {record['created_at']}  {state:9}  {metadata}".rstrip()


@click.command()
@_filtered
@click.option("--all", "everything", is_flag=True, help="Needed if there is no filter.")
def delete(kind: Kind, server: str | None, everything: bool, **wanted: Any) -> None:
    """Stop and remove the records that `egm list` shows with these filters.

    A fit that a name points at stays, and so does a batch that has one.
    """
    wanted = _given(wanted)
    if not (everything or wanted.keys() - {"key"}):
        raise click.UsageError("Give a filter, or --all.")
    with _client(server) as client:
        click.echo(f"Deleted {client.delete_records(kind, all=everything, **wanted):,}.")
        if kind in ("fits", "batches") and next(client.records(kind, **wanted), None):
            click.echo("Some are left. A named fit stays until its name moves or goes.", err=True)


@click.command()
@click.argument("name")
@click.argument("fit", required=False)
@click.option("--if-match", metavar="FIT", help="Move it only if it points at this fit now.")
@click.option("--delete", "remove", is_flag=True, help="Remove the name. Its fit stays.")
@_server
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def name(
    name: str,
    fit: str | None,
    if_match: str | None,
    remove: bool,
    server: str | None,
    as_json: bool,
) -> None:
    """Show the fit that NAME points at and the earlier ones, or point it at FIT.

    FIT is the id of a fit that has succeeded, or @ and another name.
    """
    if (remove and fit) or (if_match and not fit):
        raise click.UsageError("--if-match needs a FIT, and --delete takes none.")
    with _client(server) as client:
        if remove:
            return client.delete_name(name)
        found = client.set_name(name, fit, if_match=if_match) if fit else client.get_name(name)
    lines = (f"{one['fit']}  {one['named_at']}" for one in (found, *found["history"]))
    return click.echo(json.dumps(found) if as_json else "\n".join(lines))


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--key", metavar="NAME", help="Stop all the work of the key with this name.")
@_server
def cancel(ids: tuple[str, ...], key: str | None, server: str | None) -> None:
    """Stop fits or batches. An operator's key may stop anyone's."""
    if not (ids or key):
        raise click.UsageError("Give an id, or --key.")
    with _client(server) as client:
        for record_id in ids:
            click.echo(f"{record_id}  {client.cancel(record_id)}")
        if key:
            click.echo(f"Canceled {client.cancel_key(key):,}.")


@click.command()
@_server
@_json
def usage(server: str | None, as_json: bool) -> None:
    """Show what this key uses. An operator's key sees every key."""
    with _client(server) as client:
        keys = client.usage()
    if as_json:
        return click.echo("\n".join(map(json.dumps, keys)))
    names = [name for name in keys[0] if name not in ("key", "quota")]
    lines = [["key", *names], *([use["key"], *(f"{use[n]:,.0f}" for n in names)] for use in keys)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for key, *figures in lines:
        click.echo("  ".join([key.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))
    return None


@contextlib.contextmanager
def _client(server: str | None) -> Iterator[Client]:
    try:
        with Client(server, retries=_RETRIES) as client:
            yield client
    except EgmError as error:
        raise click.ClickException(str(error)) from None
