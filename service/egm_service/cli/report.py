"""A result or a comparison as a page for the terminal."""

from collections.abc import Iterable, Iterator
from itertools import islice

from rich import box
from rich.console import Console
from rich.table import Table

from egm_core import Note, Reading, Result, Summary
from egm_core.data.reading.schema import CONTEST_ROLES
from egm_core.output.listings import (
    Listing,
    Value,
    comparison_listing,
    detail_listings,
    is_tied,
    point_listings,
)

_MOST_LINES = 50


def _console(filename: str, reading: Reading) -> Console:
    # Labels are users' text: never markup, and never control characters.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    how = [reading.layout, reading.encoding or reading.format.replace("_", " ")]
    shown = ("delimiter", "sheet", "matrix", "row", "column", "count", "answer", *CONTEST_ROLES)
    how += [f"{name} {value!r}" for name in shown if (value := getattr(reading, name))]
    console.print(f"{_plain(filename)} ({', '.join(how)})", style="bold")
    return console


def print_report(filename: str, reading: Reading, result: Result) -> None:
    console, facts = _console(filename, reading), Table.grid(padding=(0, 2))
    for name, value in _facts(result):
        facts.add_row(name, _plain(value))
    console.print(facts)
    own, points = list(detail_listings(result)), list(point_listings(result))
    # A family with no geometry to choose has said everything in its own terms.
    if (
        own
        and not (hasattr(result.model, "geometry") and "axis 1" in points[0].columns)
        and not result.model.has_edges
    ):
        points = []
    elif is_tied(result) and result.rows.effects == result.columns.effects:
        points = points[:1]
    for listing in (*own, *points):
        if listing.columns:
            console.print(_table(listing, _MOST_LINES))
    console.print(result.methods or "")
    _print_notes(console, (*reading.notes, *result.notes))


def print_comparison(filename: str, reading: Reading, summary: Summary) -> None:
    console, listing = _console(filename, reading), comparison_listing(summary)
    console.print(_table(listing, len(listing.labels), digits=3))
    for line in summary.models:
        if line.error or not line.comparable:
            console.print(
                _plain(f"{line.name}: {line.error or 'Fitted to other counts, and not ranked.'}")
            )
    console.print(_plain(summary.reason), style="bold")
    _print_notes(console, reading.notes)


def _print_notes(console: Console, notes: Iterable[Note]) -> None:
    for note in notes:
        console.print(f"Note ({note.code}): {_plain(note.message)}")


def _facts(result: Result) -> Iterator[tuple[str, str]]:
    convergence, errors = result.convergence, result.standard_errors
    yield "Table", f"{len(result.rows.labels):,} rows by {len(result.columns.labels):,} columns"
    terms = [
        name if value is True else f"{name}: {value}"
        for name, value in result.model
        if isinstance(value, str | int)
        and value is not False
        and value not in ("include", "poisson")
    ]
    yield "Model", ", ".join(terms).replace("_", " ")
    penalty = f" with rho = {result.penalty:g}" if result.penalty else ""
    yield "Estimator", result.estimator.replace("_", " ") + penalty
    p_value = "" if result.p_value is None else f", p = {result.p_value:.3g}"
    yield "Deviance", f"{result.deviance:.4f} on {result.df} df{p_value}"
    ratio = f", {own.ratio:.3g} times its df" if (own := result.overdispersion) else ""
    yield "Pearson", f"{result.pearson:.4f}{ratio}"
    if result.dispersion:
        yield "Dispersion", f"theta = {result.dispersion:.4g}"
    if result.aic is not None and result.bic is not None:
        yield "AIC, BIC", f"{result.aic:.2f}, {result.bic:.2f}"
    yield "Dissimilarity", f"{result.dissimilarity:.2%}"
    if result.held_out:
        yield "Held-out deviance", _text(result.held_out.deviance)
    if result.association:
        spreads = [f" (se {_text(error)})" for error in (errors and errors.association) or ()]
        pairs = zip(result.association, spreads or [""] * len(result.association), strict=True)
        yield "Association", ", ".join(_text(value) + spread for value, spread in pairs)
    if result.main_effect and getattr(result.model, "main_effect", False):
        yield "Main effect", _text(result.main_effect)
    for name, value in result.details or ():
        if isinstance(value, float):
            yield name.replace("_", " ").capitalize(), _text(value)
    if split := getattr(result.details, "split", None):
        yield "Andersen's test", f"{split.statistic:.2f} on {split.df} df, p = {split.p_value:.3g}"
    if errors:
        yield (
            "Standard errors",
            errors.method + (f", {errors.replicates} replicates" if errors.replicates else ""),
        )
    starts = f"{len(convergence.starts)} start{'s' * (len(convergence.starts) != 1)}"
    yield "Search", f"{convergence.status}, {starts}, {convergence.seconds:.2f} s"


def _table(listing: Listing, most: int, digits: int = 4) -> Table:
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True)
    table.add_column(listing.title, overflow="fold")
    for heading in listing.columns:
        table.add_column(heading, justify="right", overflow="fold")
    lines = list(islice(listing.lines(), most))
    places = [
        digits * any(isinstance(value, float) and not value.is_integer() for value in column)
        for column in zip(*lines, strict=True)
    ]
    for line in lines:
        table.add_row(*map(_text, line, places))
    if len(listing.labels) > most:
        table.caption = f"{len(listing.labels) - most:,} more with --export"
    return table


def _text(value: Value, digits: int = 4) -> str:
    if isinstance(value, float):
        return f"{value:z.{digits}f}"
    if isinstance(value, bool):
        return "yes" if value else ""
    return "-" if value is None else _plain(str(value))


def _plain(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
