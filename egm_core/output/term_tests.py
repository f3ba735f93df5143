"""What a result's tests say, in a sentence."""

from egm_core.analysis.result import Result
from egm_core.output.labels import inline
from egm_core.schema.term_tests import LEVEL, TermTest
from egm_core.schema.wording import p_in_words

_MOST_NAMED = 4  # In one clause. The listing has the rest.


def what_matters(result: Result) -> str | None:
    """A test that finds nothing shows no more than a lack of evidence, and is worded so."""
    tests = result.tests or []
    single = [test for test in tests if not (test.is_joint or test.is_of_groups)]
    sentences = [_of_groups(test) for test in tests if test.is_of_groups]
    joint = [test for test in tests if test.is_joint]
    for test in joint:
        of_side = [one for one in single if one.side == test.side]
        whose = f"the {test.side}'" if test.term.endswith(")") else "the"
        p = p_in_words(test.p_value)
        if test.p_value > LEVEL:
            # Among many covariates of noise, one will often pass a test of its own.
            sentences.append(
                f"There is no evidence that {whose} covariates matter (together, {p})."
            )
            single = [one for one in single if one not in of_side]
        elif all(one.p_value > LEVEL for one in of_side):
            sentences.append(f"Together {whose} covariates matter ({p}).")
    if single:
        sentences.append(_of_covariates(single, given_others=len(tests) > 1))
    return " ".join(sentences) or None


def _of_groups(test: TermTest) -> str:
    p = p_in_words(test.p_value)
    if test.p_value > LEVEL:
        return f"There is no evidence that the groups' means differ ({p})."
    return f"The groups' means differ ({p})."


def _of_covariates(tests: list[TermTest], *, given_others: bool) -> str:
    tests = sorted(tests, key=lambda test: test.p_value)
    real = [test for test in tests if test.p_value <= LEVEL]
    doubtful = tests[len(real) :]
    clauses = []
    if real:
        clauses.append(f"{_named(real, 'and')} matter{'s' * (len(real) == 1)}")
    if doubtful:
        clauses.append(f"there is no evidence that {_named(doubtful, 'or')} matters")
    opening = "With the other terms allowed for, " if given_others else "By its test, "
    return f"{opening}{'; '.join(clauses)}."


def _named(tests: list[TermTest], conjunction: str) -> str:
    names = [f"{inline(test.term)} ({p_in_words(test.p_value)})" for test in tests]
    if len(names) > _MOST_NAMED + 1:
        rest = len(names) - _MOST_NAMED
        names[_MOST_NAMED:] = [f"{'any of ' * (conjunction == 'or')}{rest:,} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
