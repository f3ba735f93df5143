"""Which method suits a test's answers, and which of the answers it fits."""

import numpy as np

from egm_core.arrays import Mask
from egm_core.data import Table
from egm_core.families.rasch.anchors import Anchors
from egm_core.families.rasch.answers import Answers, informative, weights_in
from egm_core.families.rasch.scored_test import Method
from egm_core.schema.errors import InvalidModelError, InvalidTableError
from egm_core.solver.reduced import conditional

# A conditional fit takes a few hundred evaluations with its errors, so more would take minutes.
_MOST_CONDITIONAL_WORK = 5e5  # Microseconds for one evaluation.
# Past this total score, the rarest totals' chances may underflow even in extended precision.
_HIGHEST_CONDITIONAL_TOTAL = 2_000


def answers_and_method(
    scores: Table, answers: Answers, pattern: Mask, anchors: Anchors, method: Method | None
) -> tuple[Mask, Method]:
    """The answers that are fitted, and the method if none is named. `scores` has the weights."""
    anchored_tops = anchors.tops
    counted = (weights_in(scores) > 0).take(answers.persons)
    lowest, highest = answers.only(counted).ranges(anchored_tops)
    to_varied_items = (lowest < highest).take(answers.items)
    if not to_varied_items.any():
        raise InvalidTableError(
            "Everyone has the same score on every item, so there is nothing to fit.", ("table",)
        )
    not_extreme = counted.copy()
    if method != "marginal":
        not_extreme[counted] = informative(answers.only(counted), pattern, anchored_tops)
    multidimensional = pattern.shape[1] > 1
    # A perfect scale leaves nothing. It is fitted whole, and a penalty keeps it finite.
    perfect = not (not_extreme.any() or anchored_tops[answers.items][to_varied_items].all())
    if method == "conditional" and (multidimensional or perfect):
        cause = (
            "there are several dimensions"
            if multidimensional
            else "the answers form a perfect scale"
        )
        raise InvalidModelError(
            f"The conditional method cannot serve, because {cause}. Leave `method` out.",
            ("model", "method"),
        )
    if method is None:
        if perfect:
            method = "joint"
        elif (
            multidimensional
            or conditional_work(answers, int(highest.max())) > _MOST_CONDITIONAL_WORK
        ):
            method = "marginal"
        else:
            method = "conditional"
    if method == "marginal" or not not_extreme.any():
        return to_varied_items, method
    return not_extreme, method


def conditional_work(answers: Answers, top_score: int) -> float:
    """Microseconds for an evaluation of the conditional likelihood. Infinite if it cannot serve."""
    most_answers = int(answers.summed(np.ones((1, 1))).max())
    if most_answers * top_score > _HIGHEST_CONDITIONAL_TOTAL:
        return np.inf
    n_booklets = len(np.unique(answers.person_keys()))
    return conditional.work_for(n_booklets, most_answers, top_score)
