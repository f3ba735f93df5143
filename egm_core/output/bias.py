"""What a split says of each item: its difficulty in each group, and the difference."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.arrays import Floats, Mask, ratio
from egm_core.data.checks import positions
from egm_core.families.rasch.details import SplitTest
from egm_core.output import groups
from egm_core.output.groups import Colouring
from egm_core.output.look import Look
from egm_core.output.scales import Scale


class Bias(NamedTuple):
    """Of the items that were tested."""

    by_group: list[Scale]
    difference: Scale  # The second group's less the first's, or the highest less the lowest.
    is_biased: Mask


def split_of(result: Result) -> SplitTest | None:
    """If it has a test of each item."""
    split: SplitTest | None = dict(result.details or ()).get("split")
    has_tests = split and split.item_tests and any(split.item_tests.df)
    return split if has_tests else None


def colouring(fit: Restored, look: Look) -> Colouring:
    split = split_of(fit.result)
    assert split
    return Colouring(None, groups.with_colours(split.groups, look.colours), [None, None])


def bias_in(result: Result) -> Bias:
    split = split_of(result)
    assert split
    assert split.item_tests
    tests = split.item_tests
    items = positions(split.items, dict(result.details or ())["items"])
    differences, statistics, df = (
        np.array(values, dtype=float)[items]
        for values in (tests.difference, tests.statistic, tests.df)
    )
    quantile = ndtri((1 + result.options.confidence) / 2)

    def scale(title: str, values: Floats, errors: Floats) -> Scale:
        reach = quantile * errors
        return Scale(title, split.items, np.array([values, values - reach, values + reach]))

    difficulties = np.array(split.difficulties, dtype=float)
    if len(split.groups) == 2:
        # Those sum to zero in each group, and so the biased items move the fair ones too.
        linked = difficulties[0] + differences
        difficulties[1] = np.where(np.isnan(linked), difficulties[1], linked)
    errors = np.array(split.errors, dtype=float)
    # On one degree of freedom, Wald's statistic is the square of the difference over its error.
    of_difference = ratio(np.abs(differences), np.sqrt(statistics) * (df == 1), np.nan)
    return Bias(
        [scale(*each) for each in zip(split.groups, difficulties, errors, strict=True)],
        scale("Difference", differences, of_difference),
        np.isin(items, tests.significant),
    )
