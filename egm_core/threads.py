"""Work spread over threads, with its outcomes in order so that sums of them never vary."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

_T = TypeVar("_T")
_R = TypeVar("_R")


def in_order(work: Callable[[_T], _R], items: Sequence[_T], threads: int) -> Iterator[_R]:
    if threads == 1 or len(items) == 1:
        yield from map(work, items)
        return
    errors = np.geterr()  # A new thread would start from NumPy's defaults.
    with ThreadPoolExecutor(threads, initializer=lambda: np.seterr(**errors)) as pool:
        yield from pool.map(work, items)


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS's own threads would make the digits depend on how many there are."""
    limit: AbstractContextManager[Any] = _pools().limit(limits=1)
    return limit


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
