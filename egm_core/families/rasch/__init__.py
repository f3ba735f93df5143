"""Rasch's model, partial credit, their multidimensional form, and a slope for each item.

In the order in which a fit passes through them:

    family.py          the request, and its checks
    answers.py         the scores as a list, and which of them are extreme
    reversal.py        items that run against the others, and turning them round
    methods.py         the method that suits the answers
    scored_test.py     the task for the solver
    scale.py           the fitted items, on the scale that is reported
    abilities.py       the persons, measured against those items
    fit_statistics.py  infit, outfit and reliability
    score_tables.py    from a raw score to an ability
    calibration.py     the items, fitted afresh to some of the answers
    linking.py         such fits on one scale, and tests of where they differ
    split.py           those tests between groups of persons, and Andersen's
    drift.py           those tests between the anchors and their free estimates
    reporting.py       all of those as the `RaschDetails` of details.py, with notes

The chances themselves are in `egm_core.model.item_response`.
"""

from egm_core.families.rasch.details import RaschDetails, SplitTest
from egm_core.families.rasch.family import Rasch

__all__ = ["Rasch", "RaschDetails", "SplitTest"]
