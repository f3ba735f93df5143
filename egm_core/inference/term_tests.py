"""Test each covariate, and the groups."""

from collections import Counter

from egm_core.inference.coefficient_tests import coefficient_tests
from egm_core.inference.family_tests import family_tests
from egm_core.inference.law_tests import law_tests
from egm_core.inference.permutation_tests import permutation_tests
from egm_core.inference.variability import Variability
from egm_core.schema.base import Note
from egm_core.schema.term_tests import TermTest


def term_tests(variability: Variability, *, has_errors: bool) -> tuple[list[TermTest], list[Note]]:
    """With any notes on them. Permutations need no optimum, and so no errors."""
    fit = variability.fit
    tests = list(permutation_tests(fit))
    notes: list[Note] = []
    if has_errors:
        tests += coefficient_tests(variability)
        tests += family_tests(variability)
        of_law, notes = law_tests(variability)
        tests += of_law
    return _named_apart(tests), notes


def _named_apart(tests: list[TermTest]) -> list[TermTest]:
    """A term says whose it is, if it could be another side's."""
    uses = Counter(test.term for test in tests)
    has_both_sides = {"rows", "columns"} <= {test.side for test in tests}
    return [
        test.model_copy(update={"term": f"{test.term} ({test.side})"})
        if test.side and (uses[test.term] > 1 or (test.is_joint and has_both_sides))
        else test
        for test in tests
    ]
