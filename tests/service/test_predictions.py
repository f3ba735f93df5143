"""A large prediction goes to the workers, and its client need not know."""

import contextlib
import gzip
import json
from http.client import HTTPConnection

import numpy as np
import pytest

from tests.harness import QUICK_FIT, WAIT, eventually, problem_in, slow_fit

JSON = {"Content-Type": "application/json"}
LATER = {"Prefer": "respond-async"}


@pytest.fixture
def path(api):
    return f"/v1/fits/{api.ended(api.submit(QUICK_FIT))['id']}"


def rows(count):
    counts = np.random.default_rng(0).integers(1, 50, size=(count, 4))
    return {"rows": {"counts": counts.tolist(), "columns": QUICK_FIT["table"]["columns"]}}


def predictions(service):
    return service.store.zcard("egm:index:prediction:default")


@pytest.mark.quick
def test_the_answer_is_the_same_from_the_api_from_a_worker_and_later(service, api, path):
    few, seconds = api.post(f"{path}/predict", json=rows(5)).json(), api.usage()["worker_seconds"]
    many = api.post(f"{path}/predict", json=rows(2_500)).raise_for_status().json()
    assert (api.usage()["worker_seconds"] > seconds, predictions(service)) == (True, 0)
    assert np.allclose(many["rows"]["coordinates"][:5], few["rows"]["coordinates"], atol=1e-6)

    accepted = api.post(f"{path}/predict", json=rows(5), headers=LATER)
    job = api.get(accepted.headers["Location"], headers=WAIT).json()
    assert (accepted.status_code, job["result"]) == (202, few)
    assert api.get(f"/v1/fits/{job['id']}").status_code == 404
    assert api.delete(accepted.headers["Location"]).status_code == 204
    two_lines = [("Prefer", "respond-async"), ("Prefer", "wait=50")]
    assert api.post(f"{path}/predict", json=rows(5), headers=two_lines).json() == few


@pytest.mark.parametrize("prefer", ['a="b, wait=9"', "handling=lenient; wait=9", "wait=0, wait=9"])
def test_only_a_preference_named_wait_is_one(api, path, prefer):
    accepted = api.post(
        f"{path}/predict", json=rows(1), headers={"Prefer": f"respond-async, {prefer}"}
    )
    assert accepted.status_code == 202
    api.delete(accepted.headers["Location"])


def test_a_workers_refusal_is_the_apis(api, path):
    few, many = (rows(count) | {"cells": [["A", "well", "layer"]]} for count in (5, 2_500))
    refusals = [problem_in(api.post(f"{path}/predict", json=own), 422) for own in (few, many)]
    assert refusals[0] == refusals[1]


def test_behind_long_fits_a_small_prediction_ends_and_one_hung_up_on_goes(service, api, path):
    blockers = [api.under_way(api.submit(slow_fit())) for _ in range(2)]
    with contextlib.closing(HTTPConnection(api.base_url.host, api.base_url.port)) as connection:
        connection.request("POST", f"{path}/predict", json.dumps(rows(2_500)), JSON)
        eventually(lambda: predictions(service))
        assert api.post(f"{path}/predict", json=rows(1)).is_success
    eventually(lambda: not predictions(service), seconds=20)
    waiting = {"Prefer": "respond-async, wait=20"}
    assert api.post(f"{path}/predict", json=rows(1), headers=waiting).status_code == 200
    for job_id in blockers:
        api.delete(f"/v1/fits/{job_id}")


def test_a_prediction_or_an_alignment_may_be_compressed(api, path):
    for action, request in (("predict", rows(1)), ("align", {"to": path.rpartition("/")[2]})):
        packed = gzip.compress(json.dumps(request).encode())
        plain = api.post(f"{path}/{action}", json=request).raise_for_status()
        assert api.post(f"{path}/{action}", content=packed, headers=JSON).json() == plain.json()
