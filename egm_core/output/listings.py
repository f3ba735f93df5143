"""A result as plain tables, for the terminal and for spreadsheets."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from egm_core.analysis.ranking import Summary
from egm_core.analysis.result import Result
from egm_core.fitted.prediction.new_lines import Placed
from egm_core.output import paths
from egm_core.schema.term_tests import TermTest
from egm_core.schema.uncertainty import Figures

Value = str | float | int | bool | None


class Listing(NamedTuple):
    title: str
    labels: list[str]
    columns: dict[str, list[Any]]
    has_own_units: bool = False  # Whether each line has. No one number of decimals then suits all.

    def lines(self) -> Iterator[list[Value]]:
        for k, label in enumerate(self.labels):
            yield [label, *(values[k] for values in self.columns.values())]


def is_tied(result: Result) -> bool:
    """Whether the columns are the rows over again, with the same points."""
    rows = result.rows
    columns = result.columns
    return rows.labels == columns.labels and rows.coordinates == columns.coordinates


def point_listings(result: Result, errors: Figures | None = None) -> Iterator[Listing]:
    """`errors` stand in for the result's own."""
    errors = errors or result.standard_errors
    p = result.dimensions
    for name in ("rows", "columns"):
        side = getattr(result, name)
        side_errors = errors and getattr(errors, name)
        columns = {"block": side.blocks} if side.blocks else {}
        if side.effects is not None:
            columns |= _with_errors("effect", side.effects, side_errors and side_errors.effects, 0)
        if result.layers and side.block_effects:
            columns |= {
                f"effect in {name}": effects for name, effects in side.block_effects.items()
            }
        if p:
            columns |= _with_errors(
                "axis", side.coordinates, side_errors and side_errors.coordinates, p
            )
        yield Listing(name, side.labels, columns)


def detail_listings(result: Result, errors: Figures | None = None) -> Iterator[Listing]:
    """All but the points: the family's listings, then the further terms and the weights."""
    yield from family_listings(result, errors)
    yield from term_listings(result, errors)


def family_listings(result: Result, errors: Figures | None = None) -> Iterator[Listing]:
    details = result.details
    errors = errors or result.standard_errors
    # What is measured afresh has a field for its errors.
    measured = dict.fromkeys(details.measured if details else ())
    of_details = ((errors and errors.details) or {}) | measured
    for source, fields in details.listings.items() if details else ():
        labels = (
            getattr(result, source).labels
            if source in ("rows", "columns")
            else getattr(details, source)
        )
        columns: dict[str, list[Any]] = {}
        for field in fields:
            if (values := getattr(details, field)) is not None:
                width = _width(values)
                names = result.columns.labels if details and field in details.by_column else None
                columns |= _with_errors(
                    field.replace("_", " "), values, of_details.get(field), width, names
                )
        yield Listing(source, labels, columns)
    for further in details.further_listings(result.rows) if details else ():
        yield Listing(*further)


def term_listings(result: Result, errors: Figures | None = None) -> Iterator[Listing]:
    errors = errors or result.standard_errors
    for path, labels, _, title, heading in result.listed_terms():
        if title:
            values = value_at(result, path)
            columns = _with_errors(heading, values, value_at(errors, path), _width(values))
            yield Listing(title, list(labels), columns, has_own_units=True)
    yield from _weight_listings(result, errors)


def _weight_listings(result: Result, errors: Figures | None) -> Iterator[Listing]:
    """Tied points have one set of weights."""
    names = ("rows",) if is_tied(result) else ("rows", "columns")
    sides = [name for name in names if getattr(result, name).weights]
    for side in sides:
        weights = getattr(result, side).weights
        of_weights = value_at(errors, (side, "weights")) or {}
        width = len(weights.intercept)
        lines = [weights.intercept, *weights.slopes]
        line_errors = [of_weights["intercept"], *of_weights["slopes"]] if of_weights else None
        columns = _with_errors("axis", lines, line_errors, width)
        if weights.standardized:
            spreads = of_weights.get("standardized")
            lines = [None, *weights.standardized]
            columns |= _with_errors("standardized", lines, spreads and [None, *spreads], width)
        title = f"{side[:-1]} weights" if len(sides) > 1 else "weights"
        yield Listing(title, ["(intercept)", *weights.names], columns, has_own_units=True)


def diagonal_listings(result: Result) -> Iterator[Listing]:
    """One, if the diagonal is free."""
    if not (effects := result.diagonal_effects):
        return
    labels = result.rows.labels
    if result.layers and len(effects) > len(labels):
        labels = [f"{label} ({layer})" for layer in result.layers.labels for label in labels]
    yield Listing("diagonal", labels, {"diagonal effect": effects})


def history_listings(result: Result) -> Iterator[Listing]:
    """One, if the fit has time: a line for each label at each of its times, with dates as dates."""
    if not (history := result.history):
        return
    moments = paths.moments(history)
    columns: dict[str, list[Any]] = {"time": [moments[time] for time in history.times]}
    if history.effects is not None:
        columns["effect"] = history.effects
    width = len(history.coordinates[0])
    name = "ability" if paths.are_abilities(result) else "axis"
    estimates = _with_errors(name, history.coordinates, history.errors, width)
    if name == "ability" and width == 1:
        estimates = dict(zip(("ability", "ability se"), estimates.values(), strict=True))
    yield Listing("history", history.labels, columns | estimates)


def tests_of(result: Result) -> list[TermTest]:
    """Of the covariates and the groups, and then the family's own."""
    return [*(result.tests or ()), *(result.details.further_tests() if result.details else ())]


def listings_of_tests(result: Result) -> Iterator[Listing]:
    """One, if it has any tests."""
    if tests := tests_of(result):
        fields = "statistic", "df", "p_value", "method"
        columns = {
            field.replace("_", " "): [getattr(test, field) for test in tests] for field in fields
        }
        yield Listing("tests", [test.term for test in tests], columns)


def listing_of_fit(result: Result) -> Listing:
    """The deviance, as a test. Its p-value is None where it is no test."""
    columns: dict[str, list[Any]] = {
        "statistic": [result.deviance],
        "df": [result.df],
        "p value": [result.p_value],
    }
    return Listing("fit", ["deviance"], columns)


def value_at(value: Any, path: Sequence[str | int]) -> Any:
    """Follow fields, keys and positions. None if the way ends sooner."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if value and step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else getattr(value, step, None)
    return value


def _width(values: list[Any]) -> int:
    """Of the longest entry that is a list, or 0."""
    return max((len(value) for value in values if isinstance(value, list)), default=0)


def _with_errors(
    name: str, values: list[Any], errors: Any, width: int, names: list[str] | None = None
) -> dict[str, list[Any]]:
    """A column, or with a `width` one for each entry of the values, each followed by its errors."""
    columns = {}
    for k in range(width or [] not in values):
        heading = f"{name} {names[k] if names else k + 1}" if width else name
        for suffix, figures in (("", values), (" se", errors)):
            if figures is not None:
                columns[heading + suffix] = (
                    [v[k] if v and k < len(v) else None for v in figures] if width else figures
                )
    return columns


def facts(result: Result) -> Iterator[tuple[str, Value]]:
    """Every single figure and setting."""
    plain = (str, float, int, bool)
    parts = {
        "": result,
        "model ": result.model,
        "convergence ": result.convergence,
        "details ": result.details or (),
    }
    for prefix, part in parts.items():
        for name, value in part:
            if isinstance(value, plain):
                yield (
                    prefix + name.replace("_", " "),
                    str(value) if isinstance(value, str) else value,
                )
    for k, value in enumerate(result.association or ()):
        yield f"association {k + 1}", value
    if result.skew:
        yield "skew association", result.skew.association


def comparison_listing(summary: Summary) -> Listing:
    fields = (
        "estimator",
        "deviance",
        "df",
        "p_value",
        "aic",
        "bic",
        *["criterion"]
        * any(line.criterion != line.bic for line in summary.models if line.criterion),
        "dissimilarity",
        "explained",
        "held_out_deviance",
    )
    columns = {
        name.replace("_", " "): [getattr(line, name) for line in summary.models] for name in fields
    }
    if any(line.last_axis_is_real is not None for line in summary.models):
        verdicts = {True: "real", False: "noise", None: None}
        columns["last axis"] = [verdicts[line.last_axis_is_real] for line in summary.models]
    return Listing("model", [line.name for line in summary.models], columns)


def placed_listing(title: str, placed: Placed, details: dict[str, Any] | None) -> Listing:
    """New rows or columns, with what the family says of each."""
    columns: dict[str, list[Any]] = {}
    fields = {"effect": placed.effects, "axis": placed.coordinates, **(details or {})}
    for name, values in (fields | {"most probable": placed.most_probable}).items():
        if isinstance(values, list) and len(values) == len(placed.labels):
            width = _width(values)
            columns |= _with_errors(name, values, None, width)
    chances = {f"p({name})": shares for name, shares in (placed.probabilities or {}).items()}
    return Listing(title, placed.labels, columns | chances)
