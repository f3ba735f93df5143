"""`egm fit`"""

import json

import pytest
from click.testing import CliRunner

from egm_service.cli import main
from tests.harness import QUICK_DEVIANCE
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
