"""What `fit` and `compare` give to a notebook."""

import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from egm_core import EgmError, Result, Table, compare, fit, load, read_table
from egm_core.data import packing
from egm_core.notebook import progress
from tests import tables

ERRORS = {"standard_errors": "asymptotic"}
EVERY_FAMILY = {
    "egm": ("caith", {}),
    "bradley_terry": ("baseball", {}),
    "categorical": ("wg93", {}),
    "discriminant": ("iris", {"penalty": 1, "starts": 1}),
    "network": ("karate", {"edges": "binary", "directed": False, "penalty": 1, "starts": 1}),
    "quasi_symmetry": ("hauser79", {}),
    "rasch": ("lsat6", {}),
    "shepard_luce": ("confusions_simulated", {}),
    "wordfish": ("author", {}),
}


def frame(name):
    return pd.read_csv(tables.TABLES / f"{name}.csv", index_col=0)


def long(name):
    return frame(name).rename_axis("r").reset_index().melt("r", var_name="c", value_name="n")


@pytest.fixture(autouse=True)
def _no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("family", EVERY_FAMILY)
def test_every_family_shows_draws_and_saves_itself(family, tmp_path):
    name, settings = EVERY_FAMILY[family]
    own = fit(frame(name), family=family, **settings, **ERRORS)
    assert len(repr(own)) < 250
    assert f"{own.deviance:.4f}" in own.summary()
    assert f"{own.deviance:.4f}" in own._repr_html_()
    assert own.to_frame("points")["label"].tolist()[: len(own.rows.labels)] == own.rows.labels
    assert (own.to_frame("cells")["deviance"] ** 2).sum() == pytest.approx(own.deviance)
    tidy = own.to_frame("coefficients").dropna(subset="se")
    assert len(tidy)
    assert ((tidy["lower"] <= tidy["estimate"]) & (tidy["estimate"] <= tidy["upper"])).all()
    for kind in ("map", "trace", "residuals"):
        assert own.plot(kind, Figure().add_subplot()).has_data()
    own.save(tmp_path / "fit.egm")
    for again in (load(tmp_path / "fit.egm"), pickle.loads(pickle.dumps(own))):
        assert again == own == Result.model_validate_json(own.model_dump_json())
        assert again.reading == own.reading
        pd.testing.assert_frame_equal(again.to_frame("cells"), own.to_frame("cells"))


def test_the_frames_hold_the_published_figures():
    own = fit(frame("mental_health"), dimensions=0)
    counts, cells = tables.counts("mental_health"), own.to_frame("cells")
    assert_allclose(cells["fitted"], np.outer(counts.sum(1), counts.sum(0)).ravel() / counts.sum())
    assert cells.loc[1, ["row", "observed"]].tolist() == ["A", 94]
    worst = own.to_frame("cells", largest=2)
    assert_allclose(worst["deviance"].abs(), cells["deviance"].abs().nlargest(2))
    season = fit(frame("baseball"), family="bradley_terry", **ERRORS)
    first = season.to_frame("coefficients").iloc[0]  # As BradleyTerry2 has it.
    assert (first["term"], first["label"]) == ("abilities", "Baltimore")
    assert first["se"] == pytest.approx(0.232462, abs=1e-5)
    assert season.to_frame("details")["abilities_se"][0] == first["se"]


def test_frames_are_of_the_library_that_the_data_came_from():
    own = fit(pl.from_pandas(long("caith")), row="r", column="c", count="n")
    assert isinstance(own.to_frame(), pl.DataFrame)
    assert own.to_frame("cells", "pyarrow").num_rows == 20
    with pytest.raises(EgmError, match="points"):
        own.to_frame("nothing")


def test_new_data_is_read_as_the_fits_own_was():
    lines = long("caith")[["n", "c", "r"]]
    own = fit(lines, row="r", column="c", count="n")
    expected, counts = own.rows.coordinates[1:2], tables.counts("caith")
    from_frame = own.predict(lines[lines["r"] == own.rows.labels[1]])
    assert_allclose(from_frame.to_frame()[["axis_1", "axis_2"]], expected, atol=1e-6)
    assert_allclose(own.predict(counts[1:2]).rows.coordinates, expected, atol=1e-6)
    placed = own.predict(columns=counts[:, :1]).columns.coordinates
    assert_allclose(placed, own.columns.coordinates[:1], atol=1e-6)
    predicted = own.predict(cells=lines[["r", "c"]][::3]).to_frame()["predicted"]
    assert_allclose(predicted, tables.fitted(own).T.ravel()[::3])
    with pytest.raises(EgmError, match="all 5 of the fit's columns"):
        own.predict([[1, 2]])


def test_new_cases_and_persons_come_back_in_their_familys_terms():
    flowers, scores = frame("iris"), frame("lsat6")
    new = flowers.iloc[::50]
    classes = fit(flowers, family="discriminant", penalty=1, starts=1).predict(new.iloc[:, :-1])
    found = classes.to_frame()["most_probable"]
    assert [name.split(":")[-1] for name in found] == new.iloc[:, -1].tolist()
    test = fit(scores, family="rasch")
    abilities = test.predict(scores[::300]).to_frame()["abilities"]
    assert_allclose(abilities, test.details.abilities[::300], atol=1e-7)
    assert_allclose(test.to_frame()["abilities"].dropna(), test.details.abilities)
    with pytest.warns(UserWarning, match="Q5:2"):
        impossible, blank = test.predict([[1, 1, 0, 0, 2], [1, 1, 0, 0, None]]).details["abilities"]
    assert impossible == blank


@pytest.mark.parametrize("dpi", [72, 200])
def test_a_map_is_drawn_on_the_axes_given_with_each_label_by_its_point(dpi):
    own, (left, right) = fit(frame("caith")), pyplot.subplots(1, 2, figsize=(12, 6), dpi=dpi)[1]
    assert own.plot(ax=right) is right
    assert not left.has_data()
    assert_allclose(right.collections[0].get_offsets(), own.rows.coordinates)
    places = {text.get_text(): text.get_position() for text in right.texts}
    assert np.linalg.norm(np.subtract(places["black"], own.columns.coordinates[-1])) < 0.25
    assert own.plot().figure is pyplot.gcf() is not right.figure


def test_labels_stay_text():
    own = fit([[3, 1], [1, 4]], rows=["<script>$x$", "[bold]b\x1b"], columns="cd")
    assert "<script>" not in own._repr_html_()
    assert "[bold]b\\x1b" in own.summary()


def test_a_comparison_keeps_its_fits(tmp_path):
    found = compare(long("mental_health"), row="r", column="c", count="n", dimensions=np.arange(3))
    lines = found.to_frame()
    assert_allclose(lines["deviance"], [47.42, 3.57, 0.52], atol=0.01)
    assert lines["recommended"].tolist() == [False, True, False]
    assert [own.dimensions for own in found.fits] == [0, 1, 2]
    assert found.reason in found._repr_html_()
    assert "47.418" in found.summary()
    assert len(repr(found)) < 100
    assert found.plot().has_data()
    found.save(tmp_path / "all.egm")
    again = load(tmp_path / "all.egm")
    assert (again, again.fits) == (found, found.fits)
    assert again.fits[0].predict(cells=[("A", "well")]).cells == [pytest.approx(262 * 307 / 1660)]
    assert again.predict(cells=[("A", "well")]) == found.fits[1].predict(cells=[("A", "well")])


def test_a_saved_fit_is_also_a_table(tmp_path):
    values = np.arange(20.0)[:, None] ** 2
    table = tables.table("caith").with_cell_covariates(["z"], values)
    (own := fit(table.with_covariates("rows", ["x"], values[:4]))).save(tmp_path / "fit.egm")
    assert fit(tmp_path / "fit.egm").deviance == own.deviance


def damaged(member, change):
    with zipfile.ZipFile(io.BytesIO(packing.pack(Table.from_counts([[1, 2], [3, 4]])))) as whole:
        files = {name: whole.read(name) for name in whole.namelist()}
    np.save(changed := io.BytesIO(), change(np.load(io.BytesIO(files[member]))))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in (files | {member: changed.getvalue()}).items():
            archive.writestr(name, data)
    return file.getvalue()


def header(old, new):
    return lambda own: np.frombuffer(own.tobytes().replace(old, new), np.uint8)


@pytest.mark.parametrize(
    ("member", "change", "words"),
    [
        ("row_index.npy", lambda own: own + 1, "damaged"),
        ("row_index.npy", lambda own: own * 0, "listed once"),
        ("values.npy", lambda own: own[:3], "listed once"),
        ("values.npy", lambda own: -1.0 * own, "negative"),
        ("values.npy", lambda own: own.astype(object), "damaged"),
        ("header.npy", header(b'"format": 1', b'"format": 9'), "Upgrade"),
        ("header.npy", header(b'"matrix"', b'"records"'), "block"),
        ("header.npy", header(b'"2"', b'"1"'), "duplicate"),
        ("header.npy", lambda own: own[:20], "damaged"),
    ],
)
def test_a_damaged_table_is_refused(member, change, words):
    with pytest.raises(EgmError, match=words):
        read_table(damaged(member, change))


def test_another_file_is_not_loaded():
    with pytest.raises(EgmError, match="not a file that `save` wrote"):
        load(tables.TABLES / "caith.csv")


def test_a_bar_shows_only_when_it_is_asked_for(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    fit(frame("caith"))
    assert not capsys.readouterr().err
    fit(frame("caith"), progress=True)
    assert "00:00" in capsys.readouterr().err
