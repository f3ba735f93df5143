"""Work spread over threads, with its outcomes in order so that sums of them never vary."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import ThreadpoolController

_T = TypeVar("_T")
_R = TypeVar("_R")


class Crew(NamedTuple):
    """Who does the pieces of a large pass. The pieces must not depend on it."""

    threads: int = 1
    # Called in the caller's thread after each piece of several. It may raise, to abandon the rest.
    check_in: Callable[[], object] = lambda: None

    def in_order(self, work: Callable[[_T], _R], items: Sequence[_T]) -> Iterator[_R]:
        if len(items) < 2:
            yield from map(work, items)
            return
        with closing(_shared_out(work, items, self.threads - 1)) as outcomes:
            for outcome in outcomes:
                self.check_in()
                yield outcome


ALONE = Crew()


def _shared_out(
    work: Callable[[_T], _R], items: Sequence[_T], helpers: int
) -> Generator[_R, None, None]:
    """The caller works too. If it only waited, its every waking would stall a helper."""
    if not helpers:
        yield from map(work, items)
        return
    outcomes: deque[Future[_R]] = deque(Future() for _ in items)
    waiting = deque(zip(items, outcomes, strict=True))

    def did_one() -> bool:
        try:
            item, outcome = waiting.popleft()
        except IndexError:
            return False
        try:
            outcome.set_result(work(item))
        except Exception as error:
            outcome.set_exception(error)
        return True

    def help_out() -> None:
        while did_one():
            pass

    try:
        for _ in range(min(helpers, len(items) - 1)):
            # The context holds NumPy's error state.
            _helpers.pool(helpers).submit(copy_context().run, help_out)
        while outcomes:
            if outcomes[0].done() or not did_one():
                yield outcomes.popleft().result()
    finally:
        waiting.clear()


class _Helpers(threading.local):
    """Each caller's own, kept from one sweep to the next. A fork leaves them behind."""

    _made_for: tuple[int, int] | None = None

    def pool(self, threads: int) -> ThreadPoolExecutor:
        if self._made_for != (wanted := (threads, os.getpid())):
            self._made_for = wanted
            self._pool = ThreadPoolExecutor(threads)
        return self._pool


class _BlasLimit:
    """The setting is usually the whole process's, so only the last to leave may restore it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._undo = ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        """BLAS's own threads would make the digits depend on how many there are."""
        of_thread = ExitStack()  # Some libraries have a setting for each thread.
        with self._lock:
            for library in _libraries():  # Its `limit` is slow beside a small fit.
                if (before := library.get_num_threads()) != 1:
                    (of_thread if self._holders else self._undo).callback(
                        library.set_num_threads, before
                    )
                    library.set_num_threads(1)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                of_thread.close()
                self._holders -= 1
                if not self._holders:
                    self._undo.close()


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


_helpers = _Helpers()
one_blas_thread = _BlasLimit().held
