"""What each key uses, and an operator's way to stop it."""

from typing import Annotated

from fastapi import APIRouter, Path

from egm_service.api import idempotency
from egm_service.api.access import NAME, IsOperator, Tenant, acting_for
from egm_service.api.answers import Canceled, KeyUsage, Usage
from egm_service.api.backend import Service
from egm_service.api.parameters import IdempotencyKey
from egm_service.api.problems import RefusedError, declared
from egm_worker.store import Filter, JobStatus, Listing
from egm_worker.store.admitting import answered_once
from egm_worker.store.overview import IDLE
from egm_worker.store.records import Kind

router = APIRouter(prefix="/v1", tags=["keys"], responses=declared(401, 422, 503))

_OPEN = Filter(statuses=(JobStatus.QUEUED, JobStatus.RUNNING))
_WORK: tuple[Kind, ...] = ("job", "batch", "prediction")


@router.get("/usage")
def get_usage(tenant: Tenant, operator: IsOperator, service: Service) -> Usage:
    """What this key uses, and its quota. An operator's key sees every key."""
    uses = service.overview.snapshot().tenants
    names = sorted({*service.keys.names, *uses}) if operator else [tenant]
    return Usage(
        keys=[
            KeyUsage(
                key=name,
                queued_jobs=use.jobs,
                queued_members=use.members,
                running_fits=use.running,
                stored_bytes=use.stored,
                reserved_bytes=use.reserved,
                worker_seconds=use.seconds,
                quota=service.settings.quota_of(name),
                **use.ended,
            )
            for name in names
            for use in [uses.get(name, IDLE)]
        ]
    )


@router.post("/keys/{name}/cancel", responses=declared(404))
def cancel_key(
    name: Annotated[str, Path(pattern=f"^{NAME}$")],
    tenant: Tenant,
    operator: IsOperator,
    service: Service,
    idempotency_key: IdempotencyKey = None,
) -> Canceled:
    """Stop all the work of the key with this name. Only an operator's key may name another."""
    owner = acting_for(name, tenant, operator)
    if owner not in (*service.keys.names, *service.overview.snapshot().tenants):
        raise RefusedError("not_found", f"No key is named {name!r}. /v1/usage lists the names.")

    def cancel_all() -> str:
        listings = (Listing(service.connection, kind, owner, _OPEN) for kind in _WORK)
        return str(sum(listing.end("cancel").done for listing in listings))

    # A repeat must not stop the work that has come since.
    admission = idempotency.keyed(service.admission(tenant), idempotency_key, "cancel_key", name)
    return Canceled(canceled=int(answered_once(service.connection, admission, cancel_all)))
