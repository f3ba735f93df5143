"""Assemble the application, and serve it."""

import socket
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from egm_service.api import problems, spec
from egm_service.api.backend import Backend
from egm_service.api.guards import Guards
from egm_service.api.routes import about, fits, tables
from egm_service.api.settings import ApiSettings


def create_app(settings: ApiSettings) -> FastAPI:
    """It connects to nothing until it is started."""
    backend = Backend(settings)
    app = FastAPIOffline(
        title="egm",
        summary="Fit Exponential Geometric Models to tables of counts.",
        version=version("egm-service"),
        redoc_url=None,
        lifespan=lambda _: backend.running(),
        generate_unique_id_function=lambda route: route.name,
        responses=problems.declared(403),
    )
    app.state.backend = backend
    for module in (fits, tables, about):
        app.include_router(module.router)
    app.add_middleware(Guards, settings=settings)
    problems.install(app)
    spec.install(app)
    return app


def serve(settings: ApiSettings, listener: socket.socket) -> None:
    app = create_app(settings)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            app.state.backend.changes.close()
            await super().shutdown(sockets)

    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=10)
    Server(config).run([listener])
