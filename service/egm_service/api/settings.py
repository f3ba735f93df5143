"""The EGM_* variables that only the API reads."""

from typing import Annotated

from pydantic import Field

from egm_worker.settings import Settings


class ApiSettings(Settings):
    allowed_hosts: str = ""  # Names beside localhost, separated by commas.
    max_body_bytes: Annotated[int, Field(ge=1)] = 100_000_000

    @property
    def host_names(self) -> set[str]:
        return {"localhost", *self.allowed_hosts.lower().replace(",", " ").split()}
