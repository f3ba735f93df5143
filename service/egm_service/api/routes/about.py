"""What the service can fit, and whether it can fit it now."""

import contextlib

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from redis import RedisError

from egm_core import Catalogue, catalogue
from egm_service.api.access import IsOperator, Tenant
from egm_service.api.answers import Health, Readiness
from egm_service.api.backend import Backend
from egm_service.api.problems import RefusedError, declared

router = APIRouter(tags=["about"])


@router.get("/v1/models", responses=declared(422))
def list_models() -> Catalogue:
    """The families, and the 24 models with their equivalences."""
    return catalogue()


@router.get("/healthz")
async def get_health() -> Health:
    """The API process is alive."""
    return Health()


@router.get("/readyz", responses=declared(503))
async def get_readiness(request: Request) -> Readiness:
    """Redis answers, it and the disks have room, and a worker is taking jobs: a fit can finish."""
    service: Backend = request.app.state.backend
    if lack := service.disks.lack():
        raise RefusedError("disk_full", lack)
    health = await service.watch.health(writing=True)
    if health.is_full:
        raise RefusedError("store_full", "The store is full. Delete jobs, batches or tables.")
    if not health.nodes:
        raise RefusedError("no_workers", "No worker is running. Jobs are kept until one starts.")
    return Readiness(workers=len(health.nodes))


@router.get("/metrics", response_class=PlainTextResponse, responses=declared(401))
async def get_metrics(request: Request, tenant: Tenant, operator: IsOperator) -> PlainTextResponse:
    """For Prometheus. An operator's key sees every key's figures, and another only its own."""
    service: Backend = request.app.state.backend
    state = None
    names = {tenant}
    with contextlib.suppress(RedisError):
        state = await service.watch.health(), await service.watch.snapshot()
        names = {*service.keys.names, *state[1].tenants} if operator else names
    # Until there is an operator, any key may be the one that monitors the service.
    totals = operator or not service.keys.operators
    named = sorted(names) if service.keys.operators else []
    text = request.app.state.metrics.text(state, named, totals=totals)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
