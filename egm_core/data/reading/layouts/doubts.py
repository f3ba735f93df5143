"""One refusal for all that is in doubt: take each doubt's likeliest remedy, and read on."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from egm_core.data.reading.frame import Frame
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.schema import Doubt, ReadOptions, listed
from egm_core.schema.errors import EgmError

Read = TypeVar("Read")

_MOST_DOUBTS = 10  # Each costs another reading of the frame.


def followed(options: ReadOptions, remedy: Mapping[str, Any]) -> ReadOptions:
    """A list extends what was given, and any other value replaces it."""
    changes = {
        name: list(dict.fromkeys(listed(getattr(options, name)) + value))
        if isinstance(value, list)
        else value
        for name, value in remedy.items()
    }
    given = {name: getattr(options, name) for name in ReadOptions.model_fields}
    return ReadOptions(**given | changes)


def read_or_refuse(frame: Frame, options: ReadOptions, read: Callable[[Roles], Read]) -> Read:
    """What `read` gives. Its refusal gains every doubt that would come next, and a preview."""
    roles = Roles(frame.copy(), options)
    try:
        return read(roles)
    except EgmError as error:
        error.preview = roles.account()["preview"]  # So that a client can offer the roles.
        doubts = error.doubts or [Doubt(message=str(error))]
        with _words_restored(frame):
            doubts = doubts + list(_later_doubts(frame, options, doubts[-1], read))
        error.doubts = list(map(_with_options, doubts))
        error.args = (" ".join(doubt.message for doubt in doubts),)
        raise


def _later_doubts(
    frame: Frame, options: ReadOptions, doubt: Doubt, read: Callable[[Roles], Any]
) -> Iterator[Doubt]:
    for _ in range(_MOST_DOUBTS):
        if not doubt.remedies:
            return
        options = followed(options, doubt.remedies[0])
        try:
            read(Roles(frame.copy(), options))
        except EgmError as error:
            if not error.doubts or error.doubts[-1] == doubt:
                return
            doubt = error.doubts[-1]
            yield doubt
        else:
            return


@contextmanager
def _words_restored(frame: Frame) -> Iterator[None]:
    """A remedy may mark words as missing, and a frame's copies share their words."""
    kinds = {words: words.kinds.copy() for words in {c.words for c in frame.columns} if words}
    yield
    for words, earlier in kinds.items():
        words.kinds = earlier


def _with_options(doubt: Doubt) -> Doubt:
    """Those that its message and its remedies name."""
    named = re.findall(r"`(\w+)`", doubt.message) + [name for own in doubt.remedies for name in own]
    options = [name for name in dict.fromkeys(named) if name in ReadOptions.model_fields]
    return doubt.model_copy(update={"options": options})
