"""The EGM_* variables that only the API reads."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator
from standardwebhooks import Webhook

from egm_core.runtime.machine import all_memory
from egm_core.schema.base import Strict
from egm_worker.settings import Settings

LEAST_API_BYTES = 700_000_000

_LEAST_STORE_BYTES = 2_000_000  # An empty Redis takes half of this.

Positive = Annotated[int, Field(ge=1, le=2**53)]
Seconds = Annotated[float, Field(gt=0, le=1e9)]


class Quota(Strict):
    """What one key may have. Null is no limit."""

    queued_jobs: Positive | None = None
    queued_members: Positive | None = None
    """Batch members and replicates that have not ended."""
    running_fits: Positive | None = None
    stored_bytes: Positive | None = None
    fit_seconds: Seconds | None = None


class ApiSettings(Settings):
    api_keys: Annotated[str, Field(repr=False)] = ""  # KEY or NAME:KEY, separated by commas.
    api_key_file: Path | None = None  # More of them. It is made, with one key, if it is not there.
    operators: str = ""  # The names whose keys see and cancel everyone's work.
    allowed_hosts: str = ""  # Names beside localhost that a service without keys answers to.
    api_memory_bytes: Annotated[int, Field(ge=LEAST_API_BYTES)] = Field(
        default_factory=lambda: max(LEAST_API_BYTES, all_memory() * 3 // 4)
    )
    data_dir: Path | None = None  # Where Redis writes, if that is on this machine.
    max_body_bytes: Positive = 200_000_000
    max_parse_seconds: Annotated[int, Field(ge=1, le=86_400)] = 600  # Of processor time.
    max_store_bytes: Annotated[int, Field(ge=0, le=2**53)] = 0
    # Every key's quota, and by name the exceptions.
    max_queued_jobs: Positive = 10_000
    max_queued_members: Positive = 1_000_000
    max_running_fits: Positive | None = None
    max_key_bytes: Positive | None = None
    max_fit_seconds: Seconds | None = None
    quotas: dict[str, Quota] = {}
    webhook_hosts: str = ""  # HOST or HOST:PORT, separated by commas.
    webhook_secret: Annotated[
        str, Field(repr=False, pattern=r"^(whsec_[A-Za-z0-9+/]{32,}={0,2})?$")
    ] = ""

    def quota_of(self, tenant: str) -> Quota:
        usual = Quota.model_construct(
            queued_jobs=self.max_queued_jobs,
            queued_members=self.max_queued_members,
            running_fits=self.max_running_fits,
            stored_bytes=self.max_key_bytes,
            fit_seconds=self.max_fit_seconds,
        )
        of_tenant = self.quotas.get(tenant, Quota())
        return usual.model_copy(update=of_tenant.model_dump(exclude_unset=True))

    @field_validator("max_store_bytes")
    @classmethod
    def _holds_something(cls, size: int) -> int:
        if 0 < size < _LEAST_STORE_BYTES:
            raise ValueError(f"must be at least {_LEAST_STORE_BYTES:,}, or 0 for no limit")
        return size

    @field_validator("webhook_hosts")
    @classmethod
    def _are_hosts(cls, text: str) -> str:
        if any(re.search("[/@*]", entry) for entry in entries(text)):
            raise ValueError("must list HOST or HOST:PORT, with no scheme, path or wildcard")
        return text

    @model_validator(mode="after")
    def _webhooks_can_be_signed(self) -> Self:
        if self.webhook_hosts and not self.webhook_secret:
            raise ValueError("EGM_WEBHOOK_HOSTS needs EGM_WEBHOOK_SECRET")
        if self.webhook_secret:
            try:
                Webhook(self.webhook_secret)
            except ValueError:
                raise ValueError("EGM_WEBHOOK_SECRET is not base64 after whsec_") from None
        return self


def entries(text: str) -> list[str]:
    return text.replace(",", " ").split()
