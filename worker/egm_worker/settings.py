"""The EGM_* variables that the workers and the API share."""

from typing import Annotated

from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from egm_worker.addresses import read_url


class Settings(BaseSettings):
    # An error must not print the URL, which may hold a password.
    model_config = SettingsConfigDict(
        env_prefix="EGM_", env_ignore_empty=True, hide_input_in_errors=True, allow_inf_nan=False
    )

    redis_url: Annotated[str, Field(repr=False)]
    lease_seconds: Annotated[float, Field(ge=1, le=86_400)] = 20
    retention_seconds: Annotated[float, Field(ge=1, le=1e11)] | None = None
    fit_memory_bytes: Annotated[int, Field(ge=1)] | None = None

    @field_validator("redis_url")
    @classmethod
    def _can_be_read(cls, url: str) -> str:
        read_url(url)
        return url

    @property
    def tick_seconds(self) -> float:
        """How often leases are renewed and swept."""
        return self.lease_seconds / 10
