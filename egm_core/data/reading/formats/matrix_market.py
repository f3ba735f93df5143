"""Matrix Market files, alone or in an archive with their labels."""

import re

from egm_core.data.reading.annotated import Annotated, Side
from egm_core.data.reading.formats.matrix_entries import read_entries
from egm_core.data.reading.formats.matrix_header import read_header, text_of
from egm_core.data.reading.formats.text import decode
from egm_core.data.reading.frame import Column
from egm_core.data.reading.schema import ReadOptions
from egm_core.data.reading.words import tidy
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError, quoted

# From the plainest sign to the weakest. Of two in a name the later counts: marrow_cols.txt.
_SIGNS = (
    r"(?:(features?|genes?)|(barcodes?))(?![a-z])",
    r"(?<![a-z])(?:(rows?)|(col(?:umn)?s?))(?:names|labels)?(?![a-z])",
    r"(row|feature|gene)|(col|barcode)",
)
_FEATURE_FIELDS = ("name", "feature_type")  # After the id, in Cell Ranger's files.


def read_matrix_market(data: bytes, others: dict[str, bytes], options: ReadOptions) -> Annotated:
    """`others` are the files that came with it, by name."""
    header = read_header(text := text_of(data))
    matrix = read_entries(text, header)
    notes: list[Note] = []
    signs = {name: sign for name in others if (sign := _sign(name))}
    sides = []
    for axis, size in enumerate(header.shape):
        best = min((sign for sign in signs.values() if sign[1] == axis), default=None)
        names = [name for name, sign in signs.items() if sign == best]
        if len(names) > 1:
            raise UnreadableFileError(
                f"Both {quoted(names)} look like the labels of the {('rows', 'columns')[axis]}. "
                "Keep one."
            )
        sides.append(
            _side(names[0], others.pop(names[0]), size, options, notes) if names else Side(None)
        )
    if others:
        message = f"Not read: {quoted(list(others))}. Name label files rows.txt and columns.txt."
        notes.append(Note(code="files_skipped", message=message))
    return Annotated(
        matrix, sides[0], sides[1], {"format": "matrix_market", "layout": "long"}, notes
    )


def _sign(path: str) -> tuple[int, int] | None:
    """How weak the sign in a file's name is, and whether it is that of the columns."""
    for weakness, pattern in enumerate(_SIGNS):
        if found := re.findall(pattern, path.rpartition("/")[2].lower()):
            return weakness, int(not found[-1][0])
    return None


def _side(name: str, data: bytes, size: int, options: ReadOptions, notes: list[Note]) -> Side:
    """One label to a line. Of several fields, as in a features.tsv, the first."""
    decoded = decode(data, options.encoding)
    notes += decoded.notes
    text = decoded.text.strip("\n")
    if (found := text.count("\n") + 1) != size:
        raise UnreadableFileError(
            f"{name!r} has {found:,} lines, but the matrix needs {size:,} labels, with no header."
        )
    lines = [line.split("\t", 3) for line in text.split("\n")]
    labels, *facts = (
        [tidy(label).strip('"') for label in field] for field in zip(*lines, strict=False)
    )
    columns = [Column.of(*named) for named in zip(_FEATURE_FIELDS, facts, strict=False)]
    return Side(labels, columns, [column.name for column in columns])
