"""A result predicts with no table beside it, and reads a file as its own was read."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import expit

import egm_core
from egm_core import EgmError, Restored, Result, Table, from_layers, predict, scorer_of
from egm_core.fitted.prediction.labels import LabelIndex
from egm_core.schema import limits
from tests import tables
from tests.harness import run_here

pytestmark = pytest.mark.filterwarnings("ignore:The fit has no estimate")

RANDOM = np.random.default_rng(0)
ROWS = list("abcdefg")
COLUMNS = list("uvwxyz")


def counts():
    logs = 3 + 0.6 * RANDOM.normal(size=(7, 1)) * RANDOM.normal(size=6)
    return Table.from_counts(RANDOM.poisson(np.exp(logs)), ROWS, COLUMNS)


def alone(fit):
    """As a client has it: JSON, and no table."""
    return Result.model_validate_json(fit.model_dump_json())


PLAIN = counts()
LAYERS = from_layers({"one": counts(), "two": counts()})
MAPS = {
    "plain": (PLAIN, {}),
    "penalised": (PLAIN, {"penalty": 3.0, "dimensions": 2}),
    "squares": (PLAIN, {"geometry": "squared_distance", "penalty": 1.0}),
    "no row effects": (PLAIN, {"geometry": "squared_distance", "row_effects": False}),
    "row blocks": (PLAIN, {"row_blocks": list("pppqqqq"), "penalty": 1.0}),
    "negative binomial": (PLAIN, {"distribution": "negative_binomial", "dispersion": 20}),
    "offsets": (PLAIN, {"offsets": {"rows": [*range(7)], "cells": np.eye(7, 6).tolist()}}),
    "covariates": (PLAIN.with_cell_covariates(["z"], RANDOM.normal(size=(42, 1))), {}),
    "scaled": (LAYERS, {"penalty": 1.0}),
    "separate": (LAYERS, {"layer_association": "separate", "penalty": 1.0}),
}


@pytest.mark.parametrize("name", MAPS)
def test_a_result_alone_puts_its_rows_on_their_points_and_gives_its_fitted_values(name):
    table, settings = MAPS[name]
    fit = egm_core.fit(table, **{"dimensions": 1, "starts": 2} | settings)
    cells = fit.to_frame("cells")
    asked = cells[[name for name in ("row", "column", "layer") if name in cells]].values.tolist()
    found = predict(alone(fit), rows=table, cells=asked)
    assert_allclose(found.rows.coordinates, fit.rows.coordinates, atol=1e-5)
    assert_allclose(found.cells, cells["fitted"], rtol=1e-9)


def test_a_result_of_an_earlier_release_needs_its_table_once():
    fit = egm_core.fit(PLAIN, dimensions=1, penalty=2.0)
    older = alone(fit).model_copy(update={"scoring": None})
    with pytest.raises(EgmError, match=r"Restored\(table, result\)"):
        predict(older, rows=PLAIN)
    placed = predict(Restored(PLAIN, older), rows=PLAIN).rows
    assert_allclose(placed.coordinates, fit.rows.coordinates, atol=1e-6)


def test_covariates_of_very_many_cells_stay_in_the_table_until_those_cells_are_asked_for():
    shape = limits.MAX_SCORED_CELLS // 100 + 1, 100
    z = RANDOM.normal(size=shape)
    table = Table.from_counts(RANDOM.poisson(np.exp(1 + z / 2)))
    fit = egm_core.fit(table.with_cell_covariates(["z"], z.reshape(-1, 1)), dimensions=0)
    new = Table.from_counts(table.dense()[:1], ["new"]).with_cell_covariates(["z"], z[:1].T)
    assert predict(alone(fit), rows=new).rows.effects == pytest.approx(fit.rows.effects[:1])
    with pytest.raises(EgmError, match="too many for a result"):
        predict(alone(fit), cells=[("1", "1")])
    logs = fit.main_effect + fit.rows.effects[0] + fit.columns.effects[0]
    expected = np.exp(logs + fit.coefficients.values[0] * z[0, 0])
    assert fit.predict(cells=[("1", "1")]).cells == [pytest.approx(expected)]


def test_labels_are_found_in_a_process_that_hashes_differently():
    packed = pickle.dumps(LabelIndex(["b", "", "é", "a"]))
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).find(['a', 'c', '', 'é']))"
    found = subprocess.run([sys.executable, "-c", program], input=packed, capture_output=True)
    assert found.stdout.split(b"[")[1].split() == [b"3", b"-1", b"1", b"2]"]


@pytest.fixture(scope="module")
def exam():
    abilities = RANDOM.normal(size=(150, 1))
    right = RANDOM.logistic(size=(150, 5)) < abilities - np.linspace(-1, 1, 5)
    frame = pd.DataFrame(right * 1, columns=[f"q{k}" for k in range(5)])
    frame.insert(0, "pupil", np.arange(1_001, 1_151))
    frame["room"] = RANDOM.integers(1, 4, 150)
    return egm_core.fit(frame, family="rasch", id="pupil", ignore="room")


def test_a_new_person_has_a_raw_score_an_ability_and_a_fit_and_no_other_coordinate(exam):
    found = exam.predict(b"pupil,q0,q1,q2,q3,q4,room\n7,1,0,,1,0,2\n8,1,1,1,1,1,2\n")
    difficulties = np.array(exam.details.difficulties)[[0, 1, 3, 4]]
    ability = brentq(lambda x: expit(x - difficulties).sum() - 2, -5, 5)
    chances = expit(ability - difficulties)
    squares = ([1, 0, 1, 0] - chances) ** 2
    variances = chances * (1 - chances)
    details = found.details
    assert (found.rows.labels, found.unknown_labels) == (["7", "8"], [])
    assert (details["raw_scores"], details["answered"]) == ([2, 5], [4, 5])
    assert details["abilities"][0] == pytest.approx(ability, abs=1e-8)
    assert details["person_infit"] == [pytest.approx(squares.sum() / variances.sum()), None]
    assert details["person_outfit"] == [pytest.approx((squares / variances).mean()), None]
    assert found.rows.coordinates == [[x] for x in details["abilities"]]
    assert not [name for name in found.to_frame() if name.startswith("axis")]


@pytest.mark.parametrize(
    ("file", "labels"),
    [
        (b"q0,q1,q2,q3,q4\n1,0,1,1,0\n", ["1"]),
        (b"q4;q3;q2;q1;q0;pupil\r\n0;1;1;0;1;7\r\n", ["7"]),
        (b"Pupil,Q0,Q1,Q2,Q3,Q4,seen by\n7,1,0,1,1,0,me\n", ["7"]),
        (b"name,q0,q1,q2,q3,q4\nAda,1,0,1,1,0\n", ["Ada"]),
        (b"id,item,answer\nAda,q0,1\nAda,q2,1\nAda,q3,1\nBo,q0,0\n", ["Ada", "Bo"]),
    ],
)
def test_one_line_is_read_rightly_with_or_without_the_fits_other_columns(exam, file, labels):
    found = exam.predict(file)
    assert not found.unknown_labels
    assert (found.rows.labels, found.details["raw_scores"][0]) == (labels, 3)


def test_strict_refuses_what_is_otherwise_left_out_with_a_note(exam):
    survey = egm_core.fit(tables.TABLES / "wg93.csv", family="categorical", dimensions=0)
    games = egm_core.fit(tables.TABLES / "baseball.csv", family="bradley_terry")
    ties = egm_core.fit(tables.TABLES / "karate.csv", family="network", dimensions=0)
    node = ties.columns.labels[0]
    cases = [
        (exam, {"rows": b"pupil,q0,q1\n7,1,3\n"}, "Row '7' scores 3 on 'q1'"),
        (exam, {"rows": b"pupil,q0,q9\n7,1,0\n"}, "no estimate for 'q9:0'"),
        (survey, {"rows": b"A,B\n2,never\n"}, "Row '1' answers 'B' with 'never'"),
        (games, {"cells": [("Boston", "Mars")]}, "no estimate for 'Mars'"),
        (ties, {"rows": Table.from_cells([("new", node, 2)])}, "edges are 0 or 1"),
    ]
    for fit, asked, message in cases:
        with pytest.warns(UserWarning, match="The fit"):
            fit.predict(**asked)
        with pytest.raises(EgmError, match=f"{message}.*`strict`"):
            fit.predict(**asked, strict=True)


def test_cases_that_have_only_covariates_are_classified():
    iris = pd.read_csv(tables.TABLES / "iris.csv")
    *measures, species = iris.columns[-5:]
    fit = egm_core.fit(iris[[*measures, species]], family="discriminant", covariates=measures)
    file = iris.loc[[0, 149], measures].to_csv(index=False).encode()
    assert fit.predict(file).rows.most_probable == iris.loc[[0, 149], species].tolist()


def test_a_scorer_holds_a_few_dozen_bytes_for_each_fitted_row():
    fit = egm_core.fit(RANDOM.poisson(3, (3_000, 20)), dimensions=1, starts=1, penalty=1.0)
    assert len(pickle.dumps(scorer_of(fit))) < 70 * 3_000


def test_the_command_scores_a_file_with_a_saved_fit(exam, tmp_path):
    exam.save(tmp_path / "exam.egm")
    (tmp_path / "new.csv").write_text("pupil,q0,q1,q2\n=7,1,0,3\n")
    arguments = "predict", tmp_path / "exam.egm", tmp_path / "new.csv"
    scored = run_here(*arguments, "--csv")
    header, line = (line.split(",") for line in scored.stdout.splitlines())
    fields = dict(zip(header, line, strict=True))
    assert (fields["label"], fields["raw_scores"], fields["answered"]) == ("'=7", "1", "2")
    assert "'q2:3'" in scored.stderr
    assert "scores 3 on 'q2'" in run_here(*arguments, "--strict").stderr


@pytest.mark.parametrize("family", ["rasch", "categorical"])
def test_a_high_answer_that_the_fit_has_is_no_code_for_a_gap(family):
    ratings = pd.DataFrame(RANDOM.integers(0, 11, (200, 3)), columns=["a", "b", "c"])
    settings = {"dimensions": 0} if family == "categorical" else {}
    fit = egm_core.fit(ratings, family=family, **settings)
    assert not fit.predict(b"a,b,c\n1,9,2\n2,1,0\n", strict=True).notes
