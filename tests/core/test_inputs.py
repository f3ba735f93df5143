"""Numbers of any type, lists with gaps and repeats, stray keywords, and labels of any text."""

import io

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook
from scipy import sparse

from egm_core import (
    EgmError,
    Restored,
    Result,
    Table,
    fit,
    from_choices,
    from_contests,
    from_edges,
    from_layers,
    from_rankings,
    load,
    read_table,
)
from egm_core.output import files
from tests import tables

COUNTS = np.array([[40, 10, 5], [10, 30, 10], [5, 10, 40]])
LARGEST = {
    "bool": 1,
    "int8": 127,
    "uint8": 255,
    "int32": 2**31 - 1,
    "float16": 2048,
    "float32": 2**24,
}


@pytest.mark.parametrize(("kind", "largest"), LARGEST.items())
def test_repeats_add_up_beyond_their_type(kind, largest):
    values = np.array([largest, 1, 1, 1], kind)
    i, j = [0, 0, 1, 1], [0, 0, 0, 1]
    frame = pd.DataFrame({"row": list("aabb"), "column": list("aaab"), "count": values})
    compressed = sparse.csr_array((values, j, [0, 2, 4]))
    found = [
        Table.from_counts(compressed),
        Table.from_counts(sparse.csc_array((values, j, [0, 2, 4]))),
        Table.from_cells(zip(i, j, values, strict=True)),
        from_edges(zip(i, j, values, strict=True)),
        from_choices(("a", "ab", value) for value in values[:2]),
        from_rankings(["ab", "ab"], values[:2]),
    ]
    if kind != "float16":  # SciPy has no such matrix.
        found.append(Table.from_counts(sparse.coo_array((values, (i, j)))))
    if kind != "bool":
        found.append(read_table(frame)[0])
    assert [table.dense()[0, 0] for table in found] == [largest + 1] * len(found)
    assert compressed.nnz == 4


def test_a_narrow_matrix_has_the_deviance_of_its_sums():
    cells = np.array([200, 100, 10, 10, 30], "uint8"), ([0, 0, 0, 1, 1], [0, 0, 1, 0, 1])
    assert fit(sparse.coo_matrix(cells), dimensions=0).deviance == pytest.approx(115.42758)


def test_no_keyword_is_swallowed():
    result = fit(COUNTS, dimensions=1)
    for data in ({"cells": [("1", "2")]}, {"rows": COUNTS}, {"columns": Table.from_counts(COUNTS)}):
        for name, value in (("nonsense", 3), ("count", "n")):
            with pytest.raises(EgmError, match=name):
                result.predict(**data, **{name: value})
    with pytest.raises(EgmError, match="offsets"):
        result.predict(cells=[("1", "2")], offsets={"rows": [1.0]})
    with pytest.raises(EgmError, match="largest"):
        result.to_frame(largest=3)
    with pytest.raises(EgmError, match="nonsense"):
        from_contests(["ab"], cell_covariates={"names": ["z"], "values": [[1]], "nonsense": 3})
    with pytest.raises(EgmError, match="absent"):
        Table.from_cells([("a", "b", 1)], "nonsense")


def answers():
    """A list of persons' scores, with a fifth of them left out."""
    random = np.random.default_rng(0)
    scores = random.logistic(size=(40, 5)) < random.normal(size=(40, 1))
    listed = np.argwhere(random.random(scores.shape) < 0.8)
    return [(f"p{i}", f"q{j}", int(scores[i, j])) for i, j in listed]


@pytest.mark.parametrize(
    "settings", [{"family": "rasch"}, {"family": "categorical", "dimensions": 0}]
)
def test_a_list_of_answers_is_fitted_as_its_frame_is(settings, tmp_path):
    frame = pd.DataFrame(answers(), columns=["person", "item", "score"])
    expected = fit(frame, row="person", column="item", answer="score", **settings)
    result = fit(Table.from_cells(answers()), **settings)
    assert (result.deviance, result.df) == pytest.approx((expected.deviance, expected.df))
    assert "absent_unanswered" in tables.codes(result)
    result.save(tmp_path / "fit")
    assert fit(load(tmp_path / "fit").table, **settings).deviance == result.deviance


def test_unlisted_answers_are_zeros_if_said_or_if_only_ones_are_listed():
    matrix = Table.from_cells(answers()).dense()
    expected = fit(matrix[matrix.any(axis=1)], family="rasch").deviance
    ones = [cell for cell in answers() if cell[2]]
    for table in (Table.from_cells(answers(), "zero"), Table.from_cells(ones)):
        assert fit(table, family="rasch").deviance == pytest.approx(expected)


def test_an_earlier_result_keeps_the_zeros_that_it_was_fitted_to():
    result = fit(Table.from_cells(answers(), "zero"), family="rasch")
    stored = result.model_dump(mode="json", exclude={"model": {"unlisted"}})
    Restored(Table.from_cells(answers()), Result.model_validate(stored))  # It checks the deviance.


def test_a_new_person_is_measured_by_the_answers_listed():
    result = fit(Table.from_cells(answers()), family="rasch")
    placed = result.predict(Table.from_cells(answers())).details["abilities"]
    assert placed == pytest.approx(result.details.abilities)


def test_a_second_answer_is_refused():
    with pytest.raises(EgmError, match="second answer"):
        fit(Table.from_cells(answers() + answers()[:1]), family="rasch")


def test_a_split_names_the_item_that_a_group_never_saw():
    scores = tables.counts("lsat6").copy()
    scores[::2, 4] = np.nan
    result = fit(scores, family="rasch", split=["a", "b"] * 500)
    assert result.details.split.items == list("1234")
    assert "'5'" in tables.message(result, "split_leaves_out")


def notes_on(text, **options):
    reading = read_table(text.replace(" ", "\n").encode(), **options)[1]
    return {note.code: note.message for note in reading.notes}


def test_a_misspelt_layer_or_level_is_noted():
    text = "row,column,layer,count a,x,Hauser,1 b,y,Hauser,2 a,y,HAUSER,3 b,x,HAUSER,4"
    assert "'Hauser', 'HAUSER'" in notes_on(text)["similar_labels"]
    text = text.replace("layer", "kind")
    assert "similar_labels" in notes_on(text, row="row", column="column", covariates=["kind"])


def test_repeated_observations_are_noted():
    text = "row,column,count a,x,1 a,y,2 b,x,3 b,y,4 a,y,5"
    assert "row 'a', column 'y'" in notes_on(text, absent="missing")["lines_added_up"]
    assert "lines_added_up" not in notes_on(text)
    layered = "row,column,layer,count a,x,p,1 b,y,p,2 a,x,q,3 b,y,q,4"
    assert "lines_added_up" not in notes_on(layered, absent="missing")
    assert "lines_added_up" in notes_on(f"{layered} b,y,q,1", absent="missing")
    cells = [(*line.split(",")[:2], int(line[-1])) for line in text.split()[1:]]
    assert "lines_added_up" in tables.codes(fit(Table.from_cells(cells, "missing"), dimensions=0))


def test_a_line_that_cannot_add_up_by_chance_is_a_total():
    text = ",v,w,x,y,z a,40,11,25,70,33 b,13,52,31,18,64 Yhteensa,53,63,56,88,97"
    assert read_table(text.replace(" ", "\n").encode())[0].rows == ("a", "b")
    assert "total_dropped" not in notes_on(text, totals="keep")
    assert "possible_total" in notes_on(",x,y a,1,2 b,2,1 c,3,3")


def test_a_workbook_takes_any_text():
    labels = ["a\x01", "=b", "c"]
    layers = {f"={k}\x02": Table.from_counts(COUNTS + k, labels, labels) for k in range(2)}
    result = fit(from_layers(layers), family="unidiff")
    book = load_workbook(io.BytesIO(files.EXPORTS["xlsx"](result)))
    cells = [cell for sheet in book for line in sheet for cell in line]
    assert {"effect in =0\ufffd", "pattern a\ufffd", "=b"} <= {cell.value for cell in cells}
    assert "f" not in {cell.data_type for cell in cells}
