"""Bad input gets a problem that names the place and the cause."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.harness import QUICK_FIT, problem_in

JSON = {"Content-Type": "application/json"}
LABELS = {"rows": ["north", "south"], "columns": ["wet", "dry"]}
GOOD = {"counts": [[1, 2], [3, 4]], **LABELS}


def holding(value):
    return {"table": {"counts": [[1, 2], [3, value]], **LABELS}}


@pytest.mark.parametrize(
    ("request_body", "pointer", "words"),
    [
        (holding(-4), "/table/counts/1/1", ["negative", "'south'", "'dry'"]),
        (holding("4"), "/table/counts/1/1", ["numbers", "'south'", "'dry'", "'4'"]),
        (holding(True), "/table/counts/1/1", ["True"]),
        (holding(float("nan")), "/table/counts/1/1", ["nan", "null", "'south'"]),
        (holding(float("inf")), "/table/counts/1/1", ["inf"]),
        (holding(10**400), "/table/counts/1/1", ["'dry'"]),
        (holding(1e300), "/table/counts/1/1", ["Rescale"]),
        ({"table": {"counts": [[1, 2], [3]], **LABELS}}, "/table/counts/1", ["ragged", "'south'"]),
        ({"table": GOOD | {"rows": ["a", "a"]}}, "/table/rows/1", ["duplicate", "'a'"]),
        ({"table": GOOD | {"rows": ["a"]}}, "/table/rows", ["2 rows", "1 label"]),
        ({"table": GOOD | {"rows": ["a", "b" * 1001]}}, "/table/rows/1", ["1000"]),
        ({"table": {"records": [["a"], [["b"]]]}}, "/table/records/1/0", ["An answer"]),
        ({"table": {"contests": [["a", "a"]]}}, "/table/contests/0", ["two different"]),
        (
            {"table": {"tables": {"t": {"counts": [[-1]]}}}},
            "/table/tables/t/counts/0/0",
            ["negative"],
        ),
        ({"table": GOOD, "model": {"family": "pca"}}, "/model", ["rasch"]),
        (
            {"table": GOOD, "model": {"family": "rasch", "geometry": "distance"}},
            "/model/geometry",
            ["no field"],
        ),
        ({"table": GOOD, "model": {"dimensions": 51}}, "/model/dimensions", ["50"]),
        ({"table": GOOD, "options": {"starts": 1001}}, "/options/starts", ["1000"]),
        ({"table": GOOD, "metadata": {"run": [1]}}, "/metadata/run", ["a number or a boolean"]),
        ({"table": GOOD, "start_from": "0" * 32}, "/start_from", ["no fit"]),
        ({"table": GOOD, "callback_url": "http://localhost/"}, "/callback_url", ["are off"]),
        ({"table": {"counts": []}}, "/table/counts", ["at least one cell"]),
        ({"table": {"counts": [[0, None]]}}, "/table", ["nothing to fit"]),
        ({"table": {"cells": [["a", "b", "x"]]}}, "/table/cells/0/2", ["'a'", "'b'", "'x'"]),
        ({"table": {"cells": [["a", "b"]]}}, "/table/cells/0/2", ["required"]),
        ({"table": GOOD | {"id": "x"}}, "/table", ["exactly one"]),
        ({"table": GOOD | {"colums": []}}, "/table/colums", ["no field"]),
        ({}, "/table", ["required"]),
        ({"table": GOOD, "model": {"dimensions": 2}}, "/model/dimensions", ["at most 1"]),
        ({"table": GOOD, "model": {"row_efects": False}}, "/model/row_efects", ["spelling"]),
        ({"table": GOOD, "model": {"geometry": "round"}}, "/model/geometry", ["'distance'"]),
        ({"table": GOOD, "model": {"diagonal": "free"}}, "/model/diagonal", ["square", "'wet'"]),
        ({"table": GOOD, "model": {"offsets": {"rows": [0]}}}, "/model/offsets/rows", ["2 rows"]),
        ({"table": GOOD, "options": {"starts": 0}}, "/options/starts", ["'auto'"]),
        ({"table": GOOD, "options": {"a/b": 0}}, "/options/a~1b", ["no field"]),
    ],
)
def test_a_bad_request_is_refused_at_submission(api, request_body, pointer, words):
    problem = problem_in(api.post("/v1/fits", content=json.dumps(request_body), headers=JSON), 422)
    assert [fault["pointer"] for fault in problem["errors"]] == [pointer]
    for word in words:
        assert word in problem["detail"]


@pytest.mark.parametrize(
    ("body", "words"),
    [(b'{"table":\n [1,', "line 2"), (b"[" * 100_000, "deep"), (b'"\xff"', "UTF-8")],
    ids=["cut short", "nested", "not UTF-8"],
)
def test_a_body_that_is_not_json_is_a_400(api, body, words):
    assert words in problem_in(api.post("/v1/fits", content=body, headers=JSON), 400)["detail"]


def test_a_forgotten_content_type_is_named(api):
    response = api.post("/v1/fits", content=json.dumps(QUICK_FIT))
    assert "Content-Type: application/json" in problem_in(response, 415)["detail"]


def test_a_bad_upload_is_refused_with_its_line(api):
    response = api.post("/v1/tables", content=b",a,b\nx,1,2\ny,3,four\n")
    assert "Line 3 (row 'y'), column 'b' holds 'four'" in problem_in(response, 422)["detail"]
    assert "--data-binary" in problem_in(api.post("/v1/tables", files={"f": b"a"}), 415)["detail"]


def test_a_bad_parameter_is_named(api):
    assert problem_in(api.get("/v1/fits?limit=0"), 422)["errors"][0]["parameter"] == "limit"


@pytest.mark.parametrize(
    "path", ["/v1/fits/none", "/v1/fits/none/events", "/v1/tables/none", "/v2"]
)
def test_what_does_not_exist_is_a_404(api, path):
    assert problem_in(api.get(path), 404)["code"] == "not_found"


def test_a_wrong_method_is_a_405(api):
    assert problem_in(api.put("/v1/models"), 405)["code"] == "method_not_allowed"
    assert api.put("/v1/fits").headers["Allow"] == "DELETE, GET, HEAD, POST"
    assert api.put("/v1/fits/any").headers["Allow"] == "DELETE, GET, HEAD"


@pytest.mark.parametrize(
    "path", ["fits", "batches", "tables", "fits/a", "fits/a/cells", "fits/a/map.svg", "models"]
)
def test_an_unknown_parameter_is_refused(api, path):
    assert problem_in(api.get(f"/v1/{path}?state=a"), 422)["errors"][0]["parameter"] == "state"


def test_a_page_from_another_site_is_kept_out(api):
    foreign = api.post("/v1/fits", json=QUICK_FIT, headers={"Origin": "https://example.org"})
    assert problem_in(foreign, 403)["code"] == "forbidden_origin"
    rebound = api.get("/v1/fits", headers={"Host": "example.org"})
    assert problem_in(rebound, 403)["code"] == "forbidden_host"
    assert api.get("/v1/fits", headers={"Origin": str(api.base_url).rstrip("/")}).is_success


def test_a_large_body_is_refused_whether_or_not_it_declares_its_length(cluster):
    api = cluster.start_api(EGM_MAX_BODY_BYTES="1000")
    for path in ("/v1/fits", "/v1/tables"):
        for body in (b" " * 1001, iter([b" " * 600] * 2)):
            headers = JSON if path == "/v1/fits" else {}
            assert (
                "1,000" in problem_in(api.post(path, content=body, headers=headers), 413)["detail"]
            )


@pytest.mark.parametrize("action", ["predict", "align"])
def test_a_small_body_past_its_limit_is_refused_before_it_is_all_sent(api, action):
    path = f"/v1/fits/any/{action}"
    undeclared = api.post(path, content=iter([b" " * 6_000_000] * 2), headers=JSON)
    assert "10,000,000" in problem_in(undeclared, 413)["detail"]
    with closing(HTTPConnection(api.base_url.host, api.base_url.port, timeout=20)) as connection:
        connection.request("POST", path, headers=JSON | {"Content-Length": "10000001"})
        assert connection.getresponse().status == 413
