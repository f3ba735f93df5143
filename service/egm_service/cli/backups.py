"""`egm backup` and `egm restore`"""

import contextlib
import os
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
from redis import RedisError

from egm_service.cli.starting import data_dir_option, read_settings, starting
from egm_service.local import StartError
from egm_service.local.private_redis import redis_of
from egm_worker.server import cause_of
from egm_worker.settings import Settings
from egm_worker.store import Connection, StoreError, backups

_NOUNS = {"job": ("job", "jobs"), "batch": ("batch", "batches"), "table": ("table", "tables")}


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@data_dir_option
def backup(file: Path, data_dir: Path) -> None:
    """Copy every job, batch and table into FILE. The service may be running."""
    with starting():
        if not (os.environ.get("EGM_REDIS_URL") or (data_dir / "redis").is_dir()):
            raise StartError(f"{data_dir} has no data. Give --data-dir, or set EGM_REDIS_URL.")
        # An earlier backup under this name stays until the new one is whole. Only its owner can
        # read a temporary file.
        with _store(data_dir) as connection, tempfile.TemporaryDirectory(dir=file.parent) as folder:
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
    with starting(), _store(data_dir) as connection, file.open("rb") as saved:
        try:
            added, present = backups.restore(connection, saved)
        except (zipfile.BadZipFile, zlib.error, EOFError):
            raise StartError(
                f"{file} is damaged, or is not from `egm backup`. Nothing was restored."
            ) from None
    click.echo(f"Restored {_counted(added)}." + f" {present:,} were there already." * bool(present))


@contextlib.contextmanager
def _store(data_dir: Path) -> Iterator[Connection]:
    with contextlib.ExitStack() as stack:
        if os.environ.get("EGM_REDIS_URL"):
            url = read_settings(Settings).redis_url
        else:
            url = stack.enter_context(redis_of(data_dir))
        try:
            yield stack.enter_context(contextlib.closing(Connection(url)))
        except RedisError as error:
            raise StartError(f"It stopped, and may be run again. {cause_of(error)}") from None
        except (StoreError, OSError) as error:
            raise StartError(f"It stopped, and may be run again. {error}") from None


def _counted(records: Counter[str]) -> str:
    jobs, batches, tables = (
        f"{records[kind]:,} {nouns[records[kind] != 1]}" for kind, nouns in _NOUNS.items()
    )
    return f"{jobs}, {batches} and {tables}"
