"""A result as a page for the terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table

from egm_core import Reading, Result
from egm_core.result import Side

_MOST_LINES = 50


def print_report(filename: str, reading: Reading, result: Result) -> None:
    # Labels are users' text: never markup, and never control characters.
    console = Console(markup=False, emoji=False, highlight=False)
    shape = f"{len(result.rows.labels)} rows by {len(result.columns.labels)} columns"
    how = f"{reading.layout}, {reading.encoding}, separated by {reading.delimiter!r}"
    console.print(f"{_plain(filename)}: {shape} ({how})", style="bold")
    facts = Table.grid(padding=(0, 2))
    for name, value in _facts(result):
        facts.add_row(name, value)
    console.print(facts)
    for name, side in (("row", result.rows), ("column", result.columns)):
        console.print(_side(name, side, result.model.dimensions or 0))
    for note in (*reading.notes, *result.notes):
        console.print(f"Note ({note.code}): {note.message}")


def _facts(result: Result) -> Iterator[tuple[str, str]]:
    model, convergence = result.model, result.convergence
    effects = ("main_effect", "row_effects", "column_effects", "tied_coordinates", "tied_effects")
    terms = [f"{model.geometry} in {model.dimensions} dimension{'s' * (model.dimensions != 1)}"]
    terms += [name for name in effects if getattr(model, name)]
    terms += [f"diagonal: {model.diagonal}"] * (model.diagonal != "include")
    yield "Model", ", ".join(terms).replace("_", " ")
    penalty = f" with rho = {result.penalty:g}" if result.penalty else ""
    yield "Estimator", result.estimator.replace("_", " ") + penalty
    p_value = "" if result.p_value is None else f", p = {result.p_value:.3g}"
    yield "Deviance", f"{result.deviance:.4f} on {result.df} df{p_value}"
    yield "Pearson", f"{result.pearson:.4f}"
    yield "AIC, BIC", f"{result.aic:.2f}, {result.bic:.2f}"
    yield "Dissimilarity", f"{result.dissimilarity:.2%}"
    if result.association:
        yield "Association", ", ".join(map(_number, result.association))
    yield "Main effect", _number(result.main_effect)
    starts = f"{len(convergence.starts)} start{'s' * (len(convergence.starts) != 1)}"
    yield "Search", f"{convergence.status}, {starts}, {convergence.seconds:.2f} s"


def _side(name: str, side: Side, dimensions: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(name, overflow="fold")
    for heading in ("effect", *(f"axis {k + 1}" for k in range(dimensions))):
        table.add_column(heading, justify="right", overflow="fold")
    lines = zip(side.labels[:_MOST_LINES], side.effects, side.coordinates, strict=False)
    for label, effect, point in lines:
        place = ["-"] * dimensions if point is None else map(_number, point)
        table.add_row(_plain(label), _number(effect), *place)
    if len(side.labels) > _MOST_LINES:
        table.caption = f"{len(side.labels) - _MOST_LINES:,} more with --json"
    return table


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:z.4f}"


def _plain(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
