"""A picture's title and caption, and what it calls a fit's sides."""

import re
from collections.abc import Iterable

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.output import labels, surveys, time_words
from egm_core.output.digits import figure, level
from egm_core.output.listings import is_tied
from egm_core.output.look import Names
from egm_core.output.scales import Scale

_GEOMETRIES = {"IP": "Inner product", "SD": "Squared distance", "ND": "Distance"}
_MODEL_CODE = re.compile(r"EGM-(IP|SD|ND)-\(([m1][a1][b1])\)")


def model_name(result: Result) -> str:
    parts = [result.model.title]
    if result.dimensions and (geometry := result.model.chosen_geometry):
        parts.append(geometry.replace("_", " "))
    return labels.capital(", ".join(filter(None, parts)) or "no map")


def with_models_named(text: str) -> str:
    """With each of the papers' codes, such as EGM-IP-(m1b), spelt out."""

    def spelt(code: re.Match[str]) -> str:
        letters = zip(("main", "row", "column"), code[2], strict=True)
        lacking = " or ".join(effect for effect, letter in letters if letter == "1")
        return _GEOMETRIES[code[1]] + f" with no {lacking} effects" * bool(lacking)

    return _MODEL_CODE.sub(spelt, text)


def whole(result: Result, how_to_read: str) -> str:
    """The caption, with the model and its statistics on a last line."""
    if result.history:
        statistics = f"drift {time_words.drift(result)}"
    else:
        statistics = f"deviance {result.deviance:,.1f} on {result.df:,} df"
        statistics += f", penalty {figure(result.penalty)}" if result.penalty else ""
    return f"{how_to_read.strip()}\n{model_name(result)}: {statistics}."


def chosen(given: str | None, usual: str) -> str:
    """The user's title or caption if there is one, even an empty one."""
    return usual if given is None else "\n".join(map(labels.printable, given.splitlines()))


def nouns(fit: Restored, names: Names) -> list[str]:
    """What a title calls one row, and one column."""
    result = fit.result
    usual = [side.noun or "point" for side in fit.translation.view.lines(fit.design)]
    if surveys.has_answers(result):
        usual = ["respondent" if surveys.is_survey(result) else "row", "answer"]
    return [labels.inline(names.rows or usual[0], 30), labels.inline(names.columns or usual[1], 30)]


def map_title(fit: Restored, names: Names) -> str:
    result = fit.result
    rows, columns = nouns(fit, names)
    if surveys.is_survey(result):
        return "Map of the answers"
    if is_tied(result):
        subject = "the nodes" if result.model.has_edges else "the categories"
    elif rows == "row" or columns == "column":
        subject = "the rows and columns"
    else:
        subject = f"{rows} by {columns}"
    is_constrained = result.rows.weights or result.columns.weights
    return f"Map of {subject}{', constrained by covariates' * bool(is_constrained)}"


def how_to_read(fit: Restored, names: Names) -> str:
    """The model's own sentence on its map, with the table's words for a row and a column."""
    sentence = fit.parameters.predictor.map.how_to_read()
    if not surveys.has_answers(fit.result):
        return sentence
    rows, columns = (f"a{'n' * (noun[0].lower() in 'aeiou')} {noun}" for noun in nouns(fit, names))
    return sentence.replace("A row and a column", labels.capital(f"{rows} and {columns}"))


def side_names(fit: Restored, names: Names) -> list[str]:
    """The table's own, or else the family's. One point for a row and a column needs neither."""
    usual = [side.noun for side in fit.translation.view.lines(fit.design)]
    if fit.result.dimensions and is_tied(fit.result):
        both = " and ".join(dict.fromkeys(filter(None, [names.rows, names.columns])))
        return [labels.inline(both)] * 2
    return [labels.inline(names.rows or usual[0]), labels.inline(names.columns or usual[1])]


def last_times(result: Result) -> str:
    """For the caption of a picture that has one point for each row."""
    return " Each that moves is shown at its last time." * bool(result.history)


def intervals(result: Result, drawn: Iterable[Scale]) -> str:
    sentence = f" Lines are {level(result.options.confidence)} confidence intervals."
    return sentence * any(scale.has_intervals for scale in drawn)
