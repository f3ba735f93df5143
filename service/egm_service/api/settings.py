"""The EGM_* variables that only the API reads."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from egm_worker.settings import Settings

Positive = Annotated[int, Field(ge=1)]


class ApiSettings(Settings):
    api_keys: Annotated[str, Field(repr=False)] = ""  # KEY or NAME:KEY, separated by commas.
    api_key_file: Path | None = None  # More of them. It is made, with one key, if it is not there.
    allowed_hosts: str = ""  # Names beside localhost that a service without keys answers to.
    max_body_bytes: Positive = 200_000_000
    max_parse_seconds: Annotated[int, Field(ge=1, le=86_400)] = 600  # Of processor time.
    max_queued_jobs: Positive = 10_000
    max_queued_members: Positive = 1_000_000
    max_store_bytes: Annotated[int, Field(ge=0)] = 0
    webhook_hosts: str = ""  # HOST or HOST:PORT, separated by commas.
    webhook_secret: Annotated[
        str, Field(repr=False, pattern=r"^(whsec_[A-Za-z0-9+/]{32,}={0,2})?$")
    ] = ""

    @model_validator(mode="after")
    def _webhooks_can_be_signed(self) -> Self:
        if self.webhook_hosts and not self.webhook_secret:
            raise ValueError("EGM_WEBHOOK_HOSTS needs EGM_WEBHOOK_SECRET")
        return self


def entries(text: str) -> list[str]:
    return text.replace(",", " ").split()
