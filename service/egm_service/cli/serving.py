"""The commands that run the service. Each imports only the part that it runs."""

import json
import os
import shlex
import socket
from pathlib import Path
from typing import TypeVar

import click
import platformdirs
from pydantic import ValidationError

from egm_service.local import StartError
from egm_service.local.listener import listen, url_of
from egm_worker.logs import configure_logging
from egm_worker.settings import Settings

_S = TypeVar("_S", bound=Settings)

_host = click.option("--host", envvar="EGM_HOST", default="127.0.0.1", show_default=True)
_port = click.option(
    "--port",
    envvar="EGM_PORT",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 takes a free one.",
)
_processes = click.option(
    "--workers",
    envvar="EGM_WORKERS",
    type=click.IntRange(min=1),
    default=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
    help="Fits that run at once.  [default: one for each core]",
)


@click.command()
@_host
@_port
@click.option(
    "--data-dir",
    envvar="EGM_DATA_DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default=platformdirs.user_data_path("egm-service"),
    show_default=True,
    help="Where jobs and results are kept. Unused if EGM_REDIS_URL is set.",
)
@_processes
def serve(host: str, port: int, data_dir: Path, workers: int) -> None:
    """Run everything on this machine: a private Redis, workers and the API."""
    from egm_service.api.spec import examples
    from egm_service.local.supervisor import Supervisor

    def announce() -> None:
        url = url_of(listener)
        request = json.dumps(examples()["create_fit"]["requestBody"]["mental_health"])
        headers = "-H 'Content-Type: application/json' -H 'Prefer: wait=30'"
        store = "the Redis at EGM_REDIS_URL" if os.environ.get("EGM_REDIS_URL") else data_dir
        click.echo(
            f"\negm is ready at {url}, and its API is described at {url}/docs\n"
            f"Results are kept in {store}. Ctrl-C stops it. Try:\n\n"
            f"curl -s {shlex.quote(url + '/v1/fits')} {headers} -d {shlex.quote(request)}\n"
        )

    configure_logging()
    try:
        with listen(host, port) as listener:
            Supervisor().run(listener, data_dir, workers, announce)
    except StartError as error:
        raise click.ClickException(str(error)) from None


@click.command()
@_host
@_port
@click.option("--fd", type=int, hidden=True)
def api(host: str, port: int, fd: int | None) -> None:
    """Run the HTTP API alone, against EGM_REDIS_URL."""
    from egm_service.api import app
    from egm_service.api.settings import ApiSettings

    settings = _read(ApiSettings)
    configure_logging()
    try:
        listener = listen(host, port) if fd is None else socket.socket(fileno=fd)
    except StartError as error:
        raise click.ClickException(str(error)) from None
    if fd is None:
        click.echo(f"The API is at {url_of(listener)}")
    app.serve(settings, listener)


@click.command()
@_processes
@click.option("--check", is_flag=True, help="Only ask whether a worker on this host is alive.")
def worker(workers: int, check: bool) -> None:
    """Run one worker node, against EGM_REDIS_URL."""
    _read(Settings)
    from egm_worker import node

    if check and not node.alive_here():
        raise click.ClickException("No worker on this host has been in touch with Redis lately.")
    raise SystemExit(0 if check else node.run(workers))


@click.command()
def openapi() -> None:
    """Print the OpenAPI document."""
    from egm_service.api.app import create_app
    from egm_service.api.settings import ApiSettings

    click.echo(json.dumps(create_app(ApiSettings(redis_url="unix:///unused")).openapi(), indent=2))


def _read(settings: type[_S]) -> _S:
    try:
        return settings()
    except ValidationError as error:
        faults = [f"EGM_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors()]
        raise click.ClickException(" ".join(faults)) from None
