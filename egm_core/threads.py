"""Work spread over threads, with its outcomes in order so that sums of them never vary."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

_T = TypeVar("_T")
_R = TypeVar("_R")


def in_order(work: Callable[[_T], _R], items: Sequence[_T], threads: int) -> Iterator[_R]:
    if threads == 1 or len(items) == 1:
        yield from map(work, items)
        return
    context = copy_context()  # It holds NumPy's error state.
    yield from _helpers.pool(threads).map(lambda item: context.copy().run(work, item), items)


class _Helpers(threading.local):
    """Each caller's own, kept from one sweep to the next. A fork leaves them behind."""

    _made_for: tuple[int, int] | None = None

    def pool(self, threads: int) -> ThreadPoolExecutor:
        if self._made_for != (wanted := (threads, os.getpid())):
            self._made_for, self._pool = wanted, ThreadPoolExecutor(threads)
        return self._pool


class _BlasLimit:
    """The setting is usually the whole process's, so only the last to leave may restore it."""

    def __init__(self) -> None:
        self._lock, self._holders, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        """BLAS's own threads would make the digits depend on how many there are."""
        own = ExitStack()  # Some libraries have a setting for each thread.
        with self._lock:
            (own if self._holders else self._undo).enter_context(_libraries().limit(limits=1))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                own.close()
                self._holders -= 1
                if not self._holders:
                    self._undo.close()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_helpers = _Helpers()
one_blas_thread = _BlasLimit().held
