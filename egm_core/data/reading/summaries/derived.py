"""Lines that were computed from others and are no plain sum, such as scores and extremes."""

import numpy as np

from egm_core.arrays import Mask, grouped, ratio
from egm_core.data.reading.summaries.lines import LAST_LINES, Lines
from egm_core.data.reading.summaries.matching import NEARLY, chance_of_hits, unit_of

_FEWEST_SPARE = 6  # Places that a weighted sum must match, beyond those that set its weights.
_MOST_WEIGHED = 300  # Lines among which weighted sums are looked for.
_WEIGHED_PLACES = 1_000
_FEWEST_TO_MIRROR = 12  # Cases with other than the commonest answer. Fewer may mirror by chance.
_FEWEST_RANKED = 4  # Lines. Among fewer, any one is likely to be the middle or an extreme.
_DOUBTED = 1e-4  # As for a mean, since these too have the size of any line.
_MOST_RANKED = 2_000  # A longer table was made by a program, and not summed up by hand.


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
        is_plain_sum = np.allclose(own, own > 0.5, atol=1e-6) and own[-1] < 0.5
        spent = rank / 2 if is_plain_sum else rank  # Weights of 0 or 1 have less room to fit.
        spare = min(len(terms) - spent, 2 * varied, 4 * (len(np.unique(terms, axis=0)) - spent))
        agree = np.isclose(own[:-1] @ lines.values[~is_large] + own[-1], lines.values[line])
        if spare >= _FEWEST_SPARE and (agree | lines.gaps[line]).all():
            found[line] = bool(spare >= 3 * _FEWEST_SPARE)
    return found


def reversals_in(lines: Lines) -> list[int]:
    """Of dense lines: each that is an earlier one with its scale reversed.

    Two votes may be opposite throughout, so the scale must have three values or more.
    """
    if len(lines) > _MOST_WEIGHED:
        return []
    sample = lines.values[:, :_WEIGHED_PLACES]
    is_stated = ~lines.gaps[:, :_WEIGHED_PLACES]
    mirrors = set()
    found = []
    for line, (values, stated) in enumerate(zip(sample, is_stated, strict=True)):
        own = values[stated]
        if not (len(own) and ((own > own.min()) & (own < own.max())).any()):
            continue
        if np.count_nonzero(own != np.median(own)) < _FEWEST_TO_MIRROR:
            continue
        if (stated.tobytes(), (own - own.min()).tobytes()) in mirrors:
            found.append(line)
        mirrors.add((stated.tobytes(), (own.max() - own).tobytes()))
    return found


def ranked_summaries_in(lines: Lines) -> dict[int, str]:
    """Of dense lines: the last ones that are the maximum, minimum or median of those before."""
    sample = lines.trial
    if sample.gaps.any() or len(lines) > _MOST_RANKED:
        return {}
    found: dict[int, str] = {}
    for stop in range(max(len(lines) - LAST_LINES, _FEWEST_RANKED), len(lines)):
        parts = sample.values[:stop]
        ranked = np.sort(parts, axis=0)
        middle = (ranked[stop // 2] + ranked[(stop - 1) // 2]) / 2
        for kind, summary in (("maximum", ranked[-1]), ("minimum", ranked[0]), ("median", middle)):
            for line in stop + np.flatnonzero((sample.values[stop:] == summary).all(axis=1)):
                is_a_copy = (parts == summary).all(axis=1).any()
                among = sample.only(np.arange(stop))
                chance = chance_of_hits(np.unique(summary), among, unit_of(parts))
                if chance < _DOUBTED and not is_a_copy:
                    found.setdefault(int(line), kind)
    return found


def is_set_by(lines: Lines, line: int, total: int) -> bool:
    """Of dense lines: whether it has one value wherever `total` has one, as a grade does."""
    firsts, which = grouped(lines.values[total])
    own = lines.values[line]
    return len(which) - len(firsts) >= _FEWEST_SPARE and bool((own == own[firsts][which]).all())


def fractions_among_whole(lines: Lines) -> Mask:
    """Those that are mostly fractions, where the others are whole numbers."""
    totals = lines.totals[lines.totals > 0]
    are_shares = len(totals) and np.ptp(totals) < NEARLY * totals.max()
    if are_shares or (np.rint(lines.stored) == lines.stored).all():
        return np.zeros(len(lines), dtype=bool)
    fractions = lines.count(lambda values: np.rint(values) != values)
    stated = lines.count(lambda values: values != 0)
    only_halves = lines.count(lambda values: np.rint(2 * values) != 2 * values) == 0  # As of ties.
    found: Mask = (fractions > 1) & (2 * fractions > stated) & ~only_halves
    mixed = (fractions > 0) & ~found
    whole = (fractions == 0) & (stated > 0)
    found &= whole.sum() >= max(found.sum(), 2 if lines.is_dense else 1)
    found &= mixed.sum() <= min(found.sum(), 2)
    return found


def percentages_among_counts(lines: Lines) -> Mask:
    """Of dense lines: every other one, or the later half, if those alone add up to 100."""
    n = len(lines) // 2
    values = lines.trial.values
    found = np.zeros(len(lines), dtype=bool)
    if n > 1 and len(lines) == 2 * n and values.shape[1] > 2:
        for counts, shares in ((np.s_[::2], np.s_[1::2]), (np.s_[:n], np.s_[n:])):
            if np.abs(values[shares].sum(axis=0) - 100).max() <= np.sqrt(n):
                expected = 100 * ratio(values[counts], values[counts].sum(axis=0))
                found[shares] = np.abs(values[shares] - expected).max() <= 0.51
    return found
