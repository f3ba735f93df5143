"""A fit in a few plain sentences: what was fitted, how well, what matters, what to beware of."""

from collections.abc import Iterator

from egm_core.analysis.result import Result
from egm_core.output import added_words, findings, time_words
from egm_core.output.labels import inline
from egm_core.output.look import Names
from egm_core.output.term_tests import what_matters
from egm_core.schema.wording import counted, p_in_words

_LEVEL = 0.05
_MOST_WARNINGS = 2  # The notes have the rest.
# By the notes' codes, gravest first.
_WARNINGS = {
    "time_limit": "the search ran out of time before it converged",
    "iteration_limit": "the search stopped before it converged",
    "disconnected": "the data fall into parts that never meet, and those do not compare",
    "separate_parts": "the first axes only tell apart groups that share no counts",
    "no_finite_optimum": "some estimates would run off without limit",
    "no_association": "the map may be all noise",
    "spare_axis": "an axis may only fit chance differences between the rows' groups or covariates",
    "not_counts": "the numbers do not look like counts",
    "not_identified": "the data do not fix every estimate",
    "looks_undirected": "every tie runs both ways, and so was counted twice",
    "looks_binary": "the ties look present or absent, and were fitted as counts",
    "one_way_edges": "no tie runs both ways, and all were taken to have a direction",
    "lines_added_up": "some cells were listed more than once, and were added up",
    "avoids_own_kind": "some groups avoid their own kind, which distances cannot show",
    "many_categories": "a variable may be an id or a measurement",
    "overdispersed": "the counts vary more than the model expects",
    "local_maximum": "a fit whose points run off would do better than this one",
    "weak_first_layer": "the first layer has too little association to measure the others by",
    "split_leaves_out": "the test of the groups leaves some items out",
    "no_standard_errors": "the uncertainty could not be estimated",
    "empty_dimension": "an axis is empty, so fewer dimensions would do",
    "set_aside": "some rows or columns have no estimates",
}


def brief(result: Result, names: Names) -> list[str]:
    model = f"The {result.model.words}" if result.model.title else "A model"
    if result.dimensions and result.model.takes_dimensions:
        size = counted(result.dimensions, "dimension")
        model = f"{model} in {size}" if result.model.title else f"A map in {size}"
    elif not result.model.title:
        model += " with no map"
    finding = "; ".join(filter(None, [findings.main(result), added_words.coefficients(result)]))
    what = f"{model} was fitted to {_data(result, names)}{f': {finding}' if finding else ''}."
    return [what, *_answers(result), *filter(None, [_how_well(result), _beware(result)])]


def _answers(result: Result) -> Iterator[str]:
    """To what the model was asked, beyond its points."""
    yield from added_words.singles(result)
    yield from time_words.sentences(result)
    yield from result.details.answers_in_words() if result.details else ()
    yield from filter(None, [what_matters(result)])
    yield from added_words.gaps(result)
    yield from added_words.slopes(result)


def _data(result: Result, names: Names) -> str:
    words = _shape(result, names)
    if result.history:
        words += f", {time_words.period(result.history)}"
    if weights := result.case_weights:
        words += f", weighted (in effect {counted(round(weights.effective_cases), 'case')})"
    return words


def _shape(result: Result, names: Names) -> str:
    n = len(result.rows.labels)
    m = len(result.columns.labels)
    if words := result.model.data_in_words(n, m):
        return words
    if result.details and (words := result.details.data_in_words(result.rows, result.columns)):
        return words
    layers = len(result.layers.labels) if result.layers else 0
    if layers and not result.rows.block_effects:  # Each has lines of its own.
        n = n // layers
        m = m // layers
    rows, columns = (
        counted(size, noun) + (f" ({inline(name)})" if name else "")
        for size, noun, name in ((n, "row", names.rows), (m, "column", names.columns))
    )
    return f"{rows} by {columns}" + f", in {counted(layers, 'layer')}" * bool(layers)


def _how_well(result: Result) -> str | None:
    if result.details and (words := result.details.fit_in_words()):
        return words
    if result.history:  # Points that follow the data have no test. A backtest is their measure.
        return None
    if not result.df:
        return "It has a parameter for every cell, so its fit cannot be tested."
    misplaced = f"{result.dissimilarity:.1%} of the counts in the wrong cell"
    # Releases up to 0.2.0 stored a p-value beside a note that it was no test.
    codes = {note.code for note in result.notes}
    if codes & {"no_test_of_fit", "sparse_counts", "half_ties"}:
        return f"It puts {misplaced}; such data allow no test of fit."
    if result.p_value is None:
        return f"It puts {misplaced}{'; a penalised fit has no test' * bool(result.penalty)}."
    p = p_in_words(result.p_value)
    if result.p_value >= _LEVEL:
        return f"It fits, leaving no more than chance would ({p}), and puts {misplaced}."
    return f"It leaves more unexplained than chance would ({p}), and puts {misplaced}."


def _beware(result: Result) -> str | None:
    codes = {note.code for note in result.notes}
    if result.details:
        codes -= set(result.details.harmless_notes)
    if result.history and result.standard_errors:  # The note only says that columns have none.
        codes.discard("no_standard_errors")
    held = ", and a penalty holds them back" * bool(result.penalty)
    warnings = [
        text + held * (code == "no_finite_optimum")
        for code, text in _WARNINGS.items()
        if code in codes
    ]
    if warnings:
        return f"Beware: {'; '.join(warnings[:_MOST_WARNINGS])}."
    if not (result.standard_errors or result.history):  # A history has errors of its own.
        missing = "The estimates have no errors" if result.tests else "No uncertainty was estimated"
        return f"{missing}, so small differences may be chance."
    return None
