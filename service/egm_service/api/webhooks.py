"""Signed notices that a job or a batch has ended, to the Standard Webhooks specification."""

import asyncio
import contextlib
import json
import logging
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx
from fastapi.concurrency import run_in_threadpool
from redis import RedisError
from standardwebhooks import Webhook

from egm_core import EgmError
from egm_service.api.settings import ApiSettings, entries
from egm_worker.store import Delivery, Overview
from egm_worker.timestamps import timestamp

_RETRY_SECONDS = (1, 5, 30, 300, 1_800, 7_200, 18_000, 36_000, 36_000)
_TIMEOUT_SECONDS = 10
_AT_ONCE = 50
_PATHS = {"fit": "fits", "batch": "batches", "comparison": "comparisons"}

log = logging.getLogger("egm.webhooks")


class CallbackError(EgmError):
    code = "invalid_callback"


def check_url(text: str, settings: ApiSettings) -> None:
    if not settings.webhook_hosts:
        raise CallbackError(
            "Webhooks are off until the operator sets EGM_WEBHOOK_HOSTS.", ("callback_url",)
        )
    if not _is_listed(text, settings):
        raise CallbackError(
            "A callback must be an http or https URL with no password in it, on a host and port "
            "that the operator has listed in EGM_WEBHOOK_HOSTS.",
            ("callback_url",),
        )


def _is_listed(text: str, settings: ApiSettings) -> bool:
    """A host that is listed without a port has only its scheme's usual one."""
    try:
        url = httpx.URL(text)  # The parser that will send it.
        host = url.netloc.decode()
        port = url.port or {"http": 80, "https": 443}[url.scheme]
    except (httpx.InvalidURL, KeyError, ValueError):
        return False
    names = {host} if url.port else {host, f"{host}:{port}"}
    plain = url.scheme in ("http", "https") and not url.userinfo
    return plain and not names.isdisjoint(entries(settings.webhook_hosts.lower()))


async def deliver_for_ever(overview: Overview, settings: ApiSettings) -> None:
    # No proxy is taken from the environment, but the system's certificates are, and SSL_CERT_FILE.
    (trusted := httpx.create_ssl_context(trust_env=False)).load_default_certs()
    async with (
        httpx.AsyncClient(verify=trusted, trust_env=False, timeout=_TIMEOUT_SECONDS) as client,
        asyncio.TaskGroup() as group,
    ):
        sending: set[asyncio.Task[None]] = set()
        while True:
            due = []
            with contextlib.suppress(RedisError):
                due = await run_in_threadpool(
                    overview.due_deliveries, _AT_ONCE - len(sending), 2 * _TIMEOUT_SECONDS
                )
            for delivery in due:
                sending.add(
                    task := group.create_task(_deliver(client, overview, settings, delivery))
                )
                task.add_done_callback(sending.discard)
            await asyncio.sleep(0.02 if due else 0.3)


async def _deliver(
    client: httpx.AsyncClient, overview: Overview, settings: ApiSettings, delivery: Delivery
) -> None:
    """One attempt. A failure is tried again later, unless the receiver answers 410."""
    outcome = "host_not_listed"
    retry = None
    if _is_listed(delivery.url, settings):
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                status, asked = await _post(client, settings.webhook_secret, delivery)
        except Exception as error:  # One receiver's oddity must not stop the others' notices.
            status = 0
            asked = 0
            outcome = type(error).__name__
        outcome = str(status or outcome)
        if status // 100 != 2 and status != 410 and delivery.attempts <= len(_RETRY_SECONDS):
            retry = max(_RETRY_SECONDS[delivery.attempts - 1], min(asked, _RETRY_SECONDS[-1]))
    log.info("webhook_sent", extra={"job": delivery.id, "outcome": outcome, "retry_in": retry})
    with contextlib.suppress(RedisError):  # It then comes due again.
        await run_in_threadpool(overview.settle, delivery, retry)


async def _post(client: httpx.AsyncClient, secret: str, delivery: Delivery) -> tuple[int, int]:
    """The answer's status, and the seconds that it asks to be left alone."""
    message_id = f"msg_{delivery.id}"
    now = datetime.now(UTC)
    body = json.dumps(
        {
            "type": f"{delivery.kind}.{delivery.status}",
            "timestamp": timestamp(datetime.fromtimestamp(delivery.ended_at / 1000, UTC)),
            "data": {
                "id": delivery.id,
                "status": delivery.status,
                "path": f"/v1/{_PATHS[delivery.kind]}/{delivery.id}",
            },
        }
    )
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, now, body),
    }
    # Redirects are not followed, and the answer's body is not read.
    async with client.stream("POST", delivery.url, content=body, headers=headers) as response:
        return response.status_code, _seconds_in(response.headers.get("retry-after", ""))


def _seconds_in(retry_after: str) -> int:
    """It is a number or a date."""
    with contextlib.suppress(ValueError, OverflowError):
        if retry_after.isdecimal():
            return int(retry_after)
        then = parsedate_to_datetime(retry_after)
        return round(then.replace(tzinfo=then.tzinfo or UTC).timestamp() - time.time())
    return 0
