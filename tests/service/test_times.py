"""Times reach a fit alike through requests, uploads, the client and the command."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import egm_core
from egm_service.cli import main
from egm_service.client import Client
from tests.harness import problem_in

MODEL = {"family": "bradley_terry", "drift": 0.3}
GAMES = pd.DataFrame(
    {"winner": list("abcabcba"), "loser": list("bcacabab"), "day": ["2020-01-02", "2021-03-04"] * 4}
)


def posted(api, request):
    return api.post("/v1/fits", json=request, headers={"Prefer": "wait=50"})


def test_contests_have_one_history_by_every_way_in(api, tmp_path):
    expected = egm_core.fit(GAMES, time="day", **MODEL).history
    table = {"contests": GAMES[["winner", "loser"]].to_numpy().tolist(), "times": list(GAMES.day)}
    request = {"table": table | {"neutral": [True, False] * 4}, "model": MODEL}
    histories = [posted(api, request).json()["result"]["history"]]
    with Client(str(api.base_url)) as client:
        histories.append(client.fit(GAMES, time="day", **MODEL).history.model_dump())
    GAMES.assign(day=["2/1/2020", "4/3/2021"] * 4).to_csv(file := tmp_path / "g.csv", index=False)
    flags = "--family bradley_terry --drift 0.3 --time day --date-format day_first --json"
    printed = CliRunner().invoke(main, ["fit", str(file), *flags.split()])
    histories.append(json.loads(printed.stdout)["history"])
    for history in histories:
        assert history["times"] == expected.times
        assert np.allclose(history["coordinates"], expected.coordinates)


def test_periods_are_the_librarys(api):
    counts = np.random.default_rng(0).poisson(20, (2, 4, 5)).tolist()
    model = {"dimensions": 1, "drift": 0.2}
    table = egm_core.from_periods({2000: counts[0], 2001: counts[1]})
    expected = egm_core.fit(table, **model)
    with Client(str(api.base_url)) as client:
        assert client.fit(table, **model).history.times == expected.history.times
        upload = client.upload(egm_core.Table.from_counts(counts[1]))
    periods = {"2000": {"counts": counts[0]}, "2001": {"id": upload.id}}
    result = posted(api, {"table": {"periods": periods}, "model": model}).json()["result"]
    assert result["deviance"] == pytest.approx(expected.deviance)


@pytest.mark.parametrize(
    ("table", "pointer"),
    [
        ({"contests": [["a", "b"], ["b", "a"]], "times": [1, "soon"]}, "/table/times/1"),
        ({"periods": {"1": {"counts": [[1]]}, "x": {"counts": [[1]]}}}, "/table/periods/x"),
        ({"periods": {"1": {"counts": [[-1]]}}}, "/table/periods/1/counts/0/0"),
    ],
)
def test_a_refusal_points_to_the_time_or_the_period(api, table, pointer):
    assert pointer in json.dumps(problem_in(posted(api, {"table": table}), 422))
