"""The table of all the parts together."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Indices
from egm_core.data.reading.frame import joined
from egm_core.data.reading.layouts.covariates import gaps_in
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.lines import frames
from egm_core.data.reading.lines.parts import Parts, roles_on_copy, with_changes
from egm_core.data.reading.reader import read_opened
from egm_core.data.reading.schema import Reading, ReadOptions, listed
from egm_core.data.table import Table
from egm_core.schema.errors import EgmError

# The search for the parts that cannot be read ends at either of these.
_MOST_TRIALS = 1_000
_MOST_PASSES = 6  # Over all the lines. One bad part takes two, and each further one less.

_Read = Callable[[Indices], tuple[Table, Reading]]


class Pooled(NamedTuple):
    table: Table
    reading: Reading
    n_parts: int  # That it holds.


def pooled(parts: Parts) -> Pooled:
    """Counts and contests add up, and cases stay apart. Parts that cannot be read are left out.

    If none can, it raises the first's error.
    """
    roles = roles_on_copy(parts.frame, parts.options)
    roles.take_given()
    options = _with_cases_apart(parts, roles)
    with suppress(EgmError):
        return Pooled(*read_opened(frames.copied(parts.frame), options), len(parts))
    is_wanted = np.ones(len(parts.part_of_line), dtype=bool)
    if options.layout in ("long", "pairs"):
        # A cell's covariates may differ from part to part, and it may be missing in only one.
        ignored = [*options.ignore, *map(roles.name_of, roles["covariates"])]
        options = with_changes(
            options, ignore=ignored, covariates=[], factors=[], log_covariates=[]
        )
        for column in roles["count"]:
            is_wanted &= ~gaps_in(roles, column)

    def read(options: ReadOptions, lines: Indices) -> tuple[Table, Reading]:
        return read_opened(frames.taken(parts.frame, np.sort(lines[is_wanted[lines]])), options)

    # To look for totals would take most of each trial's time.
    runs = _readable_runs(
        parts, partial(read, with_changes(options, totals=options.totals or "keep"))
    )
    while runs:
        with suppress(EgmError):
            lines = np.concatenate([parts.lines_of(run.start, run.stop) for run in runs])
            return Pooled(*read(options, lines), sum(map(len, runs)))
        runs = sorted(runs, key=len, reverse=True)[: len(runs) // 2]  # Together they pass a limit.
    return Pooled(*parts.read(0), 1)


def _with_cases_apart(parts: Parts, roles: Roles) -> ReadOptions:
    """If a case's label is in several parts, the part's values become a piece of each label."""
    options = parts.options
    role = "row" if options.layout == "records" and roles["row"] else "id"
    if not roles[role]:
        return options
    labels, case_of_line = joined(roles[role])
    part_of_case = np.empty(len(labels), dtype=parts.part_of_line.dtype)
    part_of_case[case_of_line] = parts.part_of_line
    if (part_of_case[case_of_line] == parts.part_of_line).all():
        return options
    ignored = [name for name in options.ignore if name not in parts.by]
    return with_changes(
        options, ignore=ignored, **{role: [*parts.by, *listed(getattr(options, role))]}
    )


def _readable_runs(parts: Parts, read: _Read) -> list[range]:
    """Found by halving, since reading 100,000 parts one by one would take minutes."""
    found: list[range] = []
    untried = [range(len(parts))]
    lines_left = _MOST_PASSES * len(parts.part_of_line)
    for _ in range(_MOST_TRIALS):
        if not untried or (lines_left < 0 and found and len(parts) > _MOST_TRIALS):
            break
        run = untried.pop()
        lines = parts.lines_of(run.start, run.stop)
        lines_left -= len(lines)
        try:
            read(lines)
            found.append(run)
        except EgmError:
            if half := len(run) // 2:
                untried += run[half:], run[:half]
    return found
