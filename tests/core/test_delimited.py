"""Delimited text gives the fields that Python's own csv module finds in it."""

import csv
import io

import numpy as np
import pytest

from egm_core import EgmError
from egm_core.data.reading.formats.delimited import fields_in
from egm_core.data.reading.words import Words, values_of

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


@pytest.mark.parametrize("field", ["x" * 140_000, '"x'], ids=["overlong", "unclosed"])
def test_a_field_with_no_end_is_refused_with_its_line(field):
    with pytest.raises(EgmError, match="line 5 does not end"):
        fields_in(f'a,"b\nc"\n\nd,{field}\ne,f\n', ",", 1)


def test_many_labels_with_no_fraction_among_them_are_text():
    assert np.isnan(Words([f"r{k}" for k in range(40_000)], has_nulls=False).values).all()


def test_many_fields_at_once_have_the_values_that_each_has_alone():
    rng = np.random.default_rng(0)
    pieces = ["-", "+", "0", "12", "345", "6789", ".", ".", ",", "e", "E-", " ", "é", "\n"]
    drawn = ["".join(rng.choice(pieces, rng.integers(1, 6))) for _ in range(60_000)]
    texts = ["", "-12.6789", "12.345", *drawn, *map(repr, rng.lognormal(0, 30, 999).tolist())]
    found = Words(texts, has_nulls=False).values
    np.testing.assert_array_equal(found.T, list(map(values_of, texts)))
    assert found[0, 1] == -12.6789
    assert found[:, 2].tolist() == [12.345, 12345]
