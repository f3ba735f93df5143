"""Which lines of a matrix are the sum, the mean or a multiple of the sum of others.

A line is a row, a column or a variable's level, and a place is a position along it. Each match
comes with the chance that a line of data would match so well, which says how sure it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, Mask, grouped

Kind = Literal["sum", "mean", "multiple of the sum"]

SURE = 1e-6  # A line that is less likely than this to match by chance is no data.
_DOUBTED_SUM = 1e-2  # Data seldom have the size of a sum, so chance is rarer than is reckoned.
_DOUBTED_MEAN = 1e-4  # A mean has the size of any line.
_NAME_SAYS = 1e-4  # What a name such as "percent" multiplies the chance by.
_FRACTIONS_SAY = 1e-3  # And fractions, where the parts are whole numbers.
_ROUNDED = 1e-3  # The relative error of a line that is named as a total.
_NEARLY = 0.05  # The relative error that still puts a named line in doubt.
_MOST_SLIPS = 0.1  # The share of places at which a sum may be mistyped.
_CASE_AGREES = 0.25  # The chance that an item has the sum of others, where that is none of them.
_FEWEST_PLACES = 5  # With fewer, shares of a handful of cases may match by chance.
_FEW_LINES = 20  # Among so few, a mean is looked for anywhere.
_FIRST_LINES = 3  # Means and percentages stand at an edge, perhaps beyond a total.
_LAST_LINES = 5
_MOST_NAMED = 10  # That are held against all the other lines.
_TRIAL_PLACES = 256  # A line of data fails on these, so the rest need not be looked at.
_PROJECTIONS = 4  # Random ones, which few runs pass by chance.
_MOST_MISSES = 50  # Among the runs that do pass, from the largest down.
_MOST_DEPTH = 10  # Of subtotals within subtotals.
_MOST_DECIMALS = 6
_LARGEST = 1e50  # A larger number is taken for a gap, so that no square overflows.
_SAMPLED_PARTS = 1_000  # Enough to show how they vary.
_STEP_VALUES = 10_000  # Enough to show the step between them.
_FEWEST_SPARE = 6  # Places that a weighted sum must match, beyond those that set its weights.
_MOST_WEIGHED = 300  # Lines among which weighted sums, and sums of distant runs, are looked for.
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
    _sums: dict[tuple[int, int], Floats] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, values: Floats) -> Self:
        """From a matrix that has NaN in its gaps. It is overwritten."""
        gaps = ~(np.abs(values) < _LARGEST)
        values[gaps] = 0
        return cls(values, gaps)

    @classmethod
    def of_cells(cls, lines: Indices, places: Indices, values: Floats) -> Self:
        """Cells that repeat add up."""
        shape = (int(lines.max()) + 1, int(places.max()) + 1)
        gaps = ~(np.abs(values) < _LARGEST)
        firsts, cells = grouped(lines * np.int64(shape[1]) + places)
        sums = np.bincount(cells, np.where(gaps, 0, values))
        starts = lines[firsts].searchsorted(np.arange(shape[0] + 1))
        return cls(
            sparse.csr_array((sums, places[firsts], starts), shape),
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

    @property
    def stored(self) -> Floats:
        return np.asarray(self.values if isinstance(self.values, np.ndarray) else self.values.data)

    @cached_property
    def totals(self) -> Floats:
        return np.asarray(self.values.sum(axis=1), dtype=float)

    def _summed(self, start: int, stop: int) -> Floats:
        """Remembered for the lines at an edge, which are asked for again and again."""
        if (known := self._sums.get((start, stop))) is not None:
            return known
        sums = np.array([_sum_of(part, start, stop) for part in (self.values, self.gaps)], float)
        if start <= _FIRST_LINES or stop >= len(self) - _LAST_LINES:
            self._sums[start, stop] = sums
        return sums

    def over(self, lines: range) -> Floats:
        """(2, places): the sums of these lines, and their numbers of gaps."""
        n = len(self)
        if 2 * len(lines) <= n:
            return self._summed(lines.start, lines.stop)
        return self._summed(0, n) - self._summed(0, lines.start) - self._summed(lines.stop, n)


def _sum_of(matrix: Any, start: int, stop: int) -> Any:
    """Of these rows. SciPy's own slicing and sum take twenty times as long on a few."""
    if isinstance(matrix, np.ndarray):
        return matrix[start:stop].sum(axis=0)
    stored = slice(matrix.indptr[start], matrix.indptr[stop])
    return np.bincount(matrix.indices[stored], matrix.data[stored], matrix.shape[1])


def summaries_in(lines: Lines, named: Mask) -> list[Summary]:
    """Those that are sure or in doubt, and a last line that may be the sum by chance.

    `named` marks the lines whose labels suggest a summary, and so need less from their values.
    """
    found: list[Summary] = []
    kept = np.arange(len(lines))
    for _ in range(_MOST_DEPTH):
        matches = [*_of_all_others(lines, named[kept]), *_of_runs(lines, named[kept])]
        best = {match.line: match for match in sorted(matches, key=lambda match: -match.chance)}
        best |= _as_series(list(best.values()), len(lines))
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
    if n > _FEW_LINES and isinstance(lines.values, np.ndarray):
        odd = {k for k in dict(trials) if not _are_binary(lines.trial.values[k])}
        trials = [(line, parts) for line, parts in trials if line in odd or line in parts]
    for line, parts in trials:
        spans_all = len(parts) >= n - 1
        if match := _judged(lines, line, parts, named[line], 1 if spans_all else _LAST_LINES):
            yield match
    # Levels come in any order. A middle row of whole numbers is often a mean in made-up tables.
    for line in range(1, n - 1) if n <= _FEW_LINES else ():
        is_level = not isinstance(lines.values, np.ndarray)
        may_be_mean = is_level or _unit_of(lines.trial.values[line]) < 1
        if may_be_mean and (match := _judged(lines, line, range(n), named[line], n)):
            yield match


def _are_binary(values: Floats) -> bool:
    """Such a line cannot show that it summarises many others, and tests have many of them."""
    return bool(((values == 0) | (values == 1)).all())


def _as_series(matches: list[Summary], n_lines: int) -> dict[int, Summary]:
    """Subtotals that share out most of the lines, all from one side, vouch for each other."""
    for step in (1, -1):
        series: list[Summary] = []
        taken: set[int] = set()
        for match in sorted(matches, key=lambda match: (len(match.parts), match.chance)):
            is_subtotal = match.kind == "sum" and match.line not in match.parts
            own = {match.line, *match.parts} if is_subtotal and match.chance < 1 else None
            if own and match.line - step in own and taken.isdisjoint(own):
                series.append(match)
                taken |= own
        if len(series) > 1 and 3 * len(taken) > 2 * n_lines:
            chance = float(np.prod([match.chance for match in series]))
            return {match.line: match._replace(chance=chance) for match in series}
    return {}


def _of_runs(lines: Lines, named: Mask) -> Iterator[Summary]:
    """Lines that are the sum of a run of others."""
    n = len(lines)
    marks = np.flatnonzero(named).tolist()
    for before, line, after in zip([-1, *marks], marks, [*marks[1:], n], strict=False):
        for parts in (range(before + 1, line), range(line + 1, after)):
            if parts and (match := _judged(lines, line, parts, True, len(marks))):
                yield match
    misses = 0
    for line, start, stop in _likely_runs(lines):
        is_beside = line in (start - 1, stop)
        # Some run adds up to any one number, whatever its name.
        is_named = named[line] and is_beside and lines.values.shape[1] > 2
        match = _judged(lines, line, range(start, stop), is_named, 2 * n if is_beside else n * n)
        if match:
            yield match
        misses += not (match and match.is_doubted)
        if misses > _MOST_MISSES:
            return


def _runs_with_totals(totals: Floats) -> Indices:
    """(3, runs): a line, and the start and stop of a run whose total is nearest to the line's.

    The run lies beside the line. For a line at an edge, it may lie anywhere.
    """
    n = len(totals)
    running = np.append(0, np.cumsum(totals))

    def nearest(wanted: Floats) -> Indices:
        above = running.searchsorted(wanted).clip(1, n)
        found: Indices = above - (wanted - running[above - 1] < running[above] - wanted)
        return found

    own = np.arange(n)
    runs = [(own, nearest(running[:-1] - totals), own)]
    runs.append((own, own + 1, nearest(running[1:] + totals)))
    for line in {*own[:_FIRST_LINES], *own[-_LAST_LINES:]} if n <= _MOST_WEIGHED else ():
        stops = nearest(running[:-1] + totals[line])
        is_apart = (line < own - 1) | (line > stops)
        runs.append((np.full(is_apart.sum(), line), own[is_apart], stops[is_apart]))
    found = np.hstack(runs)
    return found.compress(found[2] - found[1] > 1, axis=1)


def _likely_runs(lines: Lines) -> Iterator[list[int]]:
    """Those that also agree with their lines in some random projections, the largest first."""
    totals = lines.totals
    n_places = lines.values.shape[1]
    runs = _runs_with_totals(totals)
    random = np.random.default_rng(0)
    for k in range(_PROJECTIONS + 1):
        projected = lines.values @ random.uniform(-1, 1, n_places) if k else totals
        line, start, stop = runs
        running = np.append(0, np.cumsum(projected))
        rounding = np.minimum(_NEARLY * totals[line], np.sqrt(n_places * (stop - start)))
        runs = runs[:, np.abs(running[stop] - running[start] - projected[line]) < rounding]
        if not runs.size:
            return
    for k in np.argsort(-totals[runs[0]]):
        yield runs[:, k].tolist()


def _of_lone_parts(lines: Lines, found: list[Summary]) -> list[Summary]:
    """The subtotal of a group of one repeats it, and shows only by its place among the others."""
    lone = []
    for step, edge in ((1, -1), (-1, len(lines))):  # From a group's parts to its subtotal.
        alike = [s for s in found if s.kind == "sum" and s.line - step in s.parts]
        alike = [s for s in alike if 3 * len(s.parts) < 2 * len(lines)]
        if not alike:
            continue
        taken = {summary.line for summary in found}.union(*(summary.parts for summary in alike))
        chance = max(summary.chance for summary in alike)
        for boundary in [edge, *(summary.line for summary in alike)]:
            while 0 <= (line := boundary + 2 * step) < len(lines) and line not in taken:
                part = range(line - step, line - step + 1)
                repeated = lines.over(range(line, line + 1))[0]
                if not (repeated.any() and np.array_equal(lines.over(part)[0], repeated)):
                    break
                lone.append(Summary(line, "sum", chance, part))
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

    def _are_slips(self, wrong: Mask) -> bool:
        return bool(wrong.sum() <= _MOST_SLIPS * np.count_nonzero(self.values))

    def kind(self, *, named: bool) -> Kind | None:
        slack = np.maximum(self.rounding, named * _NEARLY * np.abs(self.sums))
        if self._are_slips(self.misfits > slack):
            return "sum"
        half = 0.51 * self.unit
        means = self.sums / self.counts.clip(1)
        if (np.abs(self.values - means) <= half).all():
            return "mean"
        is_multiple = _is_multiple(self.values, self.sums, half)
        return (
            "multiple of the sum" if is_multiple or _is_multiple(self.values, means, half) else None
        )

    def chance_as_named(self, kind: Kind) -> float | None:
        """0 if it is what a summary's name says, and SURE if nearly so. Else its values decide."""
        if kind != "sum":
            return 0.0 if kind == "mean" and (self.values > self.unit).any() else None
        sizes = np.abs(self.sums)
        if (self.misfits <= np.maximum(_ROUNDED * sizes, self.rounding * (self.unit < 1))).all():
            return 0.0
        if (self.misfits <= _NEARLY * sizes).all():
            return 0.0 if (self.misfits <= self.rounding).all() else SURE
        return None

    def chance(self, kind: Kind, parts: Lines) -> float:
        """That a line of data matches so well."""
        step, are_whole = _step_of(parts)
        width = max(self.unit, step)  # Of the interval that each value had to fall in.
        if kind == "sum":
            chance = self._chance_of_sum(parts, width)
        else:
            width = self.unit if are_whole and self.unit < 1 else width
            # Someone who gives one answer throughout is no mean.
            values = self.values if parts.places_are_cases else np.unique(self.values)
            is_free = kind == "multiple of the sum"  # Then one value sets the multiple.
            chance = _chance_of_hits(np.sort(values)[: len(values) - is_free], parts, width)
        if are_whole:
            return chance * (_FRACTIONS_SAY if self.unit < 1 and chance < 1 else 1)
        return max(chance, SURE) if np.count_nonzero(self.values) < _FEWEST_PLACES else chance

    def _chance_of_sum(self, parts: Lines, width: float) -> float:
        """Its parts may have been rounded, or else a few slips leave it in doubt at best."""
        is_exact = self.misfits < self.unit / 2
        chance = _chance_of_hits(self.values[is_exact], parts, width)
        if parts.places_are_cases:
            least = (parts.values != parts.over(range(len(parts)))[0]).sum(axis=1).min()
            chance = min(chance, _CASE_AGREES ** np.clip(least - 2 * (~is_exact).sum(), 0, 100))
        if is_exact.all():
            return chance
        chance = max(chance, SURE) if self._are_slips(~is_exact) else 1.0
        if (self.misfits > self.rounding).any():
            return chance
        return min(chance, _chance_of_hits(self.values, parts, width + 2 * self.misfits.max()))


def _chance_of_hits(values: Floats, parts: Lines, width: float) -> float:
    """A Poisson count falls near n with a chance of at most about width / sqrt(2 pi n).

    A count of 1 says nothing: a line of ones adds up wherever the others share out the places.
    """
    sizes = np.abs(values)
    spreads = np.sqrt(2 * np.pi * _dispersion_of(parts) * sizes[sizes > 1.5 * width])
    return float(np.exp(-min(np.log(np.maximum(spreads / width, 1)).sum(), 100)))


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
    says_nothing = not named and np.abs(compared.values).max() <= compared.unit
    if kind != "sum" and (says_nothing or len(parts) - (line in parts) == 1):
        return None
    if named and (stated := compared.chance_as_named(kind)) is not None:
        return Summary(line, kind, stated, parts)
    stride = 1 if lines.places_are_cases else len(parts) // _SAMPLED_PARTS + 1
    others = np.array([k for k in parts[::stride] if k != line])
    chance = compared.chance(kind, lines.only(others)) * tries * (_NAME_SAYS if named else 1)
    if kind == "sum" and (compared.misfits > compared.rounding).any():
        chance = max(chance, SURE)
    is_rough = kind == "sum" and compared.misfits.max() > compared.unit / 2
    if is_rough and chance >= _DOUBTED_SUM * (_NAME_SAYS if named else 1):
        return None
    return Summary(line, kind, chance, parts)


def _dispersion_of(parts: Lines) -> float:
    """Their variance about proportion, over Poisson's, and at most 1.

    Parts that are all in proportion make every line a multiple of their sum, which shows nothing.
    """
    by_place = parts.values.sum(axis=0)
    if not (squares := by_place @ by_place):
        return 0.0
    explained = np.square(parts.values @ by_place).sum() / squares
    residual = max(float(np.vdot(parts.stored, parts.stored) - explained), 0.0)
    return min(1.0, 2 * residual / float(np.abs(parts.totals).sum()))


def _step_of(parts: Lines) -> tuple[float, bool]:
    """The step between the values that they can take, and whether those are whole numbers.

    Counts rounded to tens, and percentages of few cases, add up by chance far more often.
    """
    values = np.unique(np.append(parts.stored.ravel()[:_STEP_VALUES], 0))
    if (np.rint(values) == values).all():
        return max(float(np.gcd.reduce(values.clip(-(2**53), 2**53).astype(np.int64))), 1), True
    return float(np.sqrt(_unit_of(values) * np.median(np.diff(values)))), False


def weighted_sums_in(lines: Lines) -> dict[int, bool]:
    """Of dense lines: the larger ones that are a weighted sum of the smaller, and if that is sure.

    A scale's score is so, wherever its items stand and whichever of them are reversed.
    """
    if not 3 <= len(lines) <= _MOST_WEIGHED:
        return {}
    sample = lines.values[:, :_WEIGHED_PLACES]
    tops = sample.max(axis=1)
    is_large = tops > np.sort(tops)[(len(tops) - 1) // 2]
    sample = sample[:, ~lines.gaps[is_large, :_WEIGHED_PLACES].any(axis=0)]
    if not (is_large.any() and sample.size):
        return {}
    terms = np.column_stack([sample[~is_large].T, np.ones(sample.shape[1])])
    weights, _, rank, _ = np.linalg.lstsq(terms, sample[is_large].T)
    found = {}
    for line, own in zip(np.flatnonzero(is_large).tolist(), weights.T, strict=True):
        if (np.abs(own[:-1]) > 1e-6).sum() < 2 or not np.allclose(terms @ own, sample[line]):
            continue
        varied = (sample[line] != np.median(sample[line])).sum()
        spare = min(len(terms) - rank, 2 * varied, 4 * (len(np.unique(terms, axis=0)) - rank))
        agree = np.isclose(own[:-1] @ lines.values[~is_large] + own[-1], lines.values[line])
        if spare >= _FEWEST_SPARE and (agree | lines.gaps[line]).all():
            found[line] = spare >= 3 * _FEWEST_SPARE
    return found


def fractions_among_whole(lines: Lines) -> Mask:
    """Of dense lines: those that are mostly fractions, where the others are whole numbers."""
    is_fraction = np.rint(lines.values) != lines.values
    fractions = is_fraction.sum(axis=1)
    totals = lines.totals[lines.totals > 0]
    are_shares = len(totals) and np.ptp(totals) < _NEARLY * totals.max()
    if are_shares or not fractions.any():
        return np.zeros(len(lines), dtype=bool)
    stated = np.count_nonzero(lines.values, axis=1)
    only_halves = (np.rint(2 * lines.values) == 2 * lines.values).all(axis=1)  # As ties give.
    found: Mask = (fractions > 1) & (2 * fractions > stated) & ~only_halves
    mixed = (fractions > 0) & ~found
    whole = (fractions == 0) & (stated > 0)
    found &= whole.sum() >= max(found.sum(), 2) and mixed.sum() <= min(found.sum(), 2)
    return found
