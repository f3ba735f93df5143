"""What the service can fit, and whether it can fit it now."""

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from egm_core import Catalogue, catalogue
from egm_service.api.access import Tenant
from egm_service.api.answers import Health, Readiness
from egm_service.api.backend import Service
from egm_service.api.problems import RefusedError, declared

router = APIRouter(tags=["about"])


@router.get("/v1/models")
def list_models() -> Catalogue:
    """The families, and the 24 models with their equivalences."""
    return catalogue()


@router.get("/healthz")
async def get_health() -> Health:
    """The API process is alive."""
    return Health()


@router.get("/readyz", responses=declared(503))
def get_readiness(service: Service) -> Readiness:
    """Redis answers and a worker is taking jobs, so a fit submitted now can finish."""
    if not (
        workers := [worker for worker in service.overview.snapshot().workers if worker.processes]
    ):
        raise RefusedError("no_workers", "No worker is running. Jobs are kept until one starts.")
    return Readiness(workers=len(workers))


@router.get("/metrics", response_class=PlainTextResponse, responses=declared(401))
def get_metrics(request: Request, _: Tenant) -> PlainTextResponse:
    """For Prometheus."""
    text = generate_latest(request.app.state.metrics.registry)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
