"""Labels that may be one label, typed in two ways."""

import unicodedata
from collections import defaultdict

from egm_core.schema.base import Note
from egm_core.schema.errors import quoted


def similar_labels(*sides: tuple[str, ...]) -> list[Note]:
    """They are not merged, because "a" and "A" can be two things."""
    alike: dict[str, None] = {}
    for labels in dict.fromkeys(sides):
        groups = defaultdict(list)
        for label in labels:
            plain = unicodedata.normalize("NFKC", label).casefold()
            groups[plain.removesuffix(".0").rstrip(".")].append(label)
        alike |= {label: None for group in groups.values() if len(group) > 1 for label in group}
    if not alike:
        return []
    message = (
        f"{quoted(list(alike))} differ only in case, letter width or a final period or .0, and "
        "were kept apart. Where they mean the same, spell them alike."
    )
    return [Note(code="similar_labels", message=message)]
