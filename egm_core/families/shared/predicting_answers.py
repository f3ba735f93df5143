"""What the details of a fit to categorical answers say of it."""

from egm_core.schema.parameters import Side
from egm_core.schema.wording import counted


def cases_and_variables(rows: Side, columns: Side) -> str | None:
    """None unless the columns are in blocks, one for each variable."""
    if not columns.blocks:
        return None
    return f"{counted(len(rows.labels), 'case')} and {counted(len({*columns.blocks}), 'variable')}"


def share_in_words(share_correct: float) -> str:
    return f"It predicts {share_correct:.0%} of the table's own answers correctly."
