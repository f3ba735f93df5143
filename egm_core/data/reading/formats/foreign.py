"""Formats that are known and not read. Each is refused by its name, with a way to convert it."""

import re

from egm_core.schema.errors import UnreadableFileError

_SAMPLE_BYTES = 2_000
_AS_TABLE = "Save the table as CSV or xlsx."
_UNPACK = "Unpack it, and give the table's own file."
_IN_R = "In R, write the table with write.csv, or a sparse one with Matrix::writeMM."
_IN_SAS = "In SAS, write it with PROC EXPORT as CSV, or with DBMS=SAV to keep its labels."

# A format's first bytes, what it is called, and the remedy.
_KNOWN = (
    (rb"RD[ABX][23]\n|[XAB]\n\0\0\0[\x02\x03]", "an R data file", _IN_R),
    (rb"\0{12}\xc2\xea\x81\x60", "a SAS data set", _IN_SAS),
    (rb"HEADER RECORD\*{7}LIB", "a SAS transport file", _IN_SAS),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", "In MATLAB, write it with writetable as CSV."),
    (rb"SQLite format 3\0|.{8}DUCK", "a database", "Export the table as CSV or Parquet."),
    (
        rb"ARROW1\0\0|FEA1\0",
        "an Arrow or Feather file",
        "Save it as Parquet, or open it with pyarrow.feather.read_table and give that frame.",
    ),
    (rb"\x93NUMPY", "a NumPy array", "Open it with numpy.load and give that, or save it as CSV."),
    (rb"\x80[\x04\x05]\x95.{4}\0{4}", "a Python pickle", "Save the frame as Parquet or CSV."),
    (rb"%PDF-\d", "a PDF document", _AS_TABLE),
    (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", _UNPACK),
    (rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07", "a 7z or RAR archive", _UNPACK),
    (
        rb"(\xef\xbb\xbf)?\s*<\?xml.*(office:document|schemas-microsoft-com:office:spreadsheet)",
        "a spreadsheet in flat XML",
        "Open it in a spreadsheet program, and save it as xlsx, ods or CSV.",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html[\s>]|table[\s>])",
        "a web page",
        "If it holds the table, open it in a spreadsheet program and save it as xlsx or CSV.",
    ),
    (
        rb"(?i)\s*dl[\s,]+n[rcm]?\s*=\s*\d",
        "a network in UCINET's DL format",
        "Export it as Pajek, GraphML or a list of edges.",
    ),
    (
        rb'(strict )?(di)?graph( +[\w"]+)?\s*\{',
        "a network in Graphviz's DOT format",
        "Convert it with Graphviz's gv2gml, or save a list of edges.",
    ),
)


def refuse_foreign(data: bytes) -> None:
    start = data[:_SAMPLE_BYTES]
    for signature, name, remedy in _KNOWN:
        if re.match(signature, start, re.S):
            raise UnreadableFileError(f"The file is {name}, which cannot be read. {remedy}")
