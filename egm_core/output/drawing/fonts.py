"""Fonts of this machine for the letters that Matplotlib's own lacks, such as Chinese ones."""

import contextlib
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_DEFAULT = "sans-serif"
_MOST_FONTS = 6


def families_for(texts: Iterable[str]) -> list[str]:
    """In the order in which each letter is looked for."""
    letters = {ord(char) for text in texts if not text.isascii() for char in text}
    printable = {code for code in letters if chr(code).isprintable()}
    lacking = printable and printable - _letters_of_default()
    return [_DEFAULT, *(_covering(frozenset(lacking)) if lacking else ())]


@cache
def _letters_of_default() -> frozenset[int]:
    path = font_manager.findfont(font_manager.FontProperties(family=[_DEFAULT]))
    return frozenset(FT2Font(path).get_charmap())


@lru_cache(maxsize=16)
def _covering(lacking: frozenset[int]) -> list[str]:
    """The folders are read afresh, since Matplotlib's list lacks any font installed after it."""
    found: list[tuple[set[int], tuple[bool, ...], str, str]] = []
    for path in sorted(font_manager.findSystemFonts()):
        with contextlib.suppress(RuntimeError, OSError, NotImplementedError):
            font = FT2Font(path)
            has = {code for code in lacking if font.get_char_index(code)}
            if has and _draws_letters(font):
                entry = font_manager.ttfFontProperty(font)
                plain = entry.style == "normal", entry.weight == 400, "serif" not in path.lower()
                found.append((has, plain, entry.name, path))
    names: list[str] = []
    left = set(lacking)
    while found and len(names) < _MOST_FONTS:
        has, _, name, path = max(found, key=lambda offer: (len(offer[0] & left), offer[1]))
        if not has & left:
            break
        if all(Path(known.fname) != Path(path) for known in font_manager.fontManager.ttflist):
            font_manager.fontManager.addfont(path)
        names.append(name)
        left -= has
    return names


def _draws_letters(font: FT2Font) -> bool:
    """Not colour bitmaps, and not the font whose every letter is a box."""

    return font.scalable and "lastresort" not in font.family_name.lower().replace(" ", "")
