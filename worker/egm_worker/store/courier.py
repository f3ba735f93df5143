"""Errands to Redis that a fit must not wait long for, since its time limit runs meanwhile."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

_T = TypeVar("_T")

_PATIENCE_SECONDS = 0.1


class Courier(Generic[_T]):
    """It runs one errand at a time, in a thread."""

    def __init__(self, meanwhile: _T) -> None:
        self._latest = meanwhile
        self._away: Future[_T] | None = None

    def send(self, errand: Callable[[], _T]) -> _T:
        """The errand's answer if it comes soon, and otherwise the latest that there is.

        While an earlier errand is still away, this one is dropped. An error is raised once, by
        whichever call finds it.
        """
        if self._collect():
            away = Future[_T]()
            self._away = away
            threading.Thread(target=_run, args=(errand, away), daemon=True).start()
            wait([away], _PATIENCE_SECONDS)
            self._collect()
        return self._latest

    def _collect(self) -> bool:
        """Whether it is free."""
        if self._away and self._away.done():
            back = self._away
            self._away = None
            self._latest = back.result()
        return self._away is None


def _run(errand: Callable[[], _T], outcome: Future[_T]) -> None:
    try:
        outcome.set_result(errand())
    except Exception as error:
        outcome.set_exception(error)
