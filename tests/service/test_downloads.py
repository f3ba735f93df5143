"""The API's pictures and spreadsheets."""

import pytest

import egm_core
from tests import tables
from tests.harness import QUICK_FIT, WAIT, problem_in
from tests.service.saved_files import texts_in


def fitted(api, name, model, **query):
    job = api.submit({"table": (table := api.upload(name, **query)), "model": model})
    api.ended(job)
    api.delete(f"/v1/tables/{table['id']}")  # Its names stay with the fit.
    return f"/v1/fits/{job}"


def test_a_picture_is_the_librarys_and_is_named_after_its_table(api, tmp_path):
    path = fitted(api, "baseball", {"family": "bradley_terry"}, filename="1987.tsv.gz")
    assert api.get(f"{path}/overview").json()["pictures"][0] == "ranking"
    groups = b"team,coast\nBoston,east\nDetroit,lakes\n"
    upload = api.post("/v1/tables", content=groups, params={"layout": "records"}).json()
    answer = api.get(f"{path}/ranking.svg", params={"groups": upload["id"]})
    assert answer.headers["content-disposition"] == 'inline; filename="1987-ranking.svg"'
    own = egm_core.fit(tables.TABLES / "baseball.csv", family="bradley_terry")
    own.save_plot(tmp_path / "own.svg", "ranking", groups=groups)
    assert answer.content == (tmp_path / "own.svg").read_bytes()
    assert {"winner", "lakes"} <= set(texts_in(answer.content))
    assert api.get(f"{path}/ranking.png").content.startswith(b"\x89PNG")
    for wrong, cause in (
        ("wright.svg", "needs a scored test"),
        ("scenes/map", "has no plane"),
        ("ranking.svg?groups=none", "no table"),
        ("ranking.svg?group_by=town", "no 'town'"),
    ):
        assert cause in problem_in(api.get(f"{path}/{wrong}"), 422)["detail"]


def test_a_tests_information_and_its_tests_of_items_are_served(api):
    path = fitted(api, "lsat6", {"family": "rasch", "split": "mean", "reverse": ["Q1"]})
    assert "Information" in texts_in(api.get(f"{path}/information.svg").content)
    titles = {listing["title"] for listing in api.get(f"{path}/overview").json()["estimates"]}
    assert {"item tests", "scores"} <= titles


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ('../a"b\r\nSet-Cookie: x;.csv', 'filename="a b Set-Cookie x-result.csv"'),
        (
            "größe 表.xlsx",
            "filename=\"gr__e _-result.csv\"; filename*=UTF-8''"
            "gr%C3%B6%C3%9Fe%20%E8%A1%A8-result.csv",
        ),
        ("\u202e...", 'filename="result.csv"'),
    ],
)
def test_a_files_name_stays_a_name_in_the_header(api, given, sent):
    path = fitted(api, "caith", {"dimensions": 0}, filename=given)
    assert api.get(f"{path}/result.csv").headers["content-disposition"] == f"attachment; {sent}"


def test_a_csv_may_have_semicolons_and_decimal_commas(api):
    request = {
        "table": api.upload("mental_health", filename="minds.csv"),
        "grid": {"dimensions": [0]},
    }
    batch = api.post("/v1/comparisons", json=request, headers=WAIT).json()
    named = QUICK_FIT | {"metadata": {"name": "own"}}
    for path, name in (
        (f"/v1/comparisons/{batch['id']}/summary.csv", "minds-comparison.csv"),
        (f"/v1/fits/{batch['fits'][0]}/result.csv", "minds-result.csv"),
        (f"/v1/fits/{api.ended(api.submit(named))['id']}/result.csv", "own-result.csv"),
    ):
        plain, german = api.get(path), api.get(path, params={"decimal": "comma"})
        assert f'"{name}"' in german.headers["content-disposition"]
        assert "." in plain.text
        assert german.text == plain.text.replace(",", ";").replace(".", ",")
        assert api.get(path, params={"delimiter": ";"}).text == plain.text.replace(",", ";")
