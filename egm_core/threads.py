"""Work spread over threads, with its outcomes in order so that sums of them never vary."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from functools import cache, lru_cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

_T = TypeVar("_T")
_R = TypeVar("_R")


def in_order(work: Callable[[_T], _R], items: Sequence[_T], threads: int) -> Iterator[_R]:
    if threads == 1 or len(items) == 1:
        yield from map(work, items)
        return
    context = copy_context()  # It holds NumPy's error state.
    yield from _workers(threads, os.getpid()).map(lambda one: context.copy().run(work, one), items)


@lru_cache(maxsize=1)
def _workers(threads: int, process: int) -> ThreadPoolExecutor:
    """Kept from one sweep to the next, but not across a fork, which leaves its threads behind."""
    return ThreadPoolExecutor(threads)


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS's own threads would make the digits depend on how many there are."""
    limit: AbstractContextManager[Any] = _pools().limit(limits=1)
    return limit


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
