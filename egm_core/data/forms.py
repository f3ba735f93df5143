"""Lists of contests, choices and edges, and several tables side by side, each as one table."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import checks
from egm_core.data.meetings import Meetings, checked_neutral, shares_of_outcomes
from egm_core.data.periods import label_at
from egm_core.data.rankings import Rankings
from egm_core.data.table import Table
from egm_core.data.time_scale import times_of_each
from egm_core.data.times import Times
from egm_core.data.weighted_cases import WeightedCases, scaled_weights
from egm_core.schema import limits
from egm_core.schema.errors import InvalidTableError, TableTooLargeError, quoted


class Contests(NamedTuple):
    """As they were listed, and so with who was named first."""

    players: checks.Labels
    first: Indices
    second: Indices
    shares: Floats  # The first one's, of the win.
    frequencies: Floats  # How many contests each line stands for.
    covariates: Any = None  # Their names, and a line of values for each contest.
    case_weights: Iterable[Any] | None = None  # As they were given.
    times: Times | None = None
    neutral: Mask | None = None

    def table(self) -> Table:
        """The wins of row over column. A tie is half a win for each."""
        if self.case_weights is None:
            return self._added_up()[0]
        weights = scaled_weights(self.case_weights, self.frequencies, "contest")
        table, meeting_of_line = self._replace(frequencies=self.frequencies * weights)._added_up()
        parts = np.array(shares_of_outcomes(self.shares))
        kinds, lines = np.nonzero(parts)
        cases = WeightedCases(
            weights, self.frequencies, lines, meeting_of_line[lines], kinds, parts[kinds, lines]
        )
        return replace(table, weighted_cases=cases.counted())

    def _added_up(self) -> tuple[Table, Indices]:
        """Also each line's meeting."""
        outcomes = (np.array(shares_of_outcomes(self.shares)) * self.frequencies).T
        lines = Meetings.of(self.first, self.second, outcomes, self.covariates)
        meetings, meeting_of_line = lines._replace(
            times=self.times, neutral=self.neutral
        ).added_up()
        winners = np.append(meetings.first, meetings.second)
        losers = np.append(meetings.second, meetings.first)
        wins = meetings.wins_with_ties_halved().T.ravel()
        evenness = float((self.frequencies * self.shares) @ (1 - self.shares))
        players = self.players
        both = Table(players, players, winners, losers, wins, form="cells", evenness=evenness)
        table = both.only(wins > 0).added_up(("table", "contests"))
        return replace(table, meetings=meetings), meeting_of_line


def without_neutral(table: Table) -> Table:
    """As if its contests had been listed without `neutral`."""
    if not table.meetings or table.meetings.neutral is None:
        return table
    meetings, moved = table.meetings._replace(neutral=None).added_up()
    cases = table.weighted_cases
    cases = cases and cases._replace(rows=moved[cases.rows])
    return replace(table, meetings=meetings, weighted_cases=cases)


def from_edges(edges: Iterable[Sequence[Any]], nodes: Iterable[object] | None = None) -> Table:
    """From (from, to) or (from, to, count). `nodes` lists every node, with those that have none."""
    known = () if nodes is None else checks.unique_labels(nodes, "nodes")
    table = _pairs(list(edges), "edges", known).added_up(("table", "edges"))
    if known and (unknown := table.rows[len(known) :]):
        raise InvalidTableError(
            f"The edges name {quoted(unknown)}, which the nodes do not. Add or correct them.",
            ("table", "nodes"),
        )
    return table


def from_contests(
    contests: Iterable[Sequence[Any]],
    covariates: Any = None,
    case_weights: Iterable[Any] | None = None,
    times: Iterable[Any] | None = None,
    neutral: Iterable[Any] | None = None,
) -> Table:
    """From (winner, loser), or (a, b, a's share of the win): 1, 0, or 0.5 for a tie."""
    table = _pairs(list(contests), "contests", ())
    i = table.row_index
    j = table.column_index
    shares = table.values
    if (bad := ~((shares >= 0) & (shares <= 1)) | (i == j)).any():
        k = int(bad.argmax())
        raise InvalidTableError(
            f"The contest of {table.rows[i[k]]!r} and {table.rows[j[k]]!r} needs two different "
            "players, and an outcome from 0 to 1: 1 if the first won, 0.5 for a tie.",
            ("table", "contests", k),
        )
    return Contests(
        table.rows,
        i,
        j,
        shares,
        np.ones(len(i)),
        covariates,
        case_weights,
        times_of_each(times, len(i), "contest"),
        None if neutral is None else checked_neutral(neutral, len(i)),
    ).table()


def _pairs(lines: list[Sequence[Any]], field: str, known: checks.Labels) -> Table:
    """A square table with a cell for each line, not yet added up. `known` labels come first."""
    place = ("table", field)
    if bad := [k for k, line in enumerate(lines) if len(line) not in (2, 3)]:
        raise InvalidTableError("Each needs two labels, and may add a number.", (*place, bad[0]))
    labels, index = checks.numbered((label for line in lines for label in line[:2]), place, known)
    values = checks.as_floats([line[2] if len(line) > 2 else 1 for line in lines], place)
    return Table(labels, labels, index[::2], index[1::2], values, form="cells")


def from_choices(
    choices: Iterable[Sequence[Any]],
    case_weights: Iterable[Any] | None = None,
    times: Iterable[Any] | None = None,
) -> Table:
    """From (chosen, offered) or (chosen, offered, count). Each set, at each time, is a row."""
    lines = [(chosen, list(offered), *count) for chosen, offered, *count in choices]
    when = times_of_each(times, len(lines), "choice")
    table = _sets(lines, when)[0]  # It checks the counts, by which the weights are scaled.
    if case_weights is None:
        return table
    frequencies = np.array([line[2] if len(line) > 2 else 1 for line in lines], dtype=float)
    weights = scaled_weights(case_weights, frequencies, "choice")
    owners = np.arange(len(lines))
    return _weighted_sets([line[:2] for line in lines], when, owners, weights, frequencies)


def _weighted_sets(
    choices: Sequence[Sequence[Any]],
    times: Times | None,
    owners: Indices,
    weights: Floats,
    frequencies: Floats,
) -> Table:
    """From (chosen, offered). Choice k is part of case owners[k], of some weight and frequency."""
    amounts = (weights * frequencies)[owners].tolist()
    counted = ((*choice, amount) for choice, amount in zip(choices, amounts, strict=True))
    table, rows = _sets(counted, times)
    columns = checks.positions((str(chosen) for chosen, _ in choices), table.columns)
    cases = WeightedCases(weights, frequencies, owners, rows, columns, np.ones(len(rows)))
    return replace(table, weighted_cases=cases.counted())


def _sets(choices: Iterable[Sequence[Any]], times: Times | None) -> tuple[Table, Indices]:
    """Also each choice's row."""
    row_of_set: dict[tuple[int, tuple[str, ...]], int] = {}  # By its time and its items.
    tallies: list[dict[str, float]] = []
    row_of_choice = []
    time_of_choice = times.of_lines.tolist() if times else repeat(0)
    for k, ((chosen, offered, *given), time) in enumerate(
        zip(choices, time_of_choice, strict=False)
    ):
        items = list(map(str, offered))
        count = given[0] if given else 1
        if str(chosen) not in items or len(set(items)) < len(items) or not count >= 0:
            raise InvalidTableError(
                f"{str(chosen)!r} is chosen from {quoted(items)}. The set must hold the choice, "
                "and each item once, and the count cannot be negative.",
                ("table", "choices", k),
            )
        row = row_of_set.setdefault((time, tuple(sorted(items))), len(tallies))
        if row == len(tallies):
            tallies.append(dict.fromkeys(items, 0.0))
        tallies[row][str(chosen)] += float(count)
        row_of_choice.append(row)
    place = ("table", "choices")
    columns, j = checks.numbered((item for tally in tallies for item in tally), place)
    i = np.repeat(np.arange(len(tallies), dtype=np.int32), [len(tally) for tally in tallies])
    values = np.array([count for tally in tallies for count in tally.values()])
    rows = tuple(quoted(items, len(items)) for _, items in row_of_set)
    if times:
        times = times._replace(of_lines=np.array([time for time, _ in row_of_set]))
        rows = tuple(map(label_at, rows, map(times.labels.__getitem__, times.of_lines)))
    table = Table(rows, columns, i, j, values, "missing", "choices", times=times)
    return table.added_up(place), np.array(row_of_choice)


def from_rankings(
    rankings: Iterable[Iterable[Any]],
    counts: Iterable[float] | None = None,
    *,
    case_weights: Iterable[Any] | None = None,
    times: Iterable[Any] | None = None,
    last: Iterable[Iterable[Any]] | None = None,
) -> Table:
    """Each from best to worst, as a run of choices. An item that one leaves out took no part.

    `times` has a number or a date for each ranking. `last` has, for each, the further items that
    share its last place: they are below all the others, and in no order among themselves.
    """
    lines = [list(map(str, ranking)) for ranking in rankings]
    placed = [len(line) for line in lines]
    if last is not None:
        tails = [list(map(str, items)) for items in last]
        if len(tails) != len(lines) or 0 in placed:
            message = "`last` needs a list for each ranking, and each ranking an item above those."
            raise InvalidTableError(message, ("table", "rankings"))
        lines = [line + tail for line, tail in zip(lines, tails, strict=True)]
    n_choices = [min(n, len(line) - 1) for n, line in zip(placed, lines, strict=True)]
    when = times_of_each(times, len(lines), "ranking")
    amounts = [1.0] * len(lines) if counts is None else list(counts)
    if len(amounts) != len(lines) or not all(count >= 0 for count in amounts):
        message = f"Give a count of 0 or more for each of the {len(lines):,} rankings."
        raise InvalidTableError(message, ("table", "counts"))
    for k, line in enumerate(lines):
        if len(line) < 2 or len(set(line)) < len(line):
            twice = [item for item, often in Counter(line).items() if often > 1]
            cause = f"has {quoted(twice)} twice" if twice else "has fewer than two items"
            raise InvalidTableError(
                f"Ranking {k + 1:,} {cause}. Correct it, or leave it out.", ("table", "rankings", k)
            )
    if sum(len(line) ** 2 // 2 for line in lines) > limits.MAX_RANKED_CELLS:
        raise TableTooLargeError(
            f"The rankings' lengths, squared and halved, add up to more than "
            f"{limits.MAX_RANKED_CELLS:,}. Count equal rankings once, or keep each one's top.",
            ("table", "rankings"),
        )
    owners = np.repeat(np.arange(len(lines)), n_choices)
    stages = (
        (line[k], line[k:]) for line, n in zip(lines, n_choices, strict=True) for k in range(n)
    )
    when = when and when.only(owners)
    if case_weights is None:
        counted = ((*stage, amounts[case]) for stage, case in zip(stages, owners, strict=True))
        choices = _sets(counted, when)[0]
    else:
        frequencies = np.array(amounts, dtype=float)
        weights = scaled_weights(case_weights, frequencies, "ranking")
        choices = _weighted_sets(list(stages), when, owners, weights, frequencies)
        amounts = (weights * frequencies).tolist()
    first_places = dict.fromkeys(choices.columns, 0.0)
    appearances = dict.fromkeys(choices.columns, 0.0)
    for line, count in zip(lines, amounts, strict=True):
        first_places[line[0]] += count
        for item in line:
            appearances[item] += count
    return Rankings(
        **{field.name: getattr(choices, field.name) for field in fields(Table)},
        first_places=np.array(list(first_places.values())),
        appearances=np.array(list(appearances.values())),
    )


def from_tables(named: Mapping[str, Table] | Iterable[tuple[str, Table]]) -> Table:
    """Tables that share their rows, matched by label. Each becomes a block of columns.

    Pairs are drawn one at a time, and no further once they are past the limits together.
    """
    place = ("table", "tables")
    tables = {}
    width = 0
    stored = 0
    for name, table in named.items() if isinstance(named, Mapping) else named:
        tables[name] = table
        width = width + len(table.columns)
        stored = stored + len(table.values)
        checks.check_size(len(table.rows), width, stored)
    if not tables:
        raise InvalidTableError("There are no tables, so there is nothing to fit.", place)
    listed = all(table.absent == "missing" for table in tables.values())
    if not listed:  # Then the cells that a part leaves out have to be stored as missing.
        stored += sum(
            len(table.rows) * len(table.columns) - len(table.values)
            for table in tables.values()
            if table.absent == "missing"
        )
        checks.check_size(max(len(table.rows) for table in tables.values()), width, stored)
    rows: checks.Labels = ()
    columns: list[str] = []
    blocks: list[str] = []
    parts = []
    for name, table in tables.items():
        covariates = table.row_covariates or table.column_covariates or table.cell_covariates
        if table.column_blocks or covariates or table.weighted_cases:
            raise InvalidTableError(
                f"Table {name!r} must be plain counts. Covariates go on the whole.", (*place, name)
            )
        if table.absent == "missing" and not listed:
            table = Table.from_counts(table.dense(), table.rows, table.columns)
        rows, moved = checks.numbered(table.rows, place, known=rows)
        checks.check_size(len(rows), width, stored)
        parts.append((moved[table.row_index], table.column_index + len(columns), table.values))
        columns += [f"{name}:{label}" for label in table.columns]
        blocks += [name] * len(table.columns)
    i, j, values = map(np.concatenate, zip(*parts, strict=True))
    labels = checks.unique_labels(columns, "columns")
    return Table(
        rows, labels, i, j, values, "missing" if listed else "zero", "matrix", tuple(blocks)
    )
