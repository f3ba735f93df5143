"""Several pieces of work that take turns on one thread, so that like errands are done as one.

A small fit's time goes to the calls into NumPy, and hardly grows with the size of the arrays.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple, TypeVar

from greenlet import getcurrent, greenlet

_T = TypeVar("_T")


class _Member(NamedTuple):
    leader: greenlet
    own_clock: bool


_member: ContextVar[_Member | None] = ContextVar("member", default=None)
_waited: ContextVar[float] = ContextVar("waited", default=0.0)


def clock() -> float:
    """Seconds, less those that other fits have taken."""
    return time.perf_counter() - _waited.get()


def has_company() -> bool:
    return _member.get() is not None


def shared(do: Callable[[list[_T]], None], kind: Hashable, errand: _T) -> bool:
    """Wait for others of its kind. True if `do` has then done them all, False if none came."""
    member, began = _member.get(), clock()
    assert member
    seconds = member.leader.switch((do, kind), errand)
    if member.own_clock:
        _waited.set(_waited.get() + clock() - began - (seconds or 0))
    return seconds is not None


def together(
    works: Sequence[Callable[[], _T]], *, own_clocks: bool = False, seconds: float = math.inf
) -> dict[int, _T]:
    """The outcomes by position. Those that are unfinished after so many seconds are left out."""
    members, end = [greenlet(work) for work in works], time.perf_counter() + seconds
    for member in members:
        member.gr_context = context = copy_context()
        context.run(_member.set, _Member(getcurrent(), own_clocks))
    outcomes: dict[int, _T] = {}
    answers: dict[int, tuple[Any, ...]] = dict.fromkeys(range(len(works)), ())
    try:
        while answers:
            waiting = defaultdict[Any, dict[int, Any]](dict)
            for k in sorted(answers):
                if time.perf_counter() > end:
                    return outcomes
                said = members[k].switch(*answers.pop(k))
                if members[k].dead:
                    outcomes[k] = said
                else:
                    waiting[said[0]][k] = said[1]
            for (do, _), errands in waiting.items():
                share = None
                if len(errands) > 1:
                    began = time.perf_counter()
                    do(list(errands.values()))
                    share = (time.perf_counter() - began) / len(errands)
                answers |= dict.fromkeys(errands, (share,))
        return outcomes
    finally:
        for member in filter(None, members):  # So that each lets go of what it holds.
            member.throw()
