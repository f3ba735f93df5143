"""Leave out the rows, columns and levels that summarise others, and would be fitted as data."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import checks
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, Frame, codes_of, identify, joined
from egm_core.data.reading.layouts import lineages
from egm_core.data.reading.layouts.roles import Roles, conditions, plain
from egm_core.data.reading.summaries import derived
from egm_core.data.reading.summaries.lines import Lines
from egm_core.data.reading.summaries.matching import Summary
from egm_core.data.reading.summaries.search import summaries_in
from egm_core.data.reading.words import NUMBER, TEXT
from egm_core.schema.errors import quoted

Values = Callable[[Sequence[Column]], Floats]  # (columns, lines), and NaN for what is no number.
Reasons = dict[int, tuple[str, bool]]  # By line: why it may be no data, and whether that is sure.

_VOCABULARY = 50  # Among more labels than this, "total" in the middle is only a word.
_EDGE = 5  # Summaries of records, and what follows a total, are within so many lines of an end.
_FEWEST_FOR_A_SCALE = 12  # Fewer answers may all be low by chance.
_MOST_LEVELS = 1_000  # A column with more values is no variable that a list was broken down by.
_PHRASE = re.compile("[ :]").search
_MOST_GAPS = 4  # Cells for each listed answer. A sparser list is no sheet of scores made long.
_MOST_ROUNDS = 3  # Leaving out one side's summaries may show the other's.


class _Verdict(NamedTuple):
    noun: str
    label: str
    reason: str  # It follows the label.
    is_sure: bool
    column: Column | None  # The one that it is, or that holds its label.


class _Totals:
    """Judges one side after another, and then says what it found."""

    def __init__(self, roles: Roles, *, of_cases: bool = False) -> None:
        self._roles = roles
        self._of_cases = of_cases
        self._verdicts: dict[tuple[str, str], _Verdict] = {}

    def reasons(self, noun: str, lines: Lines, label_of: Callable[[int], str]) -> Reasons:
        named = self._named(len(lines), label_of, noun)
        is_named = np.zeros(len(lines), dtype=bool)
        is_named[named] = True
        are_variables = noun == "column" and self._of_cases
        reasons = {}
        found = summaries_in(lines, is_named)
        for summary in found:
            line, kind, *_ = summary
            if summary.is_sure:
                reasons[line] = (f"is the {kind} of others", True)
            elif summary.is_doubted or self._is_too_odd_to_keep(noun, lines, line):
                reasons[line] = (f"may be the {kind} of others", False)
            else:
                message = (
                    f"The {noun} {label_of(line)[:100]!r} is the sum of the others, and was kept. "
                    "If it is a total, set `totals` to 'drop'."
                )
                self._roles.note("possible_total", message)
        if found and found[0].line in reasons:
            beyond = self._beyond(found[0], lines, are_variables=are_variables)
            reasons = dict.fromkeys(beyond, ("comes after a total", False)) | reasons
        if are_variables:
            for line, is_sure in derived.weighted_sums_in(lines).items():
                if line not in reasons or (is_sure and not reasons[line][1]):
                    reasons[line] = (f"{'is' if is_sure else 'may be'} a sum of others", is_sure)
            for line in derived.reversals_in(lines):
                reasons.setdefault(line, ("is another with its scale reversed", False))
        if are_variables and not self._roles.hints.has_scores:
            return reasons
        for line in named:
            if line not in reasons and len(lines) > 1 and names.TOTAL.fullmatch(label_of(line)):
                reasons[line] = ("is named like a total, but is not the sum of the others", False)
        if noun == "level" or (noun == "row" and lines.is_dense):  # A column may get a role.
            odd = np.flatnonzero(derived.fractions_among_whole(lines)).tolist()
            reasons = dict.fromkeys(odd, ("holds fractions among whole numbers", False)) | reasons
        if lines.is_dense and not self._of_cases:
            odd = np.flatnonzero(derived.percentages_among_counts(lines)).tolist()
            reasons |= dict.fromkeys(odd, ("holds the percentages of another", False))
            for line, statistic in derived.ranked_summaries_in(lines).items():
                reasons.setdefault(line, (f"may be the {statistic} of others", False))
        return reasons

    def _beyond(self, summary: Summary, lines: Lines, *, are_variables: bool) -> Sequence[int]:
        """The few lines after a summary of all before it. Variables only if it sets them."""
        beyond = range(summary.line + 1, len(lines))
        is_grand = summary.parts.start == 0 and len(beyond) < len(summary.parts) <= summary.line
        if not (is_grand and lines.is_dense and len(beyond) < _EDGE):
            return []
        if are_variables:
            return [line for line in beyond if derived.is_set_by(lines, line, summary.line)]
        return beyond

    def _is_too_odd_to_keep(self, noun: str, lines: Lines, line: int) -> bool:
        """Of a line that adds up, but may do so by chance."""
        is_item = noun == "column" and self._roles.hints.has_scores
        is_larger = is_item and lines.values[line].max() > lines.values[:line].max()
        return bool(is_larger) or self._roles.options.totals == "drop"

    def _named(self, n: int, label_of: Callable[[int], str], noun: str) -> list[int]:
        if self._roles.hints.has_words:
            return []
        if self._of_cases and noun == "row":
            lines = sorted({0, *range(n)[-_EDGE:]})
        else:
            lines = [k for k in range(n) if n <= _VOCABULARY or _PHRASE(label_of(k))]
        return sorted(k for k in {0, *lines, n - 1} if names.SUMMARY.fullmatch(label_of(k)))

    def add(self, verdict: _Verdict) -> None:
        earlier = self._verdicts.get(key := (verdict.noun, verdict.label))
        if not (earlier and earlier.is_sure):
            self._verdicts[key] = verdict

    def among_levels(
        self, noun: str, columns: list[Column], labels: Sequence[str], lines: Lines
    ) -> Mask:
        """The frame's lines that are to be left out. `labels` are those of these columns."""
        dropped = np.zeros(len(self._roles.frame.lines), dtype=bool)
        if lineages.are_nested(labels):
            return dropped
        holder = columns[0] if len(columns) == 1 else None
        reasons = self.reasons(noun, lines, labels.__getitem__)
        reasons |= self.outer_reasons(noun, labels, lines)
        if not reasons:
            return dropped
        present, which = joined(columns)
        found = checks.positions((labels[line] for line in reasons), present)
        for k, reason in zip(found.tolist(), reasons.values(), strict=True):
            is_level = k >= 0 and (present[k] or noun == "level")  # SQL's ROLLUP leaves it blank.
            if is_level and not self.is_asked_for(holder, present[k]):
                self.add(_Verdict(noun, present[k], *reason, holder))
                dropped |= which == k
        return dropped

    def outer_reasons(self, noun: str, labels: Sequence[str], lines: Lines) -> Reasons:
        """Of labels with two levels, such as Total:young beside Town:young and Country:young."""
        if not all(":" in label for label in labels[:2]):
            return {}
        outer, which = checks.numbered((label.partition(":")[0] for label in labels), ("table",))
        if not 2 < len(outer) < len(labels):
            return {}
        reasons = self.reasons(noun, lines.pooled(which), outer.__getitem__)
        return {k: reasons[level] for k, level in enumerate(which.tolist()) if level in reasons}

    def is_asked_for(self, column: Column | None, label: str) -> bool:
        """Whether `where` picks it."""
        roles = self._roles
        return any(
            is_wanted and plain(value) == plain(label)
            for name, values in conditions(roles.options.where).items()
            for is_wanted, value in values
            if roles.find(name, "where") is column
        )

    def conclude(self) -> None:
        """Refuse what is in doubt, unless `totals` settles it, and note the rest."""
        roles = self._roles
        verdicts = list(self._verdicts.values())
        sure = [v for v in verdicts if v.is_sure or roles.options.totals == "drop"]
        if doubted := [verdict for verdict in verdicts if verdict not in sure]:
            keeping = {"totals": "keep"} | self._leaving_out(sure)
            remedy = "Set `totals` to 'drop' or 'keep'."
            if sure:
                others = quoted([verdict.label[:100] for verdict in sure])
                remedy += f" With 'keep', leave {others} out by `ignore` or `where`."
            columns = list(dict.fromkeys(v.column for v in doubted if v.column))
            message = " ".join([*(f"{text}." for text in _described(doubted)), remedy])
            raise roles.doubt(message, columns, {"totals": "drop"}, keeping)
        for text in _described(sure):
            roles.note("total_dropped", f"{text}, and was left out. `totals` can keep it.")

    def _leaving_out(self, verdicts: list[_Verdict]) -> dict[str, list[str]]:
        remedy: dict[str, list[str]] = {}
        for verdict in verdicts:
            if not (column := verdict.column):
                continue
            name = self._roles.name_of(column)
            if verdict.noun == "column" and verdict.label == column.name:
                remedy.setdefault("ignore", []).append(name)
            else:
                remedy.setdefault("where", []).append(f"{name}!={verdict.label}")
        return remedy


def _described(verdicts: list[_Verdict]) -> Iterator[str]:
    for noun, reason in dict.fromkeys((verdict.noun, verdict.reason) for verdict in verdicts):
        labels = [v.label[:100] for v in verdicts if (v.noun, v.reason) == (noun, reason)]
        yield f"{'The' if len(labels) == 1 else 'Each'} {noun} {quoted(labels, 20)} {reason}"


def _frames(roles: Roles) -> list[Frame]:
    """As it is, and as it was before `where`: a total sums those lines too."""
    return [roles.frame] + [roles.whole] * (roles.whole is not roles.frame)


def drop_from_list(roles: Roles) -> None:
    """The lines of each label, layer or added-up level that summarises the others."""
    if roles.options.totals == "keep" or not roles["count"]:
        return
    totals = _Totals(roles)
    sides = [("row", roles["row"]), ("column", roles["column"]), ("layer", roles["layer"])]
    sides = [(noun, columns) for noun, columns in sides if columns]
    labelling = [column for _, columns in sides for column in columns] + roles["time"]
    further = [c for c in roles["ignore"] if not c.is_constant and not c.is_unique]
    if further and not identify(labelling):
        sides += [("level", [column]) for column in further if column.distinct <= _MOST_LEVELS]
    sides += [(noun, [c]) for noun, columns in sides if len(columns) > 1 for c in columns]
    dropped = np.zeros(len(roles.frame.lines), dtype=bool)
    values_of = roles.lenient_numbers(roles["count"])
    for frame in _frames(roles):
        (counts,) = values_of(roles.within(frame, roles["count"]))
        for noun, columns in sides:
            others = [c for c in roles["row"] + roles["column"] if c not in columns]
            labels, which = joined(roles.within(frame, columns))
            lines = Lines.of_cells(which, codes_of(roles.within(frame, others)), counts)
            dropped |= totals.among_levels(noun, columns, labels, lines)
    totals.conclude()
    _drop_lines(roles, dropped)


def drop_from_answers(roles: Roles, values_of: Values) -> None:
    """From a list of answers, the variables that summarise the others."""
    if roles.options.totals == "keep" or roles.options.transpose or roles["time"]:
        return
    labels, which = joined(roles["column"])
    cases = codes_of(roles["row"])
    shape = len(labels), int(cases.max()) + 1
    if shape[0] * shape[1] > _MOST_GAPS * len(cases):
        return
    values = np.full(shape, np.nan)
    values[which, cases] = values_of(roles["answer"])[0]
    lines = Lines.of(values)
    lines.places_are_cases = True
    totals = _Totals(roles, of_cases=True)
    dropped = totals.among_levels("column", roles["column"], labels, lines)
    totals.conclude()
    _drop_lines(roles, dropped)


def _drop_lines(roles: Roles, dropped: Mask) -> None:
    if dropped.any() and not dropped.all():
        roles.frame.keep(~dropped)


def drop_from_matrix(roles: Roles, values_of: Values, *, of_cases: bool) -> None:
    """The summaries among the free columns of a wide table or of records, and among its lines."""
    if roles.options.totals == "keep":
        return
    totals = _Totals(roles, of_cases=of_cases)
    for _ in range(_MOST_ROUNDS):
        size = (len(roles.free), len(roles.frame.lines))
        columns = roles.free + roles["count"]
        is_numeric = [not column.holds_text or roles.hints.has_scores for column in columns]
        columns = list(compress(columns, is_numeric))
        lines = Lines.of(values_of(columns))
        _drop_columns(roles, totals, values_of, columns, lines, of_cases=of_cases)
        if size[0] == len(roles.free):
            _drop_rows(roles, totals, values_of, columns, lines, of_cases=of_cases)
        if size == (len(roles.free), len(roles.frame.lines)):
            break
    totals.conclude()


def _drop_columns(
    roles: Roles,
    totals: _Totals,
    values_of: Values,
    columns: list[Column],
    lines: Lines,
    *,
    of_cases: bool,
) -> None:
    """A total may also sum columns that the user has left out."""
    free = set(roles.free)
    if len(free) < 2 or not columns:
        return
    left_out = {c for c in roles.given("ignore") + roles["covariates"] if not c.holds_text}
    trials = [(columns, lines)]
    if left_out:
        wanted = left_out.union(columns)
        wider = [column for column in roles.frame.columns if column in wanted]
        trials.append((wider, Lines.of(values_of(wider))))
    found: dict[Column, tuple[str, bool]] = {}
    for among, own in trials:
        own.places_are_cases = of_cases and not roles.options.transpose
        labels = [column.name for column in among]
        if not lineages.are_nested(labels):
            reasons = totals.reasons("column", own, labels.__getitem__)
            reasons |= totals.outer_reasons("column", labels, own)
            found = {among[k]: reason for k, reason in reasons.items()} | {
                column: reason for column, reason in found.items() if reason[1]
            }
    for column in filter(free.__contains__, found):
        totals.add(_Verdict("column", column.name, *found[column], column))
        roles.assign("ignore", column)


def _drop_rows(
    roles: Roles,
    totals: _Totals,
    values_of: Values,
    columns: list[Column],
    by_column: Lines,
    *,
    of_cases: bool,
) -> None:
    dropped = np.zeros(len(roles.frame.lines), dtype=bool)
    ids = roles["id"]
    for frame in _frames(roles):
        if frame is not roles.frame:
            by_column = Lines.of(values_of(roles.within(frame, columns)))
        is_turned = of_cases and bool(roles.options.transpose)
        lines = Lines(by_column.values.T, by_column.gaps.T, is_turned)
        if not roles["time"]:
            found = _among_lines(roles, totals, frame, lines, of_cases=of_cases)
            dropped |= np.isin(roles.frame.lines, frame.lines[found])
        for column in ids if roles["time"] or len(ids) > 1 else ():
            labels, which = roles.within(frame, [column])[0].coded
            dropped |= totals.among_levels("row", [column], labels, lines.pooled(which))
    _drop_lines(roles, dropped)


def _tallies(roles: Roles, answers: list[Column]) -> Sequence[int]:
    """The last few lines, if all their numbers are unlike the answers above them."""
    worded = [column for column in answers if column.holds_text]
    telling = worded if len(worded) > 1 else answers
    if len(telling) < 2:
        return []
    numbers_in = roles.lenient_numbers([])
    n_lines = len(telling[0].cells)
    for first in range(max(n_lines - _EDGE, _EDGE), n_lines):
        if all(_are_unlike(*np.split(numbers_in([column])[0], [first])) for column in telling):
            return range(first, n_lines)
    return []


def _are_unlike(earlier: Floats, numbers: Floats) -> bool:
    """Any number is unlike words. Fractions and far larger numbers are unlike many whole ones."""
    stated = earlier[np.isfinite(earlier)]
    if not (np.isfinite(numbers).all() and len(stated)):
        return bool(np.isfinite(numbers).all())
    is_odd = (numbers > 2 * max(stated.max(), 2)) | (np.rint(numbers) != numbers)
    shows_scale = len(stated) >= _FEWEST_FOR_A_SCALE and (np.rint(stated) == stated).all()
    return bool(shows_scale and is_odd.all())


def _among_lines(
    roles: Roles, totals: _Totals, frame: Frame, lines: Lines, *, of_cases: bool
) -> Indices:
    ids = roles.within(frame, roles["id"])
    labelling = ids or roles.within(frame, roles.free[:1])
    answers = [c for c in roles.within(frame, roles.free) if c not in labelling] * of_cases

    def label_of(line: int) -> str:
        if answers and sum(column.kinds(np.array([line]))[0] == TEXT for column in answers) > 0:
            return ""  # "total" can be an answer too, as to a question about damage.
        if len(labelling) == 1:
            return labelling[0].text(line)
        return ":".join(filter(None, (column.text(line) for column in labelling)))

    if not labelling or (ids and lineages.are_nested_in(ids[0])):
        return np.zeros(0, dtype=int)
    reasons = dict.fromkeys(_tallies(roles, answers), ("holds numbers that are no answers", False))
    reasons |= totals.reasons("row", lines, label_of)
    found = []
    for line, reason in reasons.items():
        is_labelled = label_of(line) and (ids or labelling[0].kinds()[line] != NUMBER)
        column = (roles["id"] or roles.free)[0] if is_labelled and len(ids) < 2 else None
        if frame.lines[line] in roles.frame.lines and not (
            column and totals.is_asked_for(column, label_of(line))
        ):
            label = label_of(line) if is_labelled else frame.place(line).lower()
            totals.add(_Verdict("row", label, *reason, column))
            found.append(line)
    return np.array(found, dtype=int)
