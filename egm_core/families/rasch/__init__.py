"""Rasch's model, partial credit, their multidimensional form, and a slope for each item.

In the order in which a fit passes through them:

    family.py          the request, its checks, and the choice of a method
    answers.py         the scores as a list, and which of them are extreme
    scored_test.py     the task for the solver
    scale.py           the fitted items, on the scale that is reported
    abilities.py       the persons, measured against those items
    fit_statistics.py  infit, outfit and reliability
    split.py           Andersen's test
    reporting.py       all of those as the `RaschDetails` of details.py, with notes

The chances themselves are in `egm_core.model.item_response`.
"""

from egm_core.families.rasch.details import RaschDetails, SplitTest
from egm_core.families.rasch.family import Rasch

__all__ = ["Rasch", "RaschDetails", "SplitTest"]
