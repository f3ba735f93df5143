"""Fit a file on a running service, through its public API."""

import contextlib
from collections.abc import Callable
from typing import Any

import click
import httpx

from egm_core import Model, Options, Progress, Reading, ReadOptions, Result


def fit_remotely(
    url: str,
    data: bytes,
    filename: str,
    read_options: ReadOptions,
    model: Model,
    options: Options,
    monitor: Callable[[Progress], None],
) -> tuple[Result, Reading]:
    query = {"filename": filename, **read_options.model_dump(exclude_none=True)}
    request = {"model": model.model_dump(mode="json"), "options": options.model_dump(mode="json")}
    try:
        with httpx.Client(base_url=url, timeout=httpx.Timeout(300, connect=10)) as client:
            table = _answer(client.post("/v1/tables", params=query, content=data))
            try:
                request["table"] = {"id": table["id"]}
                job = _answer(client.post("/v1/fits", json=request))
            finally:
                client.delete(f"/v1/tables/{table['id']}")
            return _result(client, job, monitor), Reading.model_validate(table["reading"])
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise click.ClickException(f"Cannot reach the service: {error}") from None


def _result(client: httpx.Client, job: Any, monitor: Callable[[Progress], None]) -> Result:
    path = f"/v1/fits/{job['id']}"
    try:
        while job["status"] in ("queued", "running"):
            job = _answer(client.get(path, headers={"Prefer": "wait=1"}))
            if job["progress"]:
                monitor(Progress.model_validate(job["progress"]))
    except KeyboardInterrupt:
        with contextlib.suppress(httpx.HTTPError):
            client.post(f"{path}/cancel")
        raise
    if job["status"] != "succeeded":
        raise click.ClickException(job["error"]["detail"] if job["error"] else "It was canceled.")
    return Result.model_validate(job["result"])


def _answer(response: httpx.Response) -> Any:
    if "json" not in response.headers.get("content-type", ""):
        raise click.ClickException(f"That is not an egm service (HTTP {response.status_code}).")
    if not response.is_success:
        raise click.ClickException(str(response.json().get("detail", response.reason_phrase)))
    return response.json()
