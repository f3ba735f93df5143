"""`egm backup` and `egm restore`"""

import os
import tempfile
import zipfile
import zlib
from collections import Counter
from pathlib import Path

import click

from egm_service.cli.starting import data_dir_option, starting
from egm_service.cli.stores import store_at
from egm_service.local import StartError
from egm_worker.store import backups

_NOUNS = {
    "job": ("job", "jobs"),
    "batch": ("batch", "batches"),
    "table": ("table", "tables"),
    "name": ("name", "names"),
}


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@data_dir_option
def backup(file: Path, data_dir: Path) -> None:
    """Copy every job, batch, table and name into FILE. The service may be running."""
    # An earlier backup under this name stays until the new one is whole. Only its owner can read a
    # temporary file.
    with (
        starting(),
        store_at(data_dir) as connection,
        tempfile.TemporaryDirectory(dir=file.parent) as folder,
    ):
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as new:
            copied = backups.back_up(connection, new)
            new.flush()
            os.fsync(new.fileno())
        os.replace(new.name, file)
    click.echo(f"Saved {_counted(copied)} in {file}.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_dir_option
def restore(file: Path, data_dir: Path) -> None:
    """Add what the backup in FILE has and the store lacks. The service may be running."""
    with starting(), store_at(data_dir, may_be_new=True) as connection, file.open("rb") as saved:
        try:
            added, present = backups.restore(connection, saved)
        except (zipfile.BadZipFile, zlib.error, EOFError):
            raise StartError(
                f"{file} is damaged, or is not from `egm backup`. Nothing was restored."
            ) from None
    click.echo(f"Restored {_counted(added)}." + f" {present:,} were there already." * bool(present))


def _counted(records: Counter[str]) -> str:
    *others, last = (
        f"{records[kind]:,} {nouns[records[kind] != 1]}"
        for kind, nouns in _NOUNS.items()
        if kind != "name" or records[kind]
    )
    return f"{', '.join(others)} and {last}"
