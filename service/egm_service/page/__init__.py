"""The page at /. It is plain files, and uses only the public API."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_STATIC = Path(__file__).parent / "static"
# A browser asks each time whether a file has changed, and so never mixes two releases' scripts.
_FRESH = {"Cache-Control": "no-cache"}
_POLICY = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'"


class _Files(StaticFiles):
    def file_response(self, *arguments: Any, **keywords: Any) -> Response:
        response = super().file_response(*arguments, **keywords)
        response.headers.update(_FRESH)
        return response


def _index() -> Response:
    headers = _FRESH | {"Content-Security-Policy": _POLICY}
    return FileResponse(_STATIC / "index.html", headers=headers)


def install(app: FastAPI) -> None:
    app.mount("/static", _Files(directory=_STATIC, follow_symlink=True))
    app.add_api_route("/", _index, include_in_schema=False)
