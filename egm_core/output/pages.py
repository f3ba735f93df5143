"""A result or a comparison as a page to read: in a terminal, as plain text, or as HTML."""

from collections.abc import Iterator
from html import escape
from itertools import islice
from typing import Any, NamedTuple

from egm_core.analysis.ranking import Summary
from egm_core.analysis.result import Result
from egm_core.data.reading import Reading
from egm_core.data.reading.schema import CONTEST_ROLES
from egm_core.output import added, readable, time_words
from egm_core.output.brief import brief
from egm_core.output.digits import figure
from egm_core.output.listings import (
    Listing,
    Value,
    comparison_listing,
    history_listings,
)
from egm_core.output.look import Names
from egm_core.schema.base import Note

_WIDTH = 180  # Where no terminal sets one.
_SMALL = 0.01  # Four decimals show fewer than three digits of a number below this.
_ROUNDING = 1e-14  # A number below this stands for 0.
_CHOICES = (
    "delimiter",
    "sheet",
    "matrix",
    "row",
    "column",
    "count",
    "layer",
    "answer",
    *CONTEST_ROLES,
)


class _Grid(NamedTuple):
    headings: list[str]
    lines: list[list[str]]
    more: int  # Lines that are left out.

    @classmethod
    def of(cls, listing: Listing, most: int, digits: int = 4) -> "_Grid":
        lines = list(islice(listing.lines(), most))
        places = [
            digits * any(isinstance(value, float) and not value.is_integer() for value in column)
            for column in zip(*lines, strict=True)
        ]
        texts = [list(map(_text, line, places)) for line in lines]
        if listing.has_own_units:
            texts = [
                list(map(_if_small, line, own)) for line, own in zip(lines, texts, strict=True)
            ]
        return cls([listing.title, *listing.columns], texts, len(listing.labels) - len(lines))


class Page(NamedTuple):
    """Labels are users' text: never markup, and never control characters."""

    facts: list[tuple[str, str]]
    grids: list[_Grid]
    remarks: list[str]
    lead: str = ""

    def print(self, title: str = "", the_rest: str = "", file: Any = None) -> None:
        from rich import box  # It is slow to import.
        from rich.console import Console
        from rich.table import Table

        plain: Any = {"markup": False, "emoji": False, "highlight": False, "force_jupyter": False}
        console = Console(file=file, force_terminal=file and False, **plain)
        if not console.is_terminal:
            console.width = _WIDTH
        if title:
            console.print(_plain(title), style="bold")
        if self.lead:
            console.print(_plain(self.lead), end="\n\n")
        facts = Table.grid(padding=(0, 2))
        for name, value in self.facts:
            facts.add_row(name, _plain(value))
        console.print(*[facts] * bool(self.facts), end="")
        for grid in self.grids:
            table = Table(box=box.SIMPLE_HEAD, collapse_padding=True)
            for k, heading in enumerate(grid.headings):
                table.add_column(_plain(heading), justify="right" if k else "left", overflow="fold")
            for line in grid.lines:
                table.add_row(*line)
            table.caption = f"{grid.more:,} more{the_rest}" if grid.more else None
            console.print(table)
        for remark in self.remarks:
            console.print(_plain(remark))

    def html(self) -> str:
        def row(cells: Any, tag: str = "td") -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(_plain(cell))}</{tag}>' for cell in cells)}</tr>"

        tables = [
            "".join(map(row, self.facts)).replace("<td>", '<td style="text-align: left">'),
            *(
                row(grid.headings, "th")
                + "".join(map(row, grid.lines + [[f"{grid.more:,} more"]] * bool(grid.more)))
                for grid in self.grids
            ),
        ]
        parts = [f"<p>{escape(_plain(self.lead))}</p>"] * bool(self.lead)
        parts += [f"<table>{rows}</table>" for rows in tables if rows]
        parts += [f"<p>{escape(_plain(remark))}</p>" for remark in self.remarks]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def listing_page(listing: Listing) -> Page:
    """All of one listing, and nothing else."""
    return Page([], [_Grid.of(listing, len(listing.labels))], [])


def how_read(reading: Reading) -> str:
    how = [reading.layout, reading.encoding or reading.format.replace("_", " ")]
    how += [f"{name} {value!r}" for name in _CHOICES if (value := getattr(reading, name))]
    return ", ".join(how)


def fit_page(result: Result, reading: Reading | None, most_lines: int) -> Page:
    narrow = map(readable.without_limits, readable.of_labels(result))
    listings = [*readable.asked(result), *narrow, *history_listings(result)]
    grids = [_Grid.of(listing, most_lines) for listing in listings]
    remarks = [*filter(None, [result.methods]), *_notes(reading, result.notes)]
    return Page(
        list(facts_in_words(result)), grids, remarks, " ".join(brief(result, Names.of(reading)))
    )


def comparison_page(summary: Summary, reading: Reading | None) -> Page:
    remarks = [
        f"{line.name}: {line.error or 'Fitted to other counts, and not ranked.'}"
        for line in summary.models
        if line.error or not line.comparable
    ]
    grid = _Grid.of(comparison_listing(summary), len(summary.models), digits=3)
    return Page([], [grid], [*remarks, summary.reason, *_notes(reading, [])])


def _notes(reading: Reading | None, of_fit: list[Note]) -> list[str]:
    return [
        f"Note ({note.code}): {note.message}"
        for note in (reading.notes if reading else []) + of_fit
    ]


def facts_in_words(result: Result) -> Iterator[tuple[str, str]]:
    convergence = result.convergence
    errors = result.standard_errors
    size = f"{len(result.rows.labels):,} rows by {len(result.columns.labels):,} columns"
    yield "Table", size + (f", in {len(result.layers.labels):,} layers" if result.layers else "")
    terms = [
        name if value is True else f"{name}: {value}"
        for name, value in result.model
        if isinstance(value, str | int)
        and value is not False
        and value not in ("include", "poisson")
        and name != "unlisted"  # Where it matters, a note says so.
        and (name != "drift" or result.history)
    ]
    yield "Model", ", ".join(terms).replace("_", " ")
    yield from time_words.facts(result)
    penalty = f" with rho = {result.penalty:g}" if result.penalty else ""
    yield "Estimator", result.estimator.replace("_", " ") + penalty
    p_value = "" if result.p_value is None else f", p = {result.p_value:.3g}"
    df = f"{result.df} {'effective ' * bool(result.history)}df"
    yield "Deviance", f"{result.deviance:.4f} on {df}{p_value}"
    ratio = f", {excess.ratio:.3g} times its df" if (excess := result.overdispersion) else ""
    yield "Pearson", f"{result.pearson:.4f}{ratio}"
    if result.dispersion:
        yield "Dispersion", f"theta = {result.dispersion:.4g}"
    if result.aic is not None and result.bic is not None:
        yield "AIC, BIC", f"{result.aic:.2f}, {result.bic:.2f}"
    yield "Dissimilarity", f"{result.dissimilarity:.2%}"
    if result.held_out:
        yield "Held-out deviance", _text(result.held_out.deviance)
    if result.noise and result.noise.df:
        yield "Variance", result.noise.formula
    yield from _strengths_in_words(result)
    if result.main_effect and result.model.reports_main_effect:
        yield "Main effect", _text(result.main_effect)
    singles = {single.field for single, _ in added.singles(result)}  # They have a listing.
    for name, value in result.details or ():
        if isinstance(value, float) and name not in singles:
            yield name.replace("_", " ").capitalize(), _text(value)
    yield from result.details.figures_in_words() if result.details else ()
    if errors:
        yield (
            "Standard errors",
            errors.method
            + (f", {errors.replicates} replicates" if errors.replicates else "")
            + "".join(f", by {way.replace('_', ' ')}" for way in result.options.clusters),
        )
    starts = f"{len(convergence.starts)} start{'s' * (len(convergence.starts) != 1)}"
    yield "Search", f"{convergence.status}, {starts}, {convergence.seconds:.2f} s"


def _strengths_in_words(result: Result) -> Iterator[tuple[str, str]]:
    errors = result.standard_errors
    corrected = errors.corrected if errors else None
    if result.association:
        blanks = [None] * len(result.association)
        spreads = (errors and errors.association) or blanks
        yield "Association", ", ".join(map(_with_error, result.association, spreads))
    if errors and corrected and any(value is not None for value in corrected.association or ()):
        ends = errors.lower.association or (), errors.upper.association or ()
        yield "Less its bias", ", ".join(map(_with_interval, corrected.association or (), *ends))
    if result.skew:
        error = errors.skew.association if errors and errors.skew else None
        yield "Skew association", _with_error(result.skew.association, error)
    if errors and corrected and errors.lower.skew and errors.upper.skew:
        limits = errors.lower.skew.association, errors.upper.skew.association
        yield "Skew less its bias", _with_interval(corrected.skew_association, *limits)


def _with_error(value: float | None, error: float | None) -> str:
    return _text(value) if error is None else f"{_text(value)} (se {_text(error)})"


def _with_interval(value: float | None, lower: float | None, upper: float | None) -> str:
    return "-" if value is None else f"{_text(value)} ({_text(lower)} to {_text(upper)})"


def _if_small(value: Value, text: str) -> str:
    """Its significant digits, if `text` has too few decimals to show them."""
    return figure(value) if isinstance(value, float) and _ROUNDING < abs(value) < _SMALL else text


def _text(value: Value, digits: int = 4) -> str:
    if isinstance(value, float):
        return f"{value:z.{digits}f}"
    if isinstance(value, bool):
        return "yes" if value else ""
    return "-" if value is None else _plain(str(value))


def _plain(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
