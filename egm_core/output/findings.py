"""What a fit found, in a clause that claims no more than its errors support.

With errors, a label is called the highest or the lowest only if its interval is clear of all the
others'. Without them, the clause says that it speaks of estimates.
"""

from typing import Any

import numpy as np

from egm_core.analysis.result import Result
from egm_core.fitted.translation import Details
from egm_core.output import scales, scenes, time_words
from egm_core.output.labels import inline
from egm_core.output.scales import Scale
from egm_core.schema.wording import EndWords, Headline

_DECIMALS = 6  # Convergence leaves equal estimates closer than this.
# Under these notes, the data do not fix the estimates' order.
_NO_ORDER = {"not_identified", "disconnected", "no_association"}


_LAYERS = EndWords(
    both="the association is strongest in {high} and weakest in {low}",
    high="the association is strongest in {high}",
    low="the association is weakest in {low}",
    neither="the intervals set no layer's association apart from the rest",
)
_POINTS = EndWords(
    both="the scale runs from {low} to {high}",
    high="{high} is at the top of the scale",
    low="{low} is at the bottom of the scale",
    neither="the intervals set no row apart at either end of the scale",
)


def main(result: Result) -> str | None:
    """The answer to the question that the model's field asks first."""
    if result.history and (standing := time_words.standing(result)):
        return standing
    if any(note.code in _NO_ORDER for note in result.notes):
        return None
    if result.details and (headline := result.details.headline):
        clause = _of_headline(result, result.details, headline)
        is_of_rows = headline.field in result.details.listings.get("rows", ())
        return _at_last_times(result, clause) if is_of_rows else clause
    if layers := _of_layers(result):
        return layers
    if scenes.has_plane(result):
        whole = "association" if result.association else "spread"
        share = scenes.axis_shares(result)[0]
        return f"the first axis holds {share:.0%} of the fitted map's {whole}" if share else None
    if result.dimensions == 1:
        return _at_last_times(result, _of_ends(_of_rows(result), _POINTS))
    return None


def _at_last_times(result: Result, clause: str | None) -> str | None:
    return f"{clause}, going by each one's last time" if clause and result.history else clause


def _of_ends(scale: Scale, words: EndWords) -> str | None:
    """Which label is highest and which lowest, as far as the intervals bear that out."""
    order = scale.highest_first
    values, lower, upper = scale.figures[:, order].round(_DECIMALS)
    if not len(order) or values[0] == values[-1]:
        return None

    def named(place: int) -> str:
        label = inline(scale.labels[order[place]])
        level = int((values == values[place]).sum()) - 1
        return f"{label} (level with {level:,} more)" if level else label

    if not scale.has_intervals:
        return f"as estimated, {words.both.format(high=named(0), low=named(-1))}"
    # An end that is unknown or infinite is NaN, and so clear of nothing.
    high_is_clear = (lower[0] > upper[1:]).all()
    low_is_clear = (upper[-1] < lower[:-1]).all()
    if high_is_clear:
        clause = words.both if low_is_clear else words.high
    else:
        clause = words.low if low_is_clear else words.neither
    return clause.format(high=named(0), low=named(-1))


def _of_headline(result: Result, details: Details, headline: Headline) -> str | None:
    """By the ranks' own limits if it has them. Those allow for how the estimates vary together."""
    if len({*details.leagues_of_rows()} - {None}) > 1:
        return None
    scale = scales.of_detail(result, headline.field)[0]
    words = headline.words
    errors = result.standard_errors
    if not (headline.ranks and errors and (errors.lower.details or {}).get(headline.ranks)):
        return _of_ends(scale, words)
    limits = [(end.details or {})[headline.ranks] for end in (errors.lower, errors.upper)]
    best, worst = np.array(limits, dtype=float)
    if np.isnan(best[scale.highest_first]).any():
        return _of_ends(scale, words)
    may_be_first = np.flatnonzero(best == 1)
    may_be_last = np.flatnonzero(worst >= len(scale.highest_first))
    high, low = (inline(scale.labels[k]) for k in scale.highest_first[[0, -1]])
    if len(may_be_first) == 1:
        clause = words.both if len(may_be_last) == 1 else words.high
        return clause.format(high=high, low=low)
    doubt = f"{high} has the highest estimate, but any of {len(may_be_first):,} could be the best"
    return f"{doubt}, and {words.low.format(low=low)}" if len(may_be_last) == 1 else doubt


def _of_layers(result: Result) -> str | None:
    """A negative strength is the same association the other way round, and may be as strong."""
    if not (axes := scales.of_layers(result)):
        return None
    if not (clause := _of_ends(_sizes(axes[0]), _LAYERS)):
        return None
    if len(axes) > 1:
        clause += " (on the first axis)"
    values, lower, upper = axes[0].figures.round(_DECIMALS)
    if scales.by_relative_strengths(result):  # They are sizes, and the strengths have the signs.
        values = np.sign(scales.of_detail(result, "strengths")[0].figures[0].round(_DECIMALS))
    if axes[0].has_intervals:
        values = values[(lower > 0) | (upper < 0)]
    if (values < 0).any() and (values > 0).any():
        clause += ", and the direction differs between layers"
    return clause


def _sizes(scale: Scale) -> Scale:
    """The absolute values, with the intervals that those have."""
    values, lower, upper = scale.figures
    least = np.maximum(np.maximum(lower, -upper), 0)
    most = np.maximum(-lower, upper)
    return scale._replace(figures=np.array([np.abs(values), least, most]))


def _of_rows(result: Result) -> Scale:
    """The rows' points in a map of one dimension."""
    sides: list[Any] = [result.rows]
    if errors := result.standard_errors:
        sides += [errors.lower.rows, errors.upper.rows]
    figures = [[point or [None] for point in side.coordinates] for side in sides]
    return next(scales.by_dimension("", result.rows.labels, figures))
