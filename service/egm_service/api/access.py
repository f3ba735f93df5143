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
from egm_worker.logs import key_name
from egm_worker.store import Limits
from egm_worker.store.records import digest

DEFAULT_TENANT = "default"  # It owns what is made without keys.
NAME = "[A-Za-z0-9_.-]{1,64}"

_SHARE = 0.75  # Of the room that the other keys leave in the store, so that some is always left.
_ANY_NUMBER = 2**53
_ENTRY = re.compile(rf"(?:({NAME}):)?([\w.~+/=-]{{16,}})", re.ASCII)
_bearer = HTTPBearer(auto_error=False, description="Needed if the operator has set API keys.")


def _tenants_by_key(settings: ApiSettings) -> dict[str, str]:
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


class Keys:
    """The names that the keys stand for, and what each may do."""

    def __init__(self, settings: ApiSettings) -> None:
        self.tenants = _tenants_by_key(settings)
        self.names = sorted({*self.tenants.values()} or {DEFAULT_TENANT})
        self.shared = len(self.names) > 1
        self.operators = {*entries(settings.operators)} if self.tenants else {DEFAULT_TENANT}
        named = {"EGM_OPERATORS": entries(settings.operators), "EGM_QUOTAS": [*settings.quotas]}
        for setting, names in named.items():
            # It is not quoted, since a key may have been given in place of its name.
            if unknown := [k for k, name in enumerate(names, start=1) if name not in self.names]:
                raise ValueError(
                    f"Entry {unknown[0]} of {setting} is not the NAME of any NAME:KEY. "
                    f"The names are {', '.join(self.names)}."
                )
        self.limits = {name: self._limits(settings, name) for name in self.names}

    def _limits(self, settings: ApiSettings, name: str) -> Limits:
        quota = settings.quota_of(name)
        return Limits(
            quota.queued_jobs or _ANY_NUMBER,
            quota.queued_members or _ANY_NUMBER,
            quota.running_fits or 0,
            quota.stored_bytes or 0,
            quota.fit_seconds or 0,
            settings.max_store_bytes,
            _SHARE if self.shared else 1,
        )


async def _tenant(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> str:
    tenants: dict[str, str] = request.app.state.keys.tenants
    if not tenants:
        return DEFAULT_TENANT
    if given and (tenant := tenants.get(digest(given.credentials.encode()))):
        key_name.set(tenant)
        return tenant
    raise RefusedError("unauthorized", "Send a valid API key, as 'Authorization: Bearer KEY'.")


Tenant = Annotated[str, Depends(_tenant)]


async def _is_operator(request: Request, tenant: Tenant) -> bool:
    return tenant in request.app.state.keys.operators


IsOperator = Annotated[bool, Depends(_is_operator)]


def acting_for(name: str | None, tenant: str, is_operator: bool) -> str:
    """The tenant that a request names, if the caller may name it."""
    if name not in (None, tenant) and not is_operator:
        raise RefusedError("forbidden", "Only an operator's key may name another key.")
    return name or tenant
