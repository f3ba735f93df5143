"""Delimited text gives the fields that Python's own csv module finds in it."""

import csv
import io

import numpy as np
import pytest

from egm_core.data.reading.formats.delimited import fields_in

PIECES = ["a", "é", "7", "b c", ",", ";", "§", '"', "\n", "\x01"]


def lines_of(text, delimiter):
    texts, codes, numbers, widths = fields_in(text, delimiter, 0)
    lines = np.split(codes, np.cumsum(widths)[:-1])
    return {n: [texts[k].strip() for k in own] for n, own in zip(numbers, lines, strict=True)}


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " ", "§"])
@pytest.mark.parametrize("padding", ["", "  "])
def test_quotes_delimiters_and_lines_of_any_length(delimiter, padding):
    rng = np.random.default_rng(0)

    def field():
        text = "x" + "".join(rng.choice(PIECES, rng.integers(4)))
        is_plain = delimiter not in text and "\n" not in text
        return text if is_plain and rng.random() < 0.5 else '"' + text.replace('"', '""') + '"'

    lines = [(delimiter + padding).join(field() for _ in range(n)) for n in range(1, 30)]
    text = "\n\n".join(lines) + "\n"
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    wanted = {}
    start = 1
    for fields in reader:
        if fields:
            wanted[start] = [own.strip() for own in fields]
        start = reader.line_num + 1
    assert lines_of(text, delimiter) == wanted
