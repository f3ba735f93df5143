"""Files as programs write them, and tables as plain dictionaries to hold readings against."""

import io
import tarfile
import zipfile

import numpy as np
import openpyxl

from egm_core import read_table


def workbook(lines, merged=()):
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


def archive(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, data in files.items():
            packed.writestr(name, data)
    return file.getvalue()


def tarball(files):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as packed:
        for name, data in files.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            packed.addfile(info, io.BytesIO(data))
    return file.getvalue()


def cells_of(table):
    """Those that are not zero, by their labels. None is missing."""
    counts = table.dense()
    return {
        (table.rows[i], table.columns[j]): None if np.isnan(counts[i, j]) else counts[i, j]
        for i, j in zip(*np.nonzero(counts), strict=True)
    }


def read(data, **options):
    """The cells. Sent back as options, the reading must give the same ones."""
    data = data.encode() if isinstance(data, str) else data
    table, reading = read_table(data, **options)
    assert cells_of(read_table(data, reading)[0]) == cells_of(table)
    return cells_of(table)


def notes_on(data, **options):
    reading = read_table(data.encode() if isinstance(data, str) else data, **options)[1]
    return {note.code: note.message for note in reading.notes}


def text_of(header, lines, delimiter=","):
    return "".join(
        delimiter.join(map(str, own)) + "\n" for own in [*[header] * bool(header), *lines]
    )
