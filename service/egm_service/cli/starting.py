"""What the commands that reach the store share: its settings, and how they refuse to start."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import click
import platformdirs
from pydantic import ValidationError
from pydantic_settings import SettingsError

from egm_service.local import StartError
from egm_worker.server import UnsuitableError
from egm_worker.settings import Settings

_S = TypeVar("_S", bound=Settings)

data_dir_option = click.option(
    "--data-dir",
    envvar="EGM_DATA_DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default=platformdirs.user_data_path("egm-service"),
    show_default=True,
    help="Where jobs and results are kept. Unused if EGM_REDIS_URL is set.",
)


@contextlib.contextmanager
def starting(status: int = 1) -> Iterator[None]:
    try:
        yield
    except (StartError, UnsuitableError) as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(status) from None


def read_settings(settings: type[_S], **given: Any) -> _S:
    try:
        return settings(**given)
    except SettingsError:
        raise StartError("EGM_QUOTAS is not JSON.") from None
    except ValidationError as error:
        faults = [f"{_place(*entry['loc'])}{entry['msg']}." for entry in error.errors()]
        raise StartError(" ".join(faults)) from None


def _place(*steps: str | int) -> str:
    """The variable, and the field within its JSON."""
    return f"EGM_{str(steps[0]).upper()}{f', {steps[-1]}' * (len(steps) > 2)}: " if steps else ""
