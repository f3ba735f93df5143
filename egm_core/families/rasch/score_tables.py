"""From a raw score to an ability, where the score says all that is known of it."""

import numpy as np

from egm_core.arrays import Indices, Mask, listed
from egm_core.families.rasch.abilities import measure_both_ways
from egm_core.families.rasch.answers import Answers
from egm_core.families.rasch.details import ScoreTable
from egm_core.families.rasch.scale import Scale
from egm_core.families.rasch.scored_test import ScoredTest
from egm_core.families.shared.forms import Forms
from egm_core.fitted.fit import Fit
from egm_core.model.item_response import score_ranges
from egm_core.schema import limits


def score_tables(test: ScoredTest, fit: Fit, scale: Scale) -> list[ScoreTable] | None:
    """Of the fitted items: for the whole test, and then each form, as far as the limit allows."""
    if test.has_slopes or len(test.dimensions) > 1:
        return None
    lowest, highest = score_ranges(scale.effects)
    tables = []
    room = limits.MAX_SCORE_TABLE_ENTRIES
    for form, asked in _forms(test, fit).items():
        items = np.flatnonzero(asked & scale.fitted)
        size = len(items) * int((highest - lowest)[items].sum() + 1)
        if not 0 < size <= room:
            continue
        room -= size
        answers = _one_of_each_total(items, lowest[items], highest[items], len(asked))
        plain, weighted = measure_both_ways(test, fit, scale, answers)
        tables.append(
            ScoreTable(
                form=form,
                items=[test.scores.columns[item] for item in items],
                scores=(lowest[items].sum() + np.arange(answers.n_persons)).tolist(),
                abilities=listed(plain.abilities[:, 0]),
                ability_errors=listed(plain.errors[:, 0]),
                warm_abilities=listed(weighted.abilities[:, 0]),
                warm_errors=listed(weighted.errors[:, 0]),
            )
        )
    return tables or None


def _forms(test: ScoredTest, fit: Fit) -> dict[str | None, Mask]:
    """The items of the whole test, and of each form that lacks some, by its name."""
    answers = test.answers
    found: dict[str | None, Mask] = {None: np.ones(answers.n_items, dtype=bool)}
    has_gaps = len(answers.scores) < answers.n_persons * answers.n_items
    if has_gaps and (forms := Forms.of(fit.translation.task.table)):
        for name, asked in zip(forms.names, forms.asked, strict=True):
            if not asked.all():
                found[name] = np.isin(test.scores.columns, np.array(forms.questions)[asked])
    return found


def _one_of_each_total(items: Indices, lowest: Indices, highest: Indices, n_items: int) -> Answers:
    """Made-up persons who answered these items, from the lowest total to the highest."""
    ranges = highest - lowest
    gains = np.arange(ranges.sum() + 1)
    scores = lowest + (gains[:, None] - (np.cumsum(ranges) - ranges)).clip(0, ranges)
    persons = np.repeat(gains, len(items))
    return Answers(persons, np.tile(items, len(gains)), scores.ravel(), len(gains), n_items)
