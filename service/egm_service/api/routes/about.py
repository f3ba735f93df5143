"""What the service can fit, and whether it can fit it now."""

from fastapi import APIRouter

from egm_core import Catalogue, catalogue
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
    if not (workers := service.leases.live_workers()):
        raise RefusedError("no_workers", "No worker is running. Jobs are kept until one starts.")
    return Readiness(workers=len(workers))
