"""`egm list`, `egm delete`, `egm cancel` and `egm usage`: a service's records, through its API."""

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
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")


def _filtered(command: Callable[..., None]) -> Callable[..., None]:
    for parameter in (
        _server,
        click.option("--metadata", metavar="NAME[:VALUE]", multiple=True),
        click.option("--created-before", metavar="MOMENT"),
        click.option("--created-after", metavar="MOMENT", help="Such as 2027-01-15T08:00Z."),
        click.option("--status", type=click.Choice(_STATUSES), multiple=True),
        click.option("--id", metavar="ID", multiple=True),
        click.argument("kind", type=click.Choice(["fits", "batches", "tables"])),
    ):
        command = parameter(command)
    return command


@click.command("list")
@_filtered
@click.option("--key", metavar="NAME", help="For an operator: another key's fits or batches.")
@click.option("--limit", type=click.IntRange(min=1), help="By default all.")
@_json
def list_(kind: Kind, server: str | None, limit: int | None, as_json: bool, **wanted: Any) -> None:
    """List a service's fits, batches or tables, newest first."""
    with _client(server) as client:
        for record in islice(client.records(kind, **wanted), limit):
            state = record.get("status") or "{} x {}".format(*record["shape"])
            metadata = json.dumps(record["metadata"]) if record["metadata"] else ""
            line = f"{record['id']}  {record['created_at']}  {state:9}  {metadata}"
            click.echo(json.dumps(record) if as_json else line.rstrip())


@click.command()
@_filtered
@click.option("--all", "everything", is_flag=True, help="Needed if there is no filter.")
def delete(kind: Kind, server: str | None, everything: bool, **wanted: Any) -> None:
    """Stop and remove the fits, batches or tables that `egm list` shows with these filters."""
    wanted = {name: value for name, value in wanted.items() if value not in (None, ())}
    if not (everything or wanted):
        raise click.UsageError("Give a filter, or --all.")
    with _client(server) as client:
        click.echo(f"Deleted {client.delete_records(kind, all=everything, **wanted):,}.")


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
