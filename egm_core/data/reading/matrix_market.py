"""Matrix Market files, alone or in a zip archive with their labels."""

import re
from dataclasses import replace

from egm_core.data import Table
from egm_core.data.reading.grid import decode
from egm_core.data.reading.matrix_entries import read_entries
from egm_core.data.reading.matrix_header import read_header, text_of
from egm_core.data.reading.schema import Reading, ReadOptions
from egm_core.data.reading.spellings import composed
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError, quoted

_LABEL_FILES = {"rows": "row|feature|gene", "columns": "col|barcode"}


def read_matrix_market(
    data: bytes, others: dict[str, bytes], options: ReadOptions
) -> tuple[Table, Reading]:
    """`others` are the files that came with it, by name."""
    header = read_header(text := text_of(data))
    matrix = read_entries(text, header)
    notes, labels = [], []
    for side, size in zip(("rows", "columns"), header.shape, strict=True):
        names = [
            name
            for name in others
            if re.search(_LABEL_FILES[side], name.rpartition("/")[2].lower())
        ]
        if len(names) > 1:
            raise UnreadableFileError(
                f"Both {quoted(names)} look like the labels of the {side}. Keep one."
            )
        labels.append(_labels(names[0], others.pop(names[0]), size) if names else None)
    if others:
        message = f"Not read: {quoted(list(others))}. Name label files rows.txt and columns.txt."
        notes.append(Note(code="files_skipped", message=message))
    table = Table.from_counts(matrix, labels[0], labels[1])
    if options.absent == "missing" and hasattr(matrix, "tocoo"):
        table = replace(table, absent="missing")
    return table, Reading(
        format="matrix_market", layout="long", row_labels=bool(labels[0]), notes=notes
    )


def _labels(name: str, data: bytes, size: int) -> list[str]:
    """One to a line. Of several fields, as in a features.tsv, the first."""
    labels = [
        line.partition("\t")[0].strip().strip('"')
        for line in composed(decode(data)[0]).strip("\r\n").splitlines()
    ]
    if len(labels) != size:
        raise UnreadableFileError(
            f"{name!r} has {len(labels):,} lines, but the matrix needs {size:,} labels, with no "
            "header."
        )
    return labels
