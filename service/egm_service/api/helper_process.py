"""A process that computes for the API, one request at a time."""

import contextlib
import io
import signal
from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection as Pipe
from typing import NamedTuple

from egm_service.api.desk import Desk, OutgrownError, Stores, Work
from egm_service.api.problems import Problem, problem_for
from egm_service.api.settings import ApiSettings
from egm_worker import memory
from egm_worker.logs import configure_logging, key_name, request_id
from egm_worker.store.connection import Connection, Lane

_PIECE_BYTES = 1_000_000


class Errand(NamedTuple):
    work: Work
    tenant: str
    allowance: float
    log_fields: tuple[str | None, str | None]  # The request's id and its key's name.
    is_fit_wanted: bool  # Whether the API asks for the fit that the work makes ready.


class Reply(NamedTuple):
    problem: Problem | None
    outgrown: bool
    to_wake: list[Lane]  # The API sends the messages, and so a helper needs no Celery.
    packed_fit: bytes | None


def send_pieces(pipe: Pipe, pieces: Iterable[bytes | memoryview]) -> None:
    for piece in pieces:
        pipe.send_bytes(piece)
    pipe.send_bytes(b"")


def pieces_from(pipe: Pipe) -> Iterator[bytes]:
    return iter(pipe.recv_bytes, b"")


def serve(pipe: Pipe, settings: ApiSettings) -> None:
    """An Errand and a body come in, and a Reply and an answer go out."""
    memory.yield_first()
    configure_logging()
    to_wake: list[Lane] = []
    stores = Stores(Connection(settings.redis_url, to_wake.append), settings)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            _serve_one(pipe, stores, to_wake)
            to_wake.clear()


def _serve_one(pipe: Pipe, stores: Stores, to_wake: list[Lane]) -> None:
    """Do one errand within the limit on processor time, and send its reply and then its answer."""
    errand: Errand = pipe.recv()
    (body := io.BytesIO()).writelines(pieces_from(pipe))
    request_id.set(errand.log_fields[0])
    key_name.set(errand.log_fields[1])
    answer = b""
    problem = None
    outgrown = False
    # SIGPROF ends it even inside a C library.
    signal.setitimer(signal.ITIMER_PROF, stores.settings.max_parse_seconds)
    desk = Desk(stores, errand.tenant, body.getvalue(), errand.allowance)
    try:
        answer = errand.work(desk)
    except OutgrownError:
        outgrown = True
    except Exception as error:
        problem = problem_for(error)
    signal.setitimer(signal.ITIMER_PROF, 0)
    wanted = desk.ready_fit if errand.is_fit_wanted else None
    packed_fit = wanted.packed() if wanted and stores.ready.has_room() else None
    del desk
    pipe.send(Reply(problem, outgrown, to_wake, packed_fit))
    starts = range(0, len(answer), _PIECE_BYTES)
    view = memoryview(answer)
    send_pieces(pipe, (view[start : start + _PIECE_BYTES] for start in starts))
