"""Assemble the application, and serve it."""

import contextlib
import resource
import socket
from importlib.metadata import version

import uvicorn
from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline

from egm_core.runtime.threads import one_blas_thread
from egm_service import page
from egm_service.api import problems, spec
from egm_service.api.access import Keys
from egm_service.api.backend import Backend
from egm_service.api.exchanges import Exchanges
from egm_service.api.guards import Guards
from egm_service.api.metrics import Metrics
from egm_service.api.naming import NamedFits
from egm_service.api.parameters import refuse_unknown
from egm_service.api.routes import (
    about,
    batches,
    downloads,
    fits,
    names,
    predictions,
    results,
    tables,
    usage,
)
from egm_service.api.settings import ApiSettings

_OPEN_FILES = 65_536


def create_app(settings: ApiSettings) -> FastAPI:
    """It connects to nothing until it is started."""
    backend = Backend(settings, keys := Keys(settings))
    app = FastAPIOffline(
        title="egm",
        summary="Fit Exponential Geometric Models to tables of counts.",
        version=version("egm-service"),
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=lambda _: backend.running(),
        generate_unique_id_function=lambda route: route.name,
        responses=problems.declared(403),
    )
    app.state.backend = backend
    app.state.keys = keys
    app.state.metrics = Metrics()
    for module in (fits, results, predictions, batches, downloads, tables, names, usage, about):
        app.include_router(module.router, dependencies=[Depends(refuse_unknown)])
    page.install(app)
    app.add_middleware(NamedFits)
    app.add_middleware(Guards, settings=settings, keyed=bool(keys.tenants))
    app.add_middleware(Exchanges, seconds=app.state.metrics.request_seconds)
    problems.install(app)
    spec.install(app)
    return app


def serve(settings: ApiSettings, listener: socket.socket) -> None:
    app = create_app(settings)
    # Each waiting client is an open file, and the usual allowance is 1,024 or fewer.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (10_240, _OPEN_FILES, hard):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (soft := max(soft, min(wanted, _OPEN_FILES)), hard)
            )

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            app.state.backend.changes.close()
            await super().shutdown(sockets)

    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=10)
    with one_blas_thread():
        app.state.backend.helpers.start()
        Server(config).run([listener])
