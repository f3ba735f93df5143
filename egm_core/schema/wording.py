"""The pieces from which families and summaries make their sentences."""

from collections.abc import Callable
from typing import NamedTuple


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def p_in_words(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


class EndWords(NamedTuple):
    """What to say of a scale's ends, with {high} and {low} for their labels."""

    both: str
    high: str
    low: str
    neither: str  # If the intervals support neither claim.


class Single(NamedTuple):
    """An estimate of a family's that is one number."""

    field: str
    name: str  # In the field's words.
    meaning: Callable[[float], str] | None = None  # A clause on what that value comes to.
    is_signed: bool = False  # Whether it may lie on either side of 0, which then means no effect.


class Headline(NamedTuple):
    """The estimate whose highest and lowest entries answer a family's first question."""

    field: str
    words: EndWords
    ranks: str | None = None  # A field of ranks. Their limits then decide what is claimed.
