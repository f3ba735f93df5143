"""The page at /. It is plain files, and uses only the public API."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_HERE = Path(__file__).parent


def install(app: FastAPI) -> None:
    app.mount("/static", StaticFiles(directory=_HERE / "static", follow_symlink=True))
    app.add_api_route(
        "/", lambda: FileResponse(_HERE / "static" / "index.html"), include_in_schema=False
    )
