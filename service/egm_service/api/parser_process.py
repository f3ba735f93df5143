"""A process that parses and stores bodies for the API, one at a time."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NamedTuple

from egm_service.api.intake import Intake
from egm_service.api.problems import Problem, problem_for
from egm_service.api.settings import ApiSettings
from egm_worker import broker
from egm_worker.logs import configure_logging, request_id


class Reply(NamedTuple):
    answer: str | Problem  # The id of what was stored, or why nothing was.
    processor_seconds: float


def serve(pipe: Connection, settings: ApiSettings) -> None:
    """A Submission with its request's id comes in, then the body, and a Reply goes out."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the API first ends its requests.
    threading.Thread(target=_end_with_the_api, daemon=True).start()
    # When memory runs out, Linux is to kill this process rather than the API or Redis.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    configure_logging()
    intake = Intake(broker.connect(broker.make_celery(settings), settings), settings)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(_reply(pipe, intake, settings.max_parse_seconds))


def _reply(pipe: Connection, intake: Intake, most_seconds: float) -> Reply:
    (submission, request), body = pipe.recv(), pipe.recv_bytes()
    request_id.set(request)
    began = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, most_seconds)  # SIGPROF ends it even inside a C library.
    answer: str | Problem
    try:
        answer = intake.accept(submission, body)
    except Exception as error:
        answer = problem_for(error)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return Reply(answer, time.process_time() - began)


def _end_with_the_api() -> None:
    """Also when it is killed, and in the middle of a body."""
    api = multiprocessing.parent_process()
    assert api is not None
    wait([api.sentinel])
    os._exit(0)
