"""Labels as a picture shows them: printable, wrapped, and no two alike."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from unicodedata import east_asian_width

# Widths are in Latin letters. A Chinese character is as wide as two.
_LINE = 32  # A wider label is wrapped.
_MOST = 120  # A wider one loses its middle.


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text) + sum(east_asian_width(char) in "WF" for char in text)


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def wrapped(text: str, line: int = _LINE) -> str:
    """In lines of about the same length."""
    if (size := width(text := printable(text))) <= line:
        return text
    most = max(line * len(text) // size, 1)
    count = len(textwrap.wrap(text, most))
    tries = (textwrap.wrap(text, length) for length in range(most * 3 // 4 + 1, most + 1))
    return "\n".join(next(lines for lines in tries if len(lines) <= count))


def shown(labels: Sequence[str], line: int = _LINE) -> list[str]:
    """One that is too long even to wrap keeps its two ends, and what sets it apart."""
    plain = [printable(label) for label in labels]
    long = sorted({text for text in plain if len(text) > _MOST // 2 and width(text) > _MOST})
    short = {text: _cut(text) for text in long}
    repeats = Counter(short.values())
    for k, text in enumerate(long):
        if repeats[short[text]] > 1:
            others = long[max(k - 1, 0) : k] + long[k + 1 : k + 2]
            short[text] = _cut(text, max(_in_common(text, other) for other in others))
    return _numbered([wrapped(short.get(text, text), line) for text in plain], labels)


def _in_common(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((k for k, (a, b) in pairs if a != b), min(len(one), len(other)))


def _cut(text: str, differs_at: int | None = None) -> str:
    part = _MOST * len(text) // width(text) // 4
    if differs_at is None:
        return f"{text[: 2 * part]} … {text[-part:]}"
    middle = text[max(differs_at - part // 2, 0) : differs_at + part // 2]
    return f"{text[:part]} … {middle} … {text[-part:]}"


def _numbered(texts: list[str], labels: Sequence[str]) -> list[str]:
    """Labels that differ only in what cannot be seen."""
    if len(set(texts)) == len(texts):
        return texts
    sharing: dict[str, dict[str, int]] = {}
    for text, label in zip(texts, labels, strict=True):
        numbers = sharing.setdefault(text, {})
        numbers.setdefault(label, len(numbers) + 1)
    return [
        f"{text} [{sharing[text][label]}]" if len(sharing[text]) > 1 else text
        for text, label in zip(texts, labels, strict=True)
    ]


def inline(label: str, most: int = 60) -> str:
    """For a sentence or a title."""
    text = printable(label)
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[-most // 3 + 1 :]}"


def some(labels: Sequence[str], most: int = 4) -> str:
    named = ", ".join(inline(label, 40) for label in labels[:most])
    return named if len(labels) <= most else f"{named} and {len(labels) - most:,} more"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
