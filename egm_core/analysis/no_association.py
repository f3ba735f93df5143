"""What a result may not claim where a side's covariates fail their joint test."""

from collections.abc import Iterator
from typing import Any

from egm_core.analysis.result import Result
from egm_core.schema.base import Note
from egm_core.schema.term_tests import LEVEL, TermTest
from egm_core.schema.uncertainty import StandardErrors
from egm_core.schema.wording import p_in_words


def failed_joint_tests(result: Result) -> Iterator[TermTest]:
    """Of the sides whose points follow covariates exactly. A lone covariate's test is joint."""
    for side in ("rows", "columns") if result.dimensions else ():
        tests = [
            test
            for test in result.tests or ()
            if test.side == side and test.method == "permutation"
        ]
        joint = tests if len(tests) == 1 else [test for test in tests if test.is_joint]
        yield from (test for test in joint if test.p_value > LEVEL)


def notes_on_association(result: Result) -> list[Note]:
    return [
        Note(
            code="no_association",
            message=f"The {test.side}' covariates explain no more than chance would "
            f"({p_in_words(test.p_value)}), so the map may be all noise. Their weights and the "
            "association get no standard errors.",
        )
        for test in failed_joint_tests(result)
    ]


def withhold_errors(errors: StandardErrors, result: Result) -> None:
    """Set those of the weights and of the association to null, in place."""
    for test in failed_joint_tests(result):
        weights = getattr(result, str(test.side)).weights
        copies = [name for name, value in result.details or () if value == weights]
        for figures in (errors, errors.lower, errors.upper):
            figures.association = _nulled(figures.association)
            for side, its_figures in (
                (result.rows, figures.rows),
                (result.columns, figures.columns),
            ):
                if side.weights == weights:  # Tied points have them on both sides.
                    its_figures.weights = _nulled(its_figures.weights)
            details = figures.details or {}
            details.update({name: _nulled(details[name]) for name in copies if name in details})
        if errors.corrected:
            errors.corrected.association = _nulled(errors.corrected.association)


def _nulled(value: Any) -> Any:
    """The same shape and names, with None for each number."""
    if isinstance(value, dict):
        return {name: _nulled(part) for name, part in value.items()}
    if isinstance(value, list):
        return [_nulled(part) for part in value]
    return None if isinstance(value, float) else value
