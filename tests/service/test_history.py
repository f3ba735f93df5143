"""Fits with time, through every output of the library, the command and the API."""

import numpy as np
import pandas as pd
import pytest

import egm_core
from egm_core.output.look import Names
from egm_core.output.overview import overview
from tests.core.test_pictures import panels, ticks
from tests.harness import fit_by_command, problem_in
from tests.service.saved_files import texts_in

GAMES = {"family": "bradley_terry", "time": "day"}
LISTED = {"row": "who", "column": "what", "time": "year"}


def games():
    """A game a week for six years. Bo overtakes Ann, and Zed, the best, stops after one year."""
    random = np.random.default_rng(0)
    lines = []
    for week, day in enumerate(pd.date_range("2015-01-05", periods=312, freq="7D")):
        abilities = {"Ann": 2 - week / 100, "Bo": week / 100 - 1, "Cy": 0, "Di": -1}
        abilities |= {"Zed": 6} if week < 52 else {}
        pair = random.choice(list(abilities), 2, replace=False)
        first_wins = random.logistic() < abilities[pair[0]] - abilities[pair[1]]
        lines.append([*(pair if first_wins else pair[::-1]), str(day.date())])
    return pd.DataFrame(lines, columns=["winner", "loser", "day"])


def in_periods(draw):
    """Twelve rows by ten columns in four years. `draw` gives the cells from their log rates."""
    random = np.random.default_rng(0)
    points = random.normal(size=(12, 2)) + random.normal(0, 0.3, (4, 12, 2)).cumsum(axis=0)
    cells = draw(random, points @ random.normal(0.6, 0.4, (2, 10)))
    year, row, column = np.indices(cells.shape).reshape(3, -1)
    labels = {"who": [f"r{k}" for k in row], "what": [f"c{k}" for k in column]}
    return pd.DataFrame(labels | {"year": 2000 + year, "n": cells.ravel()})


def counts():
    return in_periods(lambda random, logs: random.poisson(np.exp(2 + logs / 2)))


def answers():
    return in_periods(lambda random, logs: (logs > random.logistic(size=logs.shape)) * 1)


def races():
    random = np.random.default_rng(0)
    orders = np.argsort(np.arange(4) + random.gumbel(size=(20, 4)))
    places = pd.DataFrame(np.array([*"abcd"])[orders], columns=["1st", "2nd", "3rd", "4th"])
    return places.assign(day=np.arange(20) // 4)


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (games, GAMES | {"standard_errors": "asymptotic"}),
        (counts, LISTED | {"count": "n", "dimensions": 2, "standard_errors": "asymptotic"}),
        (counts, LISTED | {"count": "n", "family": "wordfish"}),
        (answers, LISTED | {"answer": "n", "family": "rasch"}),
        (answers, LISTED | {"answer": "n", "family": "categorical", "dimensions": 1}),
    ],
)
def test_a_saved_fit_has_every_output(data, settings, tmp_path):
    egm_core.fit(data(), **settings).save(tmp_path / "fit.egm")
    fit = egm_core.load(tmp_path / "fit.egm")
    for picture in fit.pictures:
        assert panels(fit, picture)
    for kind in ("csv", "xlsx", "npz"):
        fit.export(tmp_path / f"fit.{kind}")
    assert np.load(tmp_path / "fit.npz")["history.times"].tolist() == fit.history.times
    assert fit.to_frame("history")["label"].tolist() == fit.history.labels
    assert (fit.to_frame("cells")["deviance"] ** 2).sum() == pytest.approx(fit.deviance)
    assert not any(words in fit.summary() for words in ("AIC", "p =", "rho = 0\n", "Beware"))


def test_one_who_is_absent_is_counted_and_leads_nowhere():
    fit = egm_core.fit(games(), **GAMES)
    assert "Bo has the highest estimate" in fit.brief
    assert "1 player has long been absent" in fit.brief
    assert "Zed" not in ticks(panels(fit, "ranking")[0])
    assert "Zed" not in [text.get_text() for text in panels(fit, "history")[0].texts]
    assert overview(fit._fit, Names()).estimates[0].labels[::4] == ["Bo", "Zed"]


def test_residuals_of_rankings_have_one_column_for_each_player():
    panel = panels(egm_core.fit(races(), layout="rankings", **GAMES), "residuals")[0]
    assert sorted(text.get_text() for text in panel.get_xticklabels()) == [*"abcd"]


def test_the_command_and_the_api_draw_the_librarys_history(api, tmp_path):
    games().to_csv(file := tmp_path / "games.csv", index=False)
    egm_core.fit(file, **GAMES).save_plot(tmp_path / "own.svg", "history", labels=["Zed", "Bo"])
    expected = (tmp_path / "own.svg").read_bytes()
    assert {*texts_in(expected)} & {"Ann", "Bo", "Zed"} == {"Bo", "Zed"}

    drawn = tmp_path / "command.svg"
    fit_by_command(file, "--history", drawn, "--label", "Zed", "--label", "Bo", **GAMES)
    assert drawn.read_bytes() == expected

    upload = api.post("/v1/tables", content=file.read_bytes(), params=GAMES).json()
    job = api.submit({"table": {"id": upload["id"]}, "model": {"family": "bradley_terry"}})
    api.ended(job)
    path = f"/v1/fits/{job}"
    assert api.get(f"{path}/history.svg?labels=Zed&labels=Bo").content == expected
    assert "no 'Al'" in problem_in(api.get(f"{path}/history.png?labels=Al"), 422)["detail"]
    assert api.get(f"{path}/overview").json()["pictures"][0] == "history"
    assert "history,Zed," in api.get(f"{path}/result.csv").text
    assert api.get(f"{path}/cells").json()["items"]
