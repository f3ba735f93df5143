"""Numbers as a sentence or a table shows them, whatever their units."""

import numpy as np

_DIGITS = 3  # Significant ones.
_MOST_DIGITS = 8  # Numbers that agree in so many differ only by rounding.
_LEAST_PLAIN = 1e-6  # Past these, a number's zeros could not be counted at a glance.
_MOST_PLAIN = 1e12


def figure(value: float, digits: int = _DIGITS) -> str:
    """With so many significant digits, but with all those before the point."""
    size = abs(value)
    if not _LEAST_PLAIN <= size < _MOST_PLAIN:
        return f"{value:z.{digits}g}"
    if size >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    return np.format_float_positional(value, digits, unique=False, fractional=False, trim="-")


def figures(*values: float) -> list[str]:
    """With enough digits to tell them apart, as an estimate and its limits must be."""
    for digits in range(_DIGITS, _MOST_DIGITS):
        texts = [figure(value, digits) for value in values]
        if len(set(texts)) == len(set(values)):
            return texts
    return [figure(value) for value in values]


def level(confidence: float) -> str:
    return f"{100 * confidence:g}%"
