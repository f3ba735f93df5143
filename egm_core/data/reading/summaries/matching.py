"""Whether one line is the sum, the mean or a multiple of the sum of some others.

Each match comes with the chance that a line of data would match so well, which says how sure it is.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Mask, ratio
from egm_core.data.reading.summaries.lines import Lines

Kind = Literal["sum", "mean", "multiple of the sum"]

SURE = 1e-6  # A line that is less likely than this to match by chance is no data.
_DOUBTED_SUM = 1e-2  # Data seldom have the size of a sum, so chance is rarer than is reckoned.
_DOUBTED_MEAN = 1e-4  # A mean has the size of any line.
_NAME_SAYS = 1e-4  # What a name such as "percent" multiplies the chance by.
_FRACTIONS_SAY = 1e-3  # And fractions, where the parts are whole numbers.
_ROUNDED = 1e-3  # The relative error of a line that is named as a total.
NEARLY = 0.05  # The relative error that still puts a line in doubt.
_MOST_SLIPS = 0.1  # The share of places at which a sum may be mistyped.
_CASE_AGREES = 0.25  # The chance that an item has the sum of others, where that is none of them.
_SEVERAL = 3
_TOWERS = 1e-3  # The chance of a line that is as large as several together, and adds up.
_FEWEST_PLACES = 5  # With fewer, shares of a handful of cases may match by chance.
_MOST_DECIMALS = 6
_UNIT_OF_LARGE = 1e-6  # Of the largest value, if there are more decimals.
_SAMPLED_PARTS = 1_000  # Enough to show how they vary.
_STEP_VALUES = 10_000  # Enough to show the step between them.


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


def judged(lines: Lines, line: int, parts: range, named: bool, tries: int) -> Summary | None:
    """None if the line does not match. `tries` is how many such matches were looked for."""
    compared = _Comparison.of(lines.trial, line, parts)
    if lines.trial is not lines and compared.kind():
        compared = _Comparison.of(lines, line, parts)
    if not (compared.values.any() and (kind := compared.kind())):
        return None
    says_nothing = not named and np.abs(compared.values).max() <= compared.unit
    if kind != "sum" and (says_nothing or len(parts) - (line in parts) == 1):
        return None
    if says_nothing and not compared.is_the_sum_but_for_slips:
        return None
    if named and (stated := compared.chance_as_named(kind)) is not None:
        return Summary(line, kind, stated, parts)
    stride = 1 if lines.places_are_cases else len(parts) // _SAMPLED_PARTS + 1
    among = lines.only(np.array([k for k in parts[::stride] if k != line]))
    chance = compared.chance(kind, among) * tries * (_NAME_SAYS if named else 1)
    if kind == "sum" and (compared.misfits > compared.rounding).any():
        chance = max(chance, SURE)
    elif compared.towers_over(among):
        chance = min(chance, _TOWERS * tries)
    is_rough = kind == "sum" and compared.misfits.max() > compared.unit / 2
    if is_rough and chance >= _DOUBTED_SUM * (_NAME_SAYS if named else 1):
        return None
    return Summary(line, kind, chance, parts)


def may_match(lines: Lines, trials: Sequence[tuple[int, range]], named: Mask) -> Mask:
    """Of some lines, each with its parts: those that are worth judging. All are tried at once.

    It allows for rounding to whole numbers, and so passes whatever `judged` would.
    """
    trial = lines.trial
    own = np.array([trial.over(range(line, line + 1)) for line, _ in trials])
    is_inside = np.array([line in parts for line, parts in trials])[:, None]
    others = np.array([trial.over(parts) for _, parts in trials]) - own * is_inside[..., None]
    values = own[:, 0]
    sums = others[:, 0] * (own[:, 1] == 0)
    counts = np.array([len(parts) for _, parts in trials])[:, None] - is_inside - others[:, 1]
    compared = _Comparison(values, sums, counts, max(1, _UNIT_OF_LARGE * np.abs(values).max()))
    # Were it a multiple, its rounding errors would give a factor that is out by their mean.
    bases = np.array([sums, compared.means]).clip(0)
    shares = ratio(bases, bases.sum(axis=2, keepdims=True))
    gaps = np.abs(values - shares * values.sum(axis=1, keepdims=True))
    are_multiples = (gaps <= compared.unit * (1 + shares * values.shape[1])).all(axis=2)
    are_means = (np.abs(values - compared.means) <= compared.unit).all(axis=1)
    # Noughts and ones are within rounding of any mean, so only a name or a sum can tell.
    may_say = named[[line for line, _ in trials]] | ((values != 0) & (values != 1)).any(axis=1)
    found: Mask = compared.is_near_the_sum | may_say & (are_means | are_multiples.any(axis=0))
    return found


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
        return cls(values, sums[stated], counts, unit_of(values))

    @property
    def misfits(self) -> Floats:
        misfits: Floats = np.abs(self.values - self.sums)
        return misfits

    @property
    def rounding(self) -> Floats:
        """How far a sum may be from that of its rounded parts."""
        rounding: Floats = self.unit * (0.5 + 0.6 * np.sqrt(self.counts.clip(0)))
        return rounding

    @property
    def means(self) -> Floats:
        return self.sums / np.maximum(self.counts, 1)

    def _are_slips(self, wrong: Mask) -> Mask:
        are_few: Mask = wrong.sum(axis=-1) <= np.rint(_MOST_SLIPS * (self.values != 0).sum(axis=-1))
        return are_few

    @property
    def is_near_the_sum(self) -> Mask:
        return self._are_slips(self.misfits > np.maximum(self.rounding, NEARLY * np.abs(self.sums)))

    @property
    def is_the_sum_but_for_slips(self) -> Mask:
        return self._are_slips(self.misfits >= self.unit / 2)

    def kind(self) -> Kind | None:
        if self.is_near_the_sum:
            return "sum"
        half = 0.51 * self.unit
        if (np.abs(self.values - self.means) <= half).all():
            return "mean"
        is_multiple = any(_is_multiple(self.values, of, half) for of in (self.sums, self.means))
        return "multiple of the sum" if is_multiple else None

    def towers_over(self, parts: Lines) -> bool:
        """Whether it is the exact sum of several, at several places, and far above each."""
        if len(parts) < _SEVERAL or self.unit != 1 or self.misfits.any():
            return False
        is_largest = self.values.sum() > 1.5 * parts.totals.max()
        return bool(is_largest and (self.values >= _SEVERAL).sum() >= _SEVERAL)

    def chance_as_named(self, kind: Kind) -> float | None:
        """0 if it is what a summary's name says, and SURE if nearly so. Else its values decide."""
        if kind != "sum":
            return 0.0 if kind == "mean" and (self.values > self.unit).any() else None
        sizes = np.abs(self.sums)
        if (self.misfits <= np.maximum(_ROUNDED * sizes, self.rounding * (self.unit < 1))).all():
            return 0.0
        if (self.misfits <= NEARLY * sizes).all():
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
            chance = chance_of_hits(np.sort(values)[: len(values) - is_free], parts, width)
        if are_whole:
            return chance * (_FRACTIONS_SAY if self.unit < 1 and chance < 1 else 1)
        return max(chance, SURE) if np.count_nonzero(self.values) < _FEWEST_PLACES else chance

    def _chance_of_sum(self, parts: Lines, width: float) -> float:
        """Its parts may have been rounded, or else a few slips leave it in doubt at best."""
        is_exact = self.misfits < self.unit / 2
        chance = chance_of_hits(self.values[is_exact], parts, width)
        if parts.places_are_cases:
            least = (parts.values != parts.over(range(len(parts)))[0]).sum(axis=1).min()
            chance = min(chance, _CASE_AGREES ** np.clip(least - 2 * (~is_exact).sum(), 0, 100))
        if is_exact.all():
            return chance
        chance = max(chance, SURE) if self._are_slips(~is_exact) else 1.0
        return min(chance, chance_of_hits(self.values, parts, width + 2 * self.misfits.max()))


def chance_of_hits(values: Floats, parts: Lines, width: float) -> float:
    """A Poisson count falls near n with a chance of at most about width / sqrt(2 pi n).

    A count of 1 says nothing: a line of ones adds up wherever the others share out the places.
    """
    sizes = np.abs(values)
    spreads = np.sqrt(2 * np.pi * _dispersion_of(parts) * sizes[sizes > 1.5 * width])
    return float(np.exp(-min(np.log(np.maximum(spreads / width, 1)).sum(), 100)))


def unit_of(values: Floats) -> float:
    for decimals in range(_MOST_DECIMALS + 1):
        if (np.abs(values - values.round(decimals)) < 1e-9).all():
            return 10.0**-decimals
    return _UNIT_OF_LARGE * float(np.abs(values).max())


def _is_multiple(values: Floats, sums: Floats, slack: float) -> bool:
    used = sums > 1e-9
    if not used.any() or (np.abs(values[~used]) > slack).any():
        return False
    least = (values[used] - slack) / sums[used]
    most = (values[used] + slack) / sums[used]
    return bool(least.max() <= most.min())


def _dispersion_of(parts: Lines) -> float:
    """Their variance about proportion, over Poisson's, and at most 1.

    Parts that are all in proportion make every line a multiple of their sum, which shows nothing.
    """
    by_place = parts.values.sum(axis=0)
    if not (squares := by_place @ by_place):
        return 0.0
    explained = np.square(parts.values @ by_place).sum() / squares
    residual = max(float(np.vdot(parts.stored, parts.stored) - explained), 0.0)
    return min(1.0, 2 * residual / float(np.abs(parts.stored).sum()))


def _step_of(parts: Lines) -> tuple[float, bool]:
    """The step between the values that they can take, and whether those are whole numbers.

    Counts rounded to tens, and percentages of few cases, add up by chance far more often.
    """
    values = np.unique(np.append(parts.stored.ravel()[:_STEP_VALUES], 0))
    if (np.rint(values) == values).all():
        return max(float(np.gcd.reduce(values.clip(-(2**53), 2**53).astype(np.int64))), 1), True
    return float(np.sqrt(unit_of(values) * np.median(np.diff(values)))), False
