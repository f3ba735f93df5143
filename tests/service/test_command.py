"""`egm fit`"""

import json
import os
import subprocess

import numpy as np
import pytest
import scipy.io
from click.testing import CliRunner
from scipy import sparse

from egm_service.cli import main
from tests import tables
from tests.harness import EGM, QUICK_DEVIANCE, environment
from tests.tables import TABLES

HEALTH = str(TABLES / "mental_health.csv")


def egm_fit(*arguments, stdin=None):
    return CliRunner().invoke(main, ["fit", *arguments], input=stdin, catch_exceptions=False)


def test_the_summary_gives_the_fit_and_the_map():
    printed = egm_fit(HEALTH, "--dimensions", "1").stdout
    for text in ("6 rows by 4 columns", "3.5706 on 8 df", "0.1665", "impaired"):
        assert text in printed


def test_every_setting_is_an_option():
    arguments = "--geometry distance --no-main-effect --starts 2 --penalty 0.5 --json"
    result = json.loads(egm_fit(HEALTH, *arguments.split(), "--positive-labels", '["A"]').stdout)
    assert (result["model"]["geometry"], result["model"]["main_effect"]) == ("distance", False)
    assert (len(result["convergence"]["starts"]), result["penalty"]) == (2, 0.5)
    assert result["rows"]["coordinates"][0][0] > 0


def test_a_server_gives_the_same_answer_and_keeps_no_upload(api):
    before = api.get("/v1/tables").json()
    arguments = HEALTH, "--dimensions", "1", "--json", "--server", str(api.base_url)
    assert json.loads(egm_fit(*arguments).stdout)["deviance"] == pytest.approx(QUICK_DEVIANCE)
    assert "too many" in egm_fit(*arguments, "--dimensions", "4").stderr
    assert api.get("/v1/tables").json() == before


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [(["--dimensions", "9"], 1, "at most 3"), (["--starts", "many"], 2, "--starts")],
)
def test_a_mistake_gets_a_message_and_a_failing_status(arguments, status, words):
    outcome = egm_fit(HEALTH, *arguments)
    assert (outcome.exit_code, outcome.stdout) == (status, "")
    assert words in outcome.stderr


def test_labels_stay_text_in_the_terminal():
    printed = egm_fit("-", stdin=",a,b\n[bold]x:smile:,1,2\n\x1b[2Jy,3,9\n").stdout
    assert "[bold]x:smile:" in printed
    assert "\\x1b[2Jy" in printed


def test_a_file_of_covariates_and_matrix_market_labels(tmp_path, api):
    (tmp_path / "rank.csv").write_text(
        "status,rank\n" + "".join(f"{s},{6 - k}\n" for k, s in enumerate("FEDCBA"))
    )
    scipy.io.mmwrite(tmp_path / "t.mtx", sparse.coo_array(tables.counts("mental_health")))
    (tmp_path / "names").write_text("\n".join("ABCDEF"))
    arguments = [
        f"{tmp_path}/t.mtx",
        "--row-names",
        f"{tmp_path}/names",
        "--row-covariates",
        f"{tmp_path}/rank.csv",
        "--json",
    ]
    i, j = np.indices((6, 4))
    expected = tables.glm(
        tables.counts("mental_health"), i, j, *[(j == k) * i * 1.0 for k in range(4)]
    )[0]
    for more in ([], ["--server", str(api.base_url)]):
        assert json.loads(egm_fit(*arguments, *more).stdout)["deviance"] == pytest.approx(expected)


def test_pictures_and_exports_are_saved_and_a_bad_name_is_refused_first(tmp_path):
    names = {"--map": "m.svg", "--trace": "t.png", "--residuals": "r.svg", "--export": "e.xlsx"}
    assert (
        egm_fit(
            HEALTH, *(part for o, name in names.items() for part in (o, f"{tmp_path}/{name}"))
        ).exit_code
        == 0
    )
    assert [(tmp_path / name).read_bytes()[1:3] for name in names.values()] == [
        b"?x",
        b"PN",
        b"?x",
        b"K\x03",
    ]
    refused = egm_fit(HEALTH, "--map", "map.jpg")
    assert (refused.exit_code, refused.stdout) == (2, "")


@pytest.mark.parametrize("printed", [[], ["--json"]], ids=["report", "json"])
@pytest.mark.parametrize(
    "command",
    [
        "fit --map m.svg --trace t.svg --residuals r.png --export e.csv",
        "compare --dimensions 0,1 --export c.svg --export c.csv",
    ],
)
def test_a_closed_pipe_loses_no_file(tmp_path, command, printed):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        ended = subprocess.run(
            [*EGM, *command.split(), HEALTH, *printed],
            cwd=tmp_path,
            env=environment(),
            stdout=closed,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert "Traceback" not in ended.stderr
    ends = {"svg": b"</svg>\n", "png": b"IEND\xaeB`\x82", "csv": b"\r\n"}
    for name in (word for word in command.split() if "." in word):
        assert (tmp_path / name).read_bytes().endswith(ends[name[-3:]])


def test_a_file_that_cannot_be_written_costs_neither_the_report_nor_another_file(tmp_path):
    (blocked := tmp_path / "e.csv").mkdir()
    outcome = egm_fit(HEALTH, "--export", str(blocked), "--map", f"{tmp_path}/m.svg")
    assert (outcome.exit_code, (tmp_path / "m.svg").exists()) == (1, True)
    assert f"{blocked} was not written: Is a directory" in outcome.stderr
    assert "6 rows by 4 columns" in outcome.stdout


def test_an_option_of_another_family_is_refused():
    assert (
        "rasch family does not take it"
        in egm_fit(HEALTH, "--family", "rasch", "--dimensions", "2").stderr
    )


@pytest.mark.parametrize("remote", [False, True])
def test_compare_recommends_a_model(api, remote):
    arguments = [
        "compare",
        str(TABLES / "caith.csv"),
        "--dimensions",
        "0,1,2",
        *["--server", str(api.base_url)] * remote,
    ]
    assert (
        "2 dimensions has a last axis that is stronger than noise"
        in CliRunner().invoke(main, arguments, catch_exceptions=False).stdout
    )


def test_cell_covariates_come_from_a_list_here_and_on_a_server(api, tmp_path):
    table, path = tables.as_json("mental_health"), tmp_path / "scores.csv"
    lines = [
        f"{row},{column},{i * j}"
        for j, column in enumerate(table["columns"])
        for i, row in enumerate(table["rows"])
    ]
    path.write_text("\n".join(["status,health,uniform", *lines]))
    arguments = HEALTH, "--dimensions", "0", "--cell-covariates", str(path)
    for where in ((), ("--server", str(api.base_url))):
        printed = egm_fit(*arguments, "--standard-errors", "asymptotic", *where).stdout
        for text in ("9.8951 on 14 df", "uniform", "0.0907", "0.0150"):  # Agresti (2002).
            assert text in printed


def test_a_penalised_fit_prints_no_criteria():
    assert "AIC" in egm_fit(HEALTH).stdout
    assert "AIC" not in egm_fit(HEALTH, "--penalty", "5").stdout


@pytest.mark.parametrize("command", ["fit", "compare"])
def test_labels_outlast_a_narrow_encoding(command):
    table = ",x,y\n北京,5,1\né😀,2,7\n".encode()
    arguments = [command, "-", "--dimensions", "0"]
    page, answer = (
        CliRunner(charset="cp1252").invoke(main, arguments + more, table, catch_exceptions=False)
        for more in ([], ["--json"])
    )
    assert (page.exit_code, answer.exit_code) == (0, 0)
    document = json.loads(answer.stdout_bytes)
    if command == "fit":
        assert r"\u5317\u4eac" in page.stdout
        assert document["rows"]["labels"] == ["北京", "é😀"]


def test_a_flag_that_is_left_out_says_nothing():
    arguments = str(TABLES / "karate.csv"), "--family", "network", "--dimensions", "0", "--json"
    for flags, expected in (((), ("binary", False)), (("--directed",), ("binary", True))):
        model = json.loads(egm_fit(*arguments, *flags).stdout)["model"]
        assert (model["edges"], model["directed"]) == expected
