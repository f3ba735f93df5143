"""A picture's title, and what it calls a fit's sides."""

from collections.abc import Iterable

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.output import labels, time_words
from egm_core.output.listings import is_tied
from egm_core.output.look import Names
from egm_core.output.scales import Scale


def model_name(result: Result) -> str:
    parts = [result.model.title]
    if result.dimensions and (geometry := result.model.chosen_geometry):
        parts.append(geometry.replace("_", " "))
    return labels.capital(", ".join(filter(None, parts)) or "no map")


def title(result: Result) -> str:
    if result.history:
        return f"{model_name(result)}: drift {time_words.drift(result)}"
    penalised = f", penalty {result.penalty:.2g}" if result.penalty else ""
    return f"{model_name(result)}: deviance {result.deviance:,.1f} on {result.df:,} df{penalised}"


def side_names(fit: Restored, names: Names) -> list[str]:
    """The table's own, or else the family's. One point for a row and a column needs neither."""
    nouns = [side.noun for side in fit.translation.view.lines(fit.design)]
    if fit.result.dimensions and is_tied(fit.result):
        both = " and ".join(dict.fromkeys(filter(None, [names.rows, names.columns])))
        return [labels.inline(both)] * 2
    return [labels.inline(names.rows or nouns[0]), labels.inline(names.columns or nouns[1])]


def last_times(result: Result) -> str:
    """For the caption of a picture that has one point for each row."""
    return " Each that moves is shown at its last time." * bool(result.history)


def level(confidence: float) -> str:
    return f"{100 * confidence:g}%"


def intervals(result: Result, drawn: Iterable[Scale]) -> str:
    sentence = f" Lines are {level(result.options.confidence)} confidence intervals."
    return sentence * any(scale.has_intervals for scale in drawn)
