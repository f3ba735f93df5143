"""Who is asking. Each key's tenant sees only its own jobs, tables and batches."""

import contextlib
import os
import re
import secrets
from functools import partial
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from egm_service.api.problems import RefusedError
from egm_service.api.settings import ApiSettings, entries
from egm_worker.store.records import digest

DEFAULT_TENANT = "default"  # It owns what is made without keys.

_ENTRY = re.compile(r"(?:([\w.-]{1,64}):)?([\w.~+/=-]{16,})", re.ASCII)
_bearer = HTTPBearer(auto_error=False, description="Needed if the operator has set API keys.")


def tenants_by_key(settings: ApiSettings) -> dict[str, str]:
    """By the key's digest, so that looking one up takes no time that depends on the key."""
    text = settings.api_keys
    if path := settings.api_key_file:
        with (
            contextlib.suppress(FileExistsError),
            open(path, "x", opener=partial(os.open, mode=0o600)) as file,
        ):
            file.write(f"{DEFAULT_TENANT}:{secrets.token_urlsafe(32)}\n")
        if not (listed := path.read_text(encoding="utf-8-sig").strip()):
            raise ValueError("EGM_API_KEY_FILE is empty. Put a key in it, or delete it.")
        text += f" {listed}"
    tenants = {}
    for number, entry in enumerate(entries(text), start=1):
        if not (match := _ENTRY.fullmatch(entry)):
            raise ValueError(
                f"API key number {number} must be KEY or NAME:KEY, where KEY has at least 16 "
                "letters, digits and marks of -._~+/=."
            )
        hashed = digest(match[2].encode())
        tenants[hashed] = match[1] or f"key-{digest(hashed.encode())[:24]}"
    return tenants


async def _tenant(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> str:
    tenants: dict[str, str] = request.app.state.tenants
    if not tenants:
        return DEFAULT_TENANT
    if given and (tenant := tenants.get(digest(given.credentials.encode()))):
        return tenant
    raise RefusedError("unauthorized", "Send a valid API key, as 'Authorization: Bearer KEY'.")


Tenant = Annotated[str, Depends(_tenant)]
