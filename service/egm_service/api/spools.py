"""Bodies and answers. A large one waits in a temporary file, and not in memory."""

import contextlib
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from tempfile import SpooledTemporaryFile

import anyio
from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from egm_service.api.problems import RefusedError
from egm_service.api.turns import Turns

_IN_MEMORY_BYTES = 256_000
_SILENT_SECONDS = 60


class Spool(SpooledTemporaryFile[bytes]):
    def __init__(self, data: bytes = b"") -> None:
        super().__init__(_IN_MEMORY_BYTES)
        self.write(data)

    @property
    def size(self) -> int:
        return self.seek(0, os.SEEK_END)

    def write_all(self, pieces: Iterable[bytes]) -> None:
        for piece in pieces:  # Before Python 3.14, `writelines` would hold them all in memory.
            self.write(piece)

    def pieces(self) -> Iterator[bytes]:
        self.seek(0)
        while piece := self.read(_IN_MEMORY_BYTES):
            yield piece

    def taken(self) -> bytes:
        """All of it, for the last time."""
        with self:
            return b"".join(self.pieces())

    def response(self, media_type: str, headers: dict[str, str] | None = None) -> Response:
        if self.size <= _IN_MEMORY_BYTES:
            return Response(self.taken(), headers=headers, media_type=media_type)

        def sent() -> Iterator[bytes]:
            with self:
                yield from self.pieces()

        headers = (headers or {}) | {"Content-Length": str(self.size)}
        return StreamingResponse(sent(), headers=headers, media_type=media_type)


@contextlib.asynccontextmanager
async def received(
    request: Request, tenant: str, on_disk: Turns, most_bytes: int | None
) -> AsyncIterator[Spool]:
    """The request's body. A large one is read on only when it has one of the places on disk."""
    async with contextlib.AsyncExitStack() as stack:
        body = stack.enter_context(Spool())
        size = 0
        parts = request.stream()
        _check_size(int(request.headers.get("content-length", 0)), most_bytes)
        while True:
            with anyio.move_on_after(_SILENT_SECONDS) as waiting:
                part = await anext(parts, b"")
            if waiting.cancelled_caught:
                raise RefusedError("malformed_request", "The body stopped coming.")
            if not part:
                break
            if size <= _IN_MEMORY_BYTES < size + len(part):
                await stack.enter_async_context(on_disk.taken(tenant))
            _check_size(size := size + len(part), most_bytes)
            body.write(part)
        yield body


def _check_size(size: int, most: int | None) -> None:
    if most and size > most:
        raise RefusedError(
            "body_too_large",
            f"The body is past this path's limit of {most:,} bytes. Send less at a time.",
        )
