"""The API, the client and the command forecast as the library does."""

import json

import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from egm_core import fit
from egm_service.cli import main
from egm_service.client import Client, ServiceError
from tests.families.test_forecasts import league

SETTINGS = {"family": "bradley_terry", "order_effect": True, "time": "season"}
GAMES = league(games=300)[0].to_csv(index=False).encode()
FIXTURES = b"home,away,neutral,season,surface\np0,p1,yes,2012,clay\np2,p3,no,2010,grass\n"
ASKED = {
    "cells": [["p0", "p1"], ["p2", "p3"]],
    "neutral": [True, False],
    "time": [2012, 2010],
    "cell_covariates": {"names": ["surface"], "values": [["clay"], ["grass"]]},
}


@pytest.fixture(scope="module")
def local():
    return fit(GAMES, **SETTINGS, covariates="surface", backtest_from=2008)


def test_the_service_forecasts_and_backtests(api, local):
    with Client(str(api.base_url)) as client:
        job = client.submit(GAMES, **SETTINGS, covariates="surface", backtest_from=2008)
        remote = job.wait()
        with pytest.raises(ServiceError, match="no contest before"):
            client.submit(GAMES, **SETTINGS, backtest_from=1990)
    assert remote.backtest.log_loss == pytest.approx(local.backtest.log_loss)
    expected = local.predict(**ASKED).cells
    assert_allclose(remote.predict(FIXTURES).cells, expected)
    path = f"/v1/fits/{job.id}/predict"
    assert_allclose(api.post(path, json=ASKED).json()["cells"], expected)
    later = api.post(path, json=ASKED, headers={"Prefer": "respond-async, wait=50"})
    assert_allclose(later.json()["cells"], expected)
    misspelt = {"names": ["surface"], "values": [["caly"], ["grass"]]}
    for change in ({"cell_covariates": misspelt}, {"time": [1]}, {"neutral": "yes"}):
        refusal = api.post(path, json=ASKED | change)
        assert refusal.status_code == 422
        assert f"/{next(iter(change))}" in refusal.text


def test_the_command_forecasts_from_a_saved_fit(tmp_path, local):
    def egm(*arguments, stdin=None):
        return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)

    saved = str(tmp_path / "fit.egm")
    model = "--family bradley_terry --order-effect --time season --covariates surface"
    egm("fit", "-", *model.split(), "--save", saved, stdin=GAMES)
    expected = local.predict(**ASKED).cells
    answer = json.loads(egm("predict", saved, "-", "--json", stdin=FIXTURES).stdout)
    assert_allclose(answer["cells"], expected)
    covariates = json.dumps({"names": ["surface"], "values": [["clay"]]})
    fixture = "predict", saved, "--cell", "p0", "p1", "--neutral", "true", "--time", "2012"
    assert f"{expected[0]:.4f}" in egm(*fixture, "--cell-covariates", covariates).stdout
    assert "`cell_covariates`" in egm(*fixture).stderr
