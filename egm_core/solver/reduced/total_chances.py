"""The chance of each total score on some items, and the answers to be expected given a total."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from egm_core.arrays import Floats

_MANY_SCORES = 8  # With more, a sum along each window is quicker than a pass for each score.


class TotalChances:
    """From the answers' chances, (items, scores, cases). `counts` are (totals, cases)."""

    def __init__(self, chances: Floats, check_in: Callable[[], None]) -> None:
        self._chances = chances
        self._check_in = check_in
        *self._partial, self._whole = _products(chances, check_in)

    def log_likelihood(self, counts: Floats) -> float:
        return float((counts * np.log(np.where(counts > 0, self._whole, 1))).sum())

    def answers(self, counts: Floats) -> Floats:
        """Each answer's expected count, in the shape of the chances."""
        slopes = counts / np.where(counts > 0, self._whole, 1)
        return _expected(self._chances, self._partial, slopes, self._check_in)


def _products(chances: Floats, check_in: Callable[[], None]) -> list[Floats]:
    """The chance of each total, (totals, cases), over the first 0, 1, 2... items.

    `chances` are of each answer, (items, scores, cases).
    """
    _, n_scores, n_cases = chances.shape
    products = [np.ones((1, n_cases), chances.dtype)]
    for item in chances:
        before = products[-1]
        if n_scores > _MANY_SCORES:
            padded = np.pad(before, ((n_scores - 1, n_scores - 1), (0, 0)))
            after = np.vecdot(sliding_window_view(padded, n_scores, axis=0), item[::-1].T)
        else:
            after = np.zeros((len(before) + n_scores - 1, n_cases), chances.dtype)
            for score, chance in enumerate(item):
                after[score : score + len(before)] += chance * before
        products.append(after)
        check_in()
    return products


def _expected(
    chances: Floats, products: list[Floats], slopes: Floats, check_in: Callable[[], None]
) -> Floats:
    """Each answer's expected count given the totals, by the chain rule back through `_products`.

    It has the shape of `chances`. `slopes`, (totals, cases), are the log-likelihood's in the last
    product, which is not among `products`.
    """
    n_scores = chances.shape[1]
    expected = np.empty(chances.shape)
    for item in reversed(range(len(chances))):
        before = products[item]
        shifted = np.stack([slopes[score : score + len(before)] for score in range(n_scores)])
        expected[item] = chances[item] * np.einsum("stc,tc->sc", shifted, before)
        slopes = np.einsum("stc,sc->tc", shifted, chances[item])
        check_in()
    return expected
