"""Whether numbers at the two ends of a network's edges stand for the same nodes."""

import re

from egm_core.data.reading import names
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts.roles import Roles

_SHARED_LETTERS = 3  # As caller and callee have, or citing and cited.
_NO_KIND = re.compile(r"(id|no|nr|number|code|index)$|\d+")


def check_one_kind_of_node(roles: Roles) -> None:
    """Refuse ends such as person_id and event_id, each numbered from 1, until `two_mode` says."""
    ends = roles["row"] + roles["column"]
    if roles.expected != "edges" or roles.options.two_mode is not None or len(ends) != 2:
        return
    if roles.frame.named and _differ_in_kind(*ends) and all(map(_is_numbered, ends)):
        message = (
            f"{roles.show(ends)} are both numbered from the start, and may be two kinds of node. "
            "Set `two_mode` to true if they are, or to false if a number is the same node in both."
        )
        raise roles.doubt(message, ends, {"two_mode": True}, {"two_mode": False})


def _is_numbered(end: Column) -> bool:
    return not end.holds_text and not {"0", "1"}.isdisjoint(end.coded[0])


def _differ_in_kind(start: Column, end: Column) -> bool:
    """By their headers. Those of one kind are a known pair, single letters, or one word's forms."""
    keys = [start.key, end.key]
    if any(names.pairs(keys, (*names.ENDS, *names.VERDICTS, *names.ORDERED))):
        return False
    kinds = [_NO_KIND.sub("", key) for key in keys]
    is_one_word = kinds[0][:_SHARED_LETTERS] == kinds[1][:_SHARED_LETTERS]
    return min(map(len, kinds)) > 1 and not is_one_word
