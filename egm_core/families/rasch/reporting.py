"""A fit as measures of items and persons, with notes on those that were set aside."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from egm_core.arrays import Floats, listed, sums
from egm_core.families.rasch.abilities import Measures, extreme_difficulty, measure_both_ways
from egm_core.families.rasch.answers import of_extreme_persons
from egm_core.families.rasch.details import RaschDetails
from egm_core.families.rasch.fit_statistics import mean_squares, reliabilities
from egm_core.families.rasch.reversal import reversed_items
from egm_core.families.rasch.scale import Scale, reported_scale
from egm_core.families.rasch.score_tables import score_tables
from egm_core.families.rasch.scored_test import ScoredTest
from egm_core.fitted.fit import Fit
from egm_core.fitted.history import path_errors
from egm_core.fitted.plausible import plausible_values
from egm_core.fitted.translation import Interpretation
from egm_core.model.item_response import steepness
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted


def interpret(test: ScoredTest, fit: Fit) -> Interpretation:
    """The details, and the notes."""
    scale, law = reported_scale(test, fit)
    answers = test.answers
    to_fitted_items = answers.only(scale.fitted[answers.items])
    measures, weighted = measure_both_ways(test, fit, scale, to_fitted_items)
    of_persons = person_fields(measures, weighted) | _along_paths(fit)

    item_fields = _item_fields(test, scale)
    difficulties = np.array(item_fields["difficulties"])
    for item in np.flatnonzero(np.isinf(difficulties)).tolist():
        passed = difficulties[item] < 0
        difficulties[item] = _adjusted_difficulty(test, item, measures.abilities, passed=passed)
    item_fields["difficulties"] = listed(difficulties)

    usual = test.used & ~of_extreme_persons(answers, measures.extreme_signs, test.pattern)
    item_fit, person_fit = mean_squares(
        scale, answers.only(usual), measures.abilities, test.weights
    )
    reliability = listed(reliabilities(measures, test.weights))
    answered = sums(answers.items, None, answers.n_items) > 0
    mean, covariance = law.pooled(fit.design.problem.background) if law else (None, None)
    against, reversal_notes = reversed_items(test)
    split, split_notes = test.split(fit) if test.split else (None, [])
    drift, drift_notes = test.drift(fit) if test.drift else (None, [])
    details = RaschDetails(
        items=list(test.scores.columns),
        dimensions=test.dimensions,
        **item_fields,
        **of_persons,
        ability_mean=None if mean is None else listed(mean),
        ability_covariance=None if covariance is None else listed(covariance),
        plausible_values=plausible_values(fit),
        extreme_items=(answered & ~scale.fitted).tolist(),
        infit=listed(item_fit.infit),
        outfit=listed(item_fit.outfit),
        person_infit=listed(person_fit.infit),
        person_outfit=listed(person_fit.outfit),
        reliability=reliability[0] if len(test.dimensions) == 1 else reliability,
        reversed_items=against,
        score_tables=score_tables(test, fit, scale),
        split=split,
        anchor_drift=drift,
    )
    return details, [*reversal_notes, *split_notes, *drift_notes, *_notes(test, scale, measures)]


def item_estimates(test: ScoredTest, fit: Fit) -> dict[str, Any]:
    """The items' parameters. One that all passed or all failed has an infinite difficulty."""
    scale, _ = reported_scale(test, fit)
    return _item_fields(test, scale)


def _item_fields(test: ScoredTest, scale: Scale) -> dict[str, Any]:
    slopes = steepness(scale.loadings) if test.has_slopes else np.ones(len(test.top_scores))
    unfitted = ~scale.fitted
    slopes = np.where(slopes == 0, np.nan, slopes)  # A flat item is nowhere on the scale.
    difficulties = scale.difficulties / slopes
    if unfitted.any():
        lowest, highest = test.answers.only(test.in_the_fit(test.answers.persons)).ranges()
        ends = np.select([highest == 0, lowest == test.top_scores], [np.inf, -np.inf], np.nan)
        difficulties = np.where(unfitted, ends, difficulties)
    thresholds = None
    if test.top_scores.max() > 1:
        padded = listed(scale.thresholds / slopes[:, None])
        thresholds = [row[:top] for row, top in zip(padded, test.top_scores, strict=True)]
    loadings = np.where(unfitted[:, None], np.nan, scale.loadings)
    discriminations = listed(loadings[:, 0] if len(test.dimensions) == 1 else loadings)
    return {
        "difficulties": difficulties.tolist(),
        "thresholds": thresholds,
        "discriminations": discriminations if test.has_slopes else None,
    }


def person_fields(plain: Measures, weighted: Measures) -> dict[str, Any]:
    """Those of `RaschDetails`, from the measures by maximum likelihood and by Warm's."""
    return {
        "abilities": by_person(plain.abilities),
        "ability_errors": by_person(plain.errors),
        "warm_abilities": by_person(weighted.abilities),
        "warm_errors": by_person(weighted.errors),
        "extreme_persons": plain.extreme_persons.tolist(),
    }


def _along_paths(fit: Fit) -> dict[str, Any]:
    """With time, an ability is its path's, and draws on the person's other times too."""
    if not (walk := fit.design.problem.walk):
        return {}
    errors = np.full(fit.rows.coordinates.shape, np.nan)
    errors[walk.entries] = path_errors(fit)
    abilities = by_person(fit.rows.coordinates)
    return {"abilities": abilities, "ability_errors": by_person(errors)}


def by_person(values: Floats) -> Any:
    """With one dimension, a person has a number and not a list."""
    return listed(values[:, 0] if values.shape[1] == 1 else values)


def _adjusted_difficulty(test: ScoredTest, item: int, abilities: Floats, *, passed: bool) -> float:
    """Of an item to which everyone in the fit gave the same score. It has none without a slope."""
    persons = test.answers.persons[test.answers.items == item]
    locations = abilities[persons][:, test.pattern[item]].sum(axis=1)
    usual = test.in_the_fit(persons) & ~np.isnan(locations)
    if test.has_slopes or not usual.any():
        return np.nan
    return extreme_difficulty(locations[usual], passed=passed)


def _notes(test: ScoredTest, scale: Scale, measures: Measures) -> Iterator[Note]:
    """One for each kind of person, item or score that was set aside."""
    persons = np.array(test.scores.rows, dtype=object)
    items = np.array(test.scores.columns, dtype=object)
    left_out = sums(test.answers.persons, test.used, len(persons)) == 0
    unmeasured = np.isnan(measures.abilities).all(axis=1)
    unused_scores = np.argwhere(test.has_column & np.isinf(scale.effects) & scale.fitted[:, None])
    treatment = "is" if test.method == "marginal" else "is left out of the fit, and then"
    weightless = test.weights == 0
    cases = (
        (
            persons[weightless & ~unmeasured],
            "A person whose weight is 0 is left out of the fit, and then given an ability",
        ),
        (
            persons[(measures.extreme_persons | left_out) & ~unmeasured & ~weightless],
            f"A person with an extreme score {treatment} given an adjusted ability",
        ),
        (
            persons[unmeasured],
            "A person who answered no item that can be fitted has no ability",
        ),
        (
            items[~scale.fitted],
            "An item on which the others all scored alike is left out of the fit, and where "
            "it can be, given an adjusted difficulty",
        ),
        (
            [f"{items[item]}:{score}" for item, score in unused_scores],
            "A score that nobody in the fit got has no threshold",
        ),
    )
    for names, text in cases:
        if len(names):
            yield Note(code="set_aside", message=f"{text}: {quoted(list(names))}.")
