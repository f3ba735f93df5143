"""What a summary says of the estimates that a model adds. Each has its interval, if it has one."""

from collections.abc import Iterator, Sequence

from egm_core.analysis.result import Result
from egm_core.output import added
from egm_core.output.added import Estimate, Path
from egm_core.output.digits import figures, level
from egm_core.output.labels import inline
from egm_core.output.listings import is_tied, value_at
from egm_core.schema.term_tests import LEVEL

_MOST_NAMED = 5  # More would not read as a sentence. The listings have the rest.


def with_interval(result: Result, estimate: Estimate, after: str = "", remark: str = "") -> str:
    """Such as "0.3 (95% interval 0.05 to 0.56)". `after` follows the value, `remark` the limits."""
    _, value, error, lower, upper = estimate
    known = [value, *(limit for limit in (lower, upper) if limit is not None)]
    text, *limits = figures(*known)
    if not limits:
        return text + after + " (with no finite interval)" * (error is not None)
    if len(limits) == 2:
        span = " to ".join(limits)
    else:
        span = f"from {limits[0]} up" if upper is None else f"up to {limits[0]}"
    return f"{text}{after} ({level(result.options.confidence)} interval {span}{remark})"


def singles(result: Result) -> Iterator[str]:
    for single, estimate in added.singles(result):
        doubt = _doubt(result, estimate) if single.is_signed else ""
        meaning = f": {single.meaning(estimate.value)}" if single.meaning else ""
        yield f"The {single.name} is {with_interval(result, estimate, remark=doubt)}{meaning}."


def coefficients(result: Result) -> str | None:
    """A clause on those of the cell covariates."""
    names = result.coefficients.names if result.coefficients else []
    return _clause(result, "coefficient", names, ("coefficients", "values"))


def gaps(result: Result) -> Iterator[str]:
    """Of the groups' means, each against the first's."""
    if not (groups := result.law and result.law.groups) or _may_be_chance(result):
        return
    first, *others = (f"group {inline(label)}" for label in groups.labels)
    if clause := _clause(result, "gap", others, ("law", "groups", "gaps")):
        yield f"Against {first}, {clause}."


def slopes(result: Result) -> Iterator[str]:
    """How far a unit of each covariate moves a point. A discriminant's are its whole model."""
    if result.model.class_variable or _may_be_chance(result):
        return
    parts = {"law": "a row's", "rows": "a row's", "columns": "a column's"}
    if is_tied(result):
        del parts["columns"]
    for part, whose in parts.items():
        names = value_at(result, (part, "weights", "names")) or []
        if clause := _clause(result, "slope", names, (part, "weights", "slopes")):
            yield f"For {whose} position, {clause}."


def _may_be_chance(result: Result) -> bool:
    return any(note.code in ("no_association", "spare_axis") for note in result.notes)


def _clause(result: Result, noun: str, names: Sequence[str], path: Path) -> str | None:
    """`path` leads to an entry for each name: a number, or one for each axis."""
    found = list(_entries(result, names, path))
    if not found:
        return None
    named = found
    if len(found) > _MOST_NAMED + 1:
        named = sorted(found, key=lambda entry: -_plainness(entry[0]))[: _MOST_NAMED - 1]
    texts = [
        with_interval(result, one, f" for {inline(one.name)}{axis}", _doubt(result, one))
        for one, axis in named
    ]
    if more := len(found) - len(named):
        texts.append(f"{more:,} more")
    subject = f"the {noun}" if result.standard_errors else f"the estimated {noun}"
    if len(texts) == 1:
        return f"{subject} is {texts[0]}"
    return f"{subject}s are {', '.join(texts[:-1])} and {texts[-1]}"


def _entries(result: Result, names: Sequence[str], path: Path) -> Iterator[tuple[Estimate, str]]:
    """Each with the words for its axis, if there are several."""
    for k, (name, entry) in enumerate(zip(names, value_at(result, path) or (), strict=False)):
        places = [(k, axis) for axis in range(len(entry))] if isinstance(entry, list) else [(k,)]
        for place in places:
            if estimate := added.estimate_at(result, name, (*path, *place)):
                yield estimate, f" on axis {place[-1] + 1}" * (len(places) > 1)


def _plainness(estimate: Estimate) -> float:
    """Its size in standard errors. Sizes in different units do not compare, so with none, 0."""
    return abs(estimate.value) / estimate.error if estimate.error else 0


def _doubt(result: Result, estimate: Estimate) -> str:
    if estimate.lower is None or estimate.upper is None:
        return ""
    if estimate.lower <= 0 <= estimate.upper:
        return ", so it may be 0"
    names = estimate.name, f"{estimate.name} (cells)"
    fails = any(test.term in names and test.p_value > LEVEL for test in result.tests or ())
    return ", though by its test it may be 0" * fails
