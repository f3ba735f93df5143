"""Work on a running service, through its public API."""

import contextlib
import os
from collections.abc import Callable
from typing import Any, Literal

import click
import httpx
from pydantic_core import to_jsonable_python

from egm_core import Progress, Reading
from egm_service.cli.inputs import Source


class Remote:
    def __init__(self, url: str, source: Source, monitor: Callable[[Progress], None]) -> None:
        self._url, self._source, self._monitor = url, source, monitor

    def run(self, resource: Literal["fits", "comparisons"], **request: Any) -> tuple[Any, Reading]:
        """The job or the comparison, once it has succeeded. The upload is not kept."""
        source = self._source
        query = {"filename": source.name, **source.options.model_dump(exclude_none=True)}
        headers = (
            {"Authorization": f"Bearer {key}"} if (key := os.environ.get("EGM_API_KEY")) else {}
        )
        try:
            with httpx.Client(
                base_url=self._url, headers=headers, timeout=httpx.Timeout(300, connect=10)
            ) as client:
                table = _answer(client.post("/v1/tables", params=query, content=source.data))
                try:
                    request["table"] = {"id": table["id"], **source.covariates}
                    work = _answer(client.post(f"/v1/{resource}", json=to_jsonable_python(request)))
                finally:
                    client.delete(f"/v1/tables/{table['id']}")
                return self._ended(client, resource, work), Reading.model_validate(table["reading"])
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise click.ClickException(f"Cannot reach the service: {error}") from None

    def _ended(self, client: httpx.Client, resource: str, work: Any) -> Any:
        try:
            while work["status"] in ("queued", "running"):
                work = _answer(
                    client.get(f"/v1/{resource}/{work['id']}", headers={"Prefer": "wait=1"})
                )
                if work.get("progress"):
                    self._monitor(Progress.model_validate(work["progress"]))
        except KeyboardInterrupt:
            with contextlib.suppress(httpx.HTTPError):
                client.post(
                    f"/v1/{'fits' if resource == 'fits' else 'batches'}/{work['id']}/cancel"
                )
            raise
        if work["status"] != "succeeded":
            raise click.ClickException(
                work["error"]["detail"] if work.get("error") else "It was canceled."
            )
        return work


def _answer(response: httpx.Response) -> Any:
    if "json" not in response.headers.get("content-type", ""):
        raise click.ClickException(f"That is not an egm service (HTTP {response.status_code}).")
    if not response.is_success:
        raise click.ClickException(str(response.json().get("detail", response.reason_phrase)))
    return response.json()
