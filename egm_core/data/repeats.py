"""What to say of a list whose lines were added up."""

from egm_core.schema.base import Note


def added_up_notes(repeats: int, example: str = "") -> list[Note]:
    """For a list whose absent cells are missing, so that each line reads as one observation."""
    if not repeats:
        return []
    lines = "1 line repeats" if repeats == 1 else f"{repeats:,} lines repeat"
    message = (
        f"{lines} a cell{example}. Repeats were added up, and the sum is fitted as one "
        "observation. If they are separate ones, such as two games, tell them apart by a layer, "
        "or give each cell the logarithm of its number of lines as an offset."
    )
    return [Note(code="lines_added_up", message=message)]
