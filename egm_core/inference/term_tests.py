"""Test each covariate, and the groups. A source gives the tests of the terms that it knows."""

from collections.abc import Callable, Iterable

from egm_core.fitted.fit import Fit
from egm_core.inference.law_tests import law_tests
from egm_core.schema.term_tests import TermTest
from egm_core.schema.uncertainty import Noise

Source = Callable[[Fit, Noise], Iterable[TermTest]]

_SOURCES: list[Source] = [law_tests]


def term_tests(fit: Fit, noise: Noise) -> list[TermTest] | None:
    """None if the fit has nothing to test."""
    return [test for source in _SOURCES for test in source(fit, noise)] or None
