"""Which lines of a matrix are the sum, the mean or a multiple of the sum of others.

A line is a row, a column or a variable's level, and a place is a position along it. Each match
comes with the chance that a line of data would match so well, which says how sure it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, Mask

Kind = Literal["sum", "mean", "multiple of the sum"]

SURE = 1e-6  # A line that is less likely than this to match by chance is no data.
_DOUBTED_SUM = 2e-3  # Data seldom have the size of a sum, so chance is rarer than is reckoned.
_DOUBTED_MEAN = 1e-4  # A mean has the size of any line.
_NAME_SAYS = 1e-4  # What a name such as "percent" multiplies the chance by.
_FRACTIONS_SAY = 1e-3  # And fractions, where the parts are whole numbers.
_ROUNDED = 1e-3  # The relative error of a line that is named as a total.
_NEARLY = 0.05  # The relative error, or the share of slips, that still puts a line in doubt.
_FIRST_LINES = 3  # Means and percentages stand at an edge, perhaps beyond a total.
_LAST_LINES = 5
_MOST_NAMED = 10  # That are held against all the other lines.
_TRIAL_PLACES = 256  # A line of data fails on these, so the rest need not be looked at.
_PROJECTIONS = 4  # Random ones, which few runs pass by chance.
_MOST_MISSES = 50  # Among the runs that do pass, from the largest down.
_MOST_DEPTH = 10  # Of subtotals within subtotals.
_MOST_DECIMALS = 6
_FEWEST_BEYOND_RANK = 10  # Distinct places that a weighted sum must match, beyond its weights.
_MOST_WEIGHED = 300  # Lines among which weighted sums are looked for.
_WEIGHED_PLACES = 1_000


class Summary(NamedTuple):
    line: int
    kind: Kind
    chance: float
    parts: range  # The line itself may be among them, and does not count.

    @property
    def is_sure(self) -> bool:
        return self.chance < SURE

    @property
    def is_doubted(self) -> bool:
        return self.chance < (_DOUBTED_SUM if self.kind == "sum" else _DOUBTED_MEAN)


@dataclass
class Lines:
    values: Any  # (lines, places), dense or CSR, with 0 in the gaps.
    gaps: Any  # Likewise: where nothing is stated.
    places_are_cases: bool = False  # Then a value that recurs along a line is fresh evidence.

    @classmethod
    def of(cls, values: Floats) -> Self:
        """From a matrix that has NaN in its gaps. It is overwritten."""
        gaps = ~np.isfinite(values)
        values[gaps] = 0
        return cls(values, gaps)

    @classmethod
    def of_cells(cls, lines: Indices, places: Indices, values: Floats) -> Self:
        """Cells that repeat add up."""
        shape = (int(lines.max()) + 1, int(places.max()) + 1)
        gaps = ~np.isfinite(values)
        return cls(
            sparse.csr_array((np.where(gaps, 0, values), (lines, places)), shape),
            sparse.csr_array((gaps[gaps], (lines[gaps], places[gaps])), shape),
        )

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def only(self, lines: Indices) -> "Lines":
        return Lines(self.values[lines], self.gaps[lines], self.places_are_cases)

    def pooled(self, group_of_line: Indices) -> "Lines":
        lines = np.arange(len(self))
        adding = sparse.csr_array((np.ones(len(self)), (group_of_line, lines)))
        return Lines(adding @ self.values, (adding @ self.gaps) > 0)

    @cached_property
    def trial(self) -> "Lines":
        if self.values.shape[1] <= _TRIAL_PLACES:
            return self
        return Lines(self.values[:, :_TRIAL_PLACES], self.gaps[:, :_TRIAL_PLACES])

    @cached_property
    def totals(self) -> Floats:
        return np.asarray(self.values.sum(axis=1), dtype=float)

    @cached_property
    def _margins(self) -> Floats:
        return self._summed(0, len(self))

    def _summed(self, start: int, stop: int) -> Floats:
        return np.array([part[start:stop].sum(axis=0) for part in (self.values, self.gaps)], float)

    def over(self, lines: range) -> Floats:
        """(2, places): the sums of these lines, and their numbers of gaps."""
        if 2 * len(lines) <= len(self):
            return self._summed(lines.start, lines.stop)
        return self._margins - self._summed(0, lines.start) - self._summed(lines.stop, len(self))


def summaries_in(lines: Lines, named: Mask) -> list[Summary]:
    """Those that are sure or in doubt, and a last line that may be the sum by chance.

    `named` marks the lines whose labels suggest a summary, and so need less from their values.
    """
    found: list[Summary] = []
    kept = np.arange(len(lines))
    for _ in range(_MOST_DEPTH):
        matches = [*_of_all_others(lines, named[kept]), *_of_runs(lines, named[kept])]
        best = {match.line: match for match in sorted(matches, key=lambda match: -match.chance)}
        fresh = [match for match in best.values() if match.is_doubted]
        fresh += _of_lone_parts(lines, fresh)
        last = best.get(len(lines) - 1)
        is_possible = last and last.kind == "sum" and len(last.parts) >= len(lines) - 1
        for line, kind, chance, parts in fresh or ([last] if last and is_possible else []):
            spanned = range(kept[parts[0]], kept[parts[-1]] + 1)
            found.append(Summary(int(kept[line]), kind, chance, spanned))
        others = np.delete(np.arange(len(lines)), [match.line for match in fresh])
        if not fresh or len(others) < 2:
            break
        lines = lines.only(others)
        kept = kept[others]
    return sorted(found)


def _of_all_others(lines: Lines, named: Mask) -> Iterator[Summary]:
    """Lines at an edge against all those within it, and any line that is half of the whole."""
    n = len(lines)
    totals = lines.totals
    halves = np.flatnonzero(np.abs(2 * totals - totals.sum()) < _NEARLY * np.abs(totals))
    trials = [(int(k), range(n)) for k in (*halves, *np.flatnonzero(named)[-_MOST_NAMED:])]
    for stop in range(max(n - _LAST_LINES, 2), n):
        trials += [(k, range(stop)) for k in range(stop, n)]
    for start in range(1, min(_FIRST_LINES + 1, n - 1)):
        trials += [(k, range(start, n)) for k in range(start)]
    for line, parts in trials:
        spans_all = len(parts) >= n - 1
        if match := _judged(lines, line, parts, named[line], 1 if spans_all else len(trials)):
            yield match


def _of_runs(lines: Lines, named: Mask) -> Iterator[Summary]:
    """Lines that are the sum of some of those just before or after them."""
    marks = np.flatnonzero(named).tolist()
    for before, line, after in zip([-1, *marks], marks, [*marks[1:], len(lines)], strict=False):
        for parts in (range(before + 1, line), range(line + 1, after)):
            if parts and (match := _judged(lines, line, parts, True, len(marks))):
                yield match
    misses = 0
    for line, start, stop in _likely_runs(lines):
        is_named = named[line] and lines.values.shape[1] > 2  # Some run adds up to any one number.
        match = _judged(lines, line, range(start, stop), is_named, 2 * len(lines))
        if match and match.is_doubted:
            yield match
        elif (misses := misses + 1) > _MOST_MISSES:
            return


def _likely_runs(lines: Lines) -> Iterator[list[int]]:
    """A line, and the start and stop of a run that has its total and its projections."""
    totals = lines.totals
    n, m = lines.values.shape
    running = np.append(0, np.cumsum(totals))
    own = np.tile(np.arange(n), 2)
    wanted = np.append(running[:-1] - totals, running[1:] + totals)
    ends = running.searchsorted(wanted).clip(1, n)
    ends -= wanted - running[ends - 1] < running[ends] - wanted
    runs = np.array([own, np.append(ends[:n], own[n:] + 1), np.append(own[:n], ends[n:])])
    runs = runs[:, runs[2] - runs[1] > 1]
    random = np.random.default_rng(0)
    projected = totals
    for _ in range(_PROJECTIONS + 1):
        line, start, stop = runs
        running = np.append(0, np.cumsum(projected))
        rounding = np.minimum(_NEARLY * totals[line], np.sqrt(m * (stop - start)))
        runs = runs[:, np.abs(running[stop] - running[start] - projected[line]) < rounding]
        if not runs.size:
            return
        projected = lines.values @ random.uniform(-1, 1, m)
    for k in np.argsort(-totals[runs[0]]):
        yield runs[:, k].tolist()


def _of_lone_parts(lines: Lines, found: list[Summary]) -> list[Summary]:
    """The subtotal of a group of one repeats it, and shows only by its place among the others."""
    lone = []
    for step, edge in ((1, -1), (-1, len(lines))):  # From a group's parts to its subtotal.
        alike = [s for s in found if s.kind == "sum" and s.line - step in s.parts]
        alike = [s for s in alike if s.line not in s.parts and len(s.parts) < len(lines) - 1]
        taken = {summary.line for summary in found}
        for boundary in [edge, *(summary.line for summary in alike)] if alike else ():
            while 0 <= (line := boundary + 2 * step) < len(lines) and line not in taken:
                part = range(line - step, line - step + 1)
                repeated = lines.over(range(line, line + 1))[0]
                if not (repeated.any() and np.array_equal(lines.over(part)[0], repeated)):
                    break
                lone.append(Summary(line, "sum", min(s.chance for s in alike), part))
                boundary = line
    return lone


class _Comparison(NamedTuple):
    """A line and its parts, at the places where it is stated."""

    values: Floats
    sums: Floats
    counts: Floats  # Of the parts that are stated.
    unit: float  # To which the line was rounded.

    @classmethod
    def of(cls, lines: Lines, line: int, parts: range) -> Self:
        own = lines.over(range(line, line + 1))
        sums, gaps = lines.over(parts) - own * (line in parts)
        stated = own[1] == 0
        values = own[0][stated]
        counts = len(parts) - (line in parts) - gaps[stated]
        return cls(values, sums[stated], counts, _unit_of(values))

    @property
    def misfits(self) -> Floats:
        misfits: Floats = np.abs(self.values - self.sums)
        return misfits

    @property
    def rounding(self) -> Floats:
        """How far a sum may be from that of its rounded parts."""
        rounding: Floats = self.unit * (0.5 + 0.6 * np.sqrt(self.counts.clip(0)))
        return rounding

    def kind(self, *, named: bool) -> Kind | None:
        slack = np.maximum(self.rounding, named * _NEARLY * np.abs(self.sums))
        if (self.misfits <= slack).sum() >= (1 - _NEARLY) * len(slack):
            return "sum"
        half = 0.51 * self.unit
        means = self.sums / self.counts.clip(1)
        if (np.abs(self.values - means) <= half).all():
            return "mean"
        is_multiple = _is_multiple(self.values, self.sums, half)
        return (
            "multiple of the sum" if is_multiple or _is_multiple(self.values, means, half) else None
        )


def _unit_of(values: Floats) -> float:
    for decimals in range(_MOST_DECIMALS + 1):
        if (np.abs(values - values.round(decimals)) < 1e-9).all():
            return 10.0**-decimals
    return 10.0**-_MOST_DECIMALS * float(np.abs(values).max())


def _is_multiple(values: Floats, sums: Floats, slack: float) -> bool:
    used = sums > 1e-9
    if not used.any() or (np.abs(values[~used]) > slack).any():
        return False
    least = (values[used] - slack) / sums[used]
    most = (values[used] + slack) / sums[used]
    return bool(least.max() <= most.min())


def _judged(lines: Lines, line: int, parts: range, named: bool, tries: int) -> Summary | None:
    """None if the line does not match. `tries` is how many such matches were looked for."""
    compared = _Comparison.of(lines.trial, line, parts)
    if lines.trial is not lines and compared.kind(named=named):
        compared = _Comparison.of(lines, line, parts)
    if not (compared.values.any() and (kind := compared.kind(named=named))):
        return None
    values, sums, _, unit = compared
    misfits = compared.misfits
    width = unit  # Of the interval that each value had to fall in.
    least = 0.0
    if kind == "sum":
        exact = np.maximum(_ROUNDED * np.abs(sums), compared.rounding * (unit < 1))
        if named and (misfits <= exact).all():
            return Summary(line, kind, 0.0, parts)
        agree = misfits <= compared.rounding
        if named and (misfits <= _NEARLY * np.abs(sums)).all():
            return Summary(line, kind, 0.0 if agree.all() else SURE, parts)
        if not (agree.any() and (values := values[agree]).any()):
            return None
        width += 2 * misfits[agree].max()
        least = 0.0 if agree.all() else SURE
    elif named and kind == "mean" and len(parts) - (line in parts) > 1 and (values > unit).any():
        return Summary(line, kind, 0.0, parts)
    elif not lines.places_are_cases:
        values = np.unique(values)  # Someone who gives one answer throughout is near the mean.
    dispersion, are_whole = _spread_of(lines, line, parts)
    # A count of 1 says nothing: a line of ones adds up wherever the others share out the places.
    spreads = np.sqrt(2 * np.pi * dispersion * np.abs(values[np.abs(values) > 1.5 * unit]))
    evidence = np.sort(np.log(np.maximum(spreads / width, 1)))
    if kind == "multiple of the sum":
        evidence = evidence[:-1]  # One value sets the multiple.
    chance = tries * np.exp(-min(evidence.sum(), 700))
    chance *= _NAME_SAYS if named else 1
    chance *= _FRACTIONS_SAY if are_whole and unit < 1 and evidence.any() else 1
    if kind == "sum" and chance >= _DOUBTED_SUM and misfits.max() > unit / 2:
        return None
    return Summary(line, kind, max(chance, least), parts)


def _spread_of(lines: Lines, line: int, parts: range) -> tuple[float, bool]:
    """The parts' variance about proportion, over Poisson's and at most 1; and if they are whole.

    Parts that are all in proportion make every line a multiple of their sum, which shows nothing.
    """
    values = lines.values[np.setdiff1d(np.arange(parts.start, parts.stop), line, True)]
    stored = values if isinstance(values, np.ndarray) else values.data
    by_line = values.sum(axis=1)
    by_place = values.sum(axis=0)
    if not (squares := by_place @ by_place):
        return 0.0, False
    explained = np.square(values @ by_place).sum() / squares
    residual = max(float(np.vdot(stored, stored) - explained), 0.0)
    dispersion = min(1.0, 2 * residual / np.abs(by_line).sum())
    return dispersion, bool((np.rint(stored) == stored).all())


def weighted_sums_in(lines: Lines) -> list[int]:
    """Of dense lines: the larger ones that are exactly a weighted sum of the smaller."""
    if not 3 <= len(lines) <= _MOST_WEIGHED:
        return []
    sample = np.unique(lines.values[:, :_WEIGHED_PLACES], axis=1)
    tops = sample.max(axis=1)
    is_large = tops > np.sort(tops)[(len(tops) - 1) // 2]
    if not is_large.any():
        return []
    terms = np.column_stack([sample[~is_large].T, np.ones(sample.shape[1])])
    weights, _, rank, _ = np.linalg.lstsq(terms, sample[is_large].T)
    found = []
    for line, own in zip(np.flatnonzero(is_large).tolist(), weights.T, strict=True):
        varied = (sample[line] != np.median(sample[line])).sum()
        if min(len(terms) - rank, varied) < _FEWEST_BEYOND_RANK:
            continue
        if (np.abs(own[:-1]) > 1e-6).sum() > 1 and np.allclose(terms @ own, sample[line]):
            whole = own[:-1] @ lines.values[~is_large] + own[-1]
            found += [line] * np.allclose(whole, lines.values[line])
    return found


def fractions_among_whole(lines: Lines) -> Mask:
    """Of dense lines: those that are mostly fractions, where the others are whole numbers."""
    is_fraction = np.rint(lines.values) != lines.values
    fractions = is_fraction.sum(axis=1)
    if not fractions.any():
        return np.zeros(len(lines), dtype=bool)
    stated = np.count_nonzero(lines.values, axis=1)
    only_halves = (np.rint(2 * lines.values) == 2 * lines.values).all(axis=1)  # As ties give.
    found: Mask = (fractions > 1) & (2 * fractions > stated) & ~only_halves
    mixed = (fractions > 0) & ~found
    whole = (fractions == 0) & (stated > 0)
    found &= whole.sum() >= max(found.sum(), 2) and mixed.sum() <= min(found.sum(), 2)
    return found
