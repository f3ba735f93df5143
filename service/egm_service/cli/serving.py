"""The commands that run the service. Each imports only the part that it runs."""

import contextlib
import json
import os
import shlex
import socket
from pathlib import Path

import click

from egm_core.runtime.machine import all_cores, all_memory
from egm_service.api.settings import ApiSettings
from egm_service.cli.starting import data_dir_option, read_settings, starting
from egm_service.local import REFUSED_TO_START, StartError
from egm_service.local.listener import check_exposure, listen, url_of
from egm_worker.logs import configure_logging
from egm_worker.settings import Settings

_UNUSED = "unix:///unused"
_PROCESS_BYTES = 400_000_000  # What a worker process needs to be of use.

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
    default=max(1, min(all_cores(), all_memory() // _PROCESS_BYTES)),
    help="Fits that run at once, beside one process kept for quick ones.  [default: one for each "
    "core]",
)


_drain = click.option(
    "--drain-seconds",
    envvar="EGM_DRAIN_SECONDS",
    type=click.FloatRange(min=0),
    default=20,
    show_default=True,
    help="How long running fits get to end on a stop. The rest go back into the queue.",
)


@click.command()
@_host
@_port
@data_dir_option
@_processes
@_drain
def serve(host: str, port: int, data_dir: Path, workers: int, drain_seconds: float) -> None:
    """Run everything on this machine: a private Redis, workers and the API."""
    from egm_service.api.spec import examples
    from egm_service.local.supervisor import Supervisor

    def announce() -> None:
        url = url_of(listener)
        request = json.dumps(examples()["create_fit"]["requestBody"]["mental_health"])
        headers = "-H 'Content-Type: application/json' -H 'Prefer: wait=30'"
        headers += ' -H "Authorization: Bearer $EGM_API_KEY"' * keyed
        store = "the Redis at EGM_REDIS_URL" if os.environ.get("EGM_REDIS_URL") else data_dir
        click.echo(
            f"\negm is ready at {url}, and its API is described at {url}/docs\n"
            f"Results are kept in {store}. Ctrl-C stops it. Open it in a browser, or try:\n\n"
            f"curl -s {shlex.quote(url + '/v1/fits')} {headers} -d {shlex.quote(request)}\n"
        )

    configure_logging()
    with starting():
        keyed = _has_keys(
            read_settings(ApiSettings, redis_url=os.environ.get("EGM_REDIS_URL") or _UNUSED)
        )
        with listen(host, port, keyed=keyed) as listener:
            Supervisor(drain_seconds).run_everything(listener, data_dir, workers, announce)


@click.command()
@_host
@_port
@click.option("--fd", type=int, hidden=True)
def api(host: str, port: int, fd: int | None) -> None:
    """Run the HTTP API alone, against EGM_REDIS_URL."""
    from egm_service.api import app
    from egm_worker.server import check_server

    configure_logging()
    with starting(1 if fd is None else REFUSED_TO_START):
        keyed = _has_keys(settings := read_settings(ApiSettings))
        check_server(settings.redis_url)
        listener = listen(host, port, keyed=keyed) if fd is None else socket.socket(fileno=fd)
        check_exposure(listener, keyed=keyed)
    if fd is None:
        click.echo(f"The API is at {url_of(listener)}")
    app.serve(settings, listener)


@click.command()
@_processes
@_drain
@click.option("--check", is_flag=True, help="Only ask whether a worker on this host is alive.")
def worker(workers: int, drain_seconds: float, check: bool) -> None:
    """Run the workers of one machine, against EGM_REDIS_URL."""
    from egm_service.local.supervisor import Supervisor

    with starting():
        settings = read_settings(Settings)
        if check:
            return _check_worker(settings)
        configure_logging()
        return Supervisor(drain_seconds).run_worker(workers)


def _check_worker(settings: Settings) -> None:
    from redis import RedisError

    from egm_worker.store import Connection, Overview

    with contextlib.suppress(RedisError):
        live = Overview(Connection(settings.redis_url, patience=5)).health().nodes
        if any(one.name.endswith(f"@{socket.gethostname()}") for one in live):
            return
    raise click.ClickException("No worker on this host has been in touch with Redis lately.")


@click.command(hidden=True)
@click.option("--processes", type=int, required=True)
@click.option("--reserved", is_flag=True)
def node(processes: int, reserved: bool) -> None:
    """One Celery worker. `egm worker` and `egm serve` each supervise two."""
    from egm_worker import node

    with starting(REFUSED_TO_START):
        raise SystemExit(node.run(processes, reserved=reserved))


@click.command()
def openapi() -> None:
    """Print the OpenAPI document."""
    from egm_service.api.app import create_app

    click.echo(
        json.dumps(create_app(ApiSettings.model_construct(redis_url=_UNUSED)).openapi(), indent=1)
    )


def _has_keys(settings: ApiSettings) -> bool:
    from egm_service.api.access import Keys

    try:
        return bool(Keys(settings).tenants)
    except (ValueError, OSError) as error:
        raise StartError(str(error)) from None
