"""The Python client, against a real service."""

import httpx
import numpy as np
import pandas as pd
import pytest

import egm_core
from egm_core import EgmError
from egm_service.client import Client, ServiceError
from tests import tables

HEALTH = tables.TABLES / "mental_health.csv"
GAMES = pd.DataFrame(
    [("a", "b", 1), ("b", "c", 0.5), ("c", "a", 1), ("b", "a", 1), ("a", "c", 0.5)] * 4,
    columns=["home", "away", "result"],
)
CONTESTS = {"family": "bradley_terry", "first": "home", "second": "away", "outcome": "result"}


@pytest.fixture
def client(api):
    with Client(str(api.base_url)) as own:
        yield own


def uploads(api):
    return [own["id"] for own in api.get("/v1/tables").json()["items"]]


def but_for_time(result):
    return result.model_dump(exclude={"convergence"})


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (HEALTH, {"dimensions": 1}),
        ([[30, None, 5], [10, 30, 7], [4, 9, 20]], {"dimensions": 0, "rows": "abc"}),
        (GAMES, CONTESTS | {"standard_errors": "asymptotic"}),
        (pd.read_csv(tables.TABLES / "wg93.csv", index_col=0), {"family": "categorical"}),
    ],
    ids=["file", "matrix", "contests", "survey"],
)
def test_a_fit_is_the_librarys_and_leaves_no_upload(client, api, data, settings):
    before = uploads(api)
    there, here = client.fit(data, **settings), egm_core.fit(data, **settings)
    assert but_for_time(there) == but_for_time(here)
    assert there.reading == here.reading
    pd.testing.assert_frame_equal(there.to_frame("cells"), here.to_frame("cells"))
    assert uploads(api) == before


HALVED = pd.Series(["a", "b\udc80"], dtype=object)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (pd.DataFrame({"r": HALVED, "c": ["x", "y"], "n": [1, 2]}), {}),
        (pd.DataFrame({"r": HALVED}), {"append_to": "any"}),
        ([[1, 2], [3, 4]], {"rows": ["a", "b\udc80"]}),
        ([[1, 2], [3, 4]], {"filename": "b\udc80.csv"}),
        ([[1, 2], [3, 4]], {"metadata": {"shop": "b\udc80"}}),
        (b",x,y\na,1,2\nb,3,4\n", {"missing": "b\udc80"}),
    ],
)
def test_an_upload_with_half_a_character_is_refused_in_words(client, data, said):
    with pytest.raises(egm_core.EgmError, match=r"b\\udc80.* is not valid Unicode"):
        client.upload(data, **said)


def test_an_upload_serves_fits_and_comparisons(client):
    upload = client.upload(HEALTH)
    first = client.submit(upload, dimensions=1)
    assert first.wait().deviance == pytest.approx(3.5706, abs=1e-4)
    assert client.fit(upload, dimensions=2, start_from=first).df == 3
    found = client.compare(upload, dimensions=[0, 1])
    assert [own.df for own in found.fits] == [15, 8]
    assert found == egm_core.compare(HEALTH, dimensions=[0, 1])
    client.delete(upload)
    with pytest.raises(ServiceError, match=upload.id):
        client.fit(upload)


def test_a_bad_member_of_a_batch_fails_alone(client):
    good = [[30, 10], [10, 30]]
    members = [good, [[1, -2], [3, 4]], {"table": good, "dimensions": 5}, {"table": HEALTH}]
    fitted, negative, too_many, read = client.batch(members, dimensions=0)
    assert (fitted.deviance, read.df) == (pytest.approx(20.93, abs=0.01), 15)
    assert (negative.code, too_many.code) == ("invalid_table", "invalid_model")


def test_a_long_job_outlasts_a_timeout_and_can_be_canceled(client):
    counts = np.random.default_rng(0).poisson(5, (60, 60))
    job = client.submit(counts, geometry="distance", starts=1000)
    with pytest.raises(TimeoutError):
        job.wait(0.1)
    job.cancel()
    with pytest.raises(EgmError, match="canceled"):
        job.wait()
    assert job.status == "canceled"
    job.delete()


def test_a_submission_whose_answer_is_lost_makes_one_job(client, monkeypatch):
    send, accepted = httpx.HTTPTransport.handle_request, []

    def unreliable(transport, request):
        response = send(transport, request)
        if request.method == "POST":
            response.read()
            accepted.append(response.json()["id"])
            if len(accepted) == 1:
                raise httpx.ReadError("The connection broke.")
            if len(accepted) == 2:
                return httpx.Response(503, headers={"Retry-After": "0"}, json={})
        return response

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", unreliable)
    job = client.submit([[30, 10], [10, 30]])
    assert (accepted, job.wait().df) == ([job.id] * 3, 0)


def test_the_service_is_not_told_what_the_user_left_open(client):
    club = client.fit(tables.TABLES / "karate.csv", family="network", dimensions=0)
    assert club.deviance == pytest.approx(337.366503)  # R's glm, of binary and undirected ties.
    cells = [("a", "x", 1), ("a", "y", 0), ("b", "x", 0), ("b", "y", 1), ("c", "x", 1)]
    assert client.fit(egm_core.Table.from_cells(cells), family="rasch").model.unlisted == "missing"


@pytest.mark.parametrize("name", ["nonsense", "limit"])
def test_a_list_swallows_no_keyword(client, name):
    with pytest.raises(EgmError, match=name if name == "nonsense" else "islice"):
        next(client.records("fits", **{name: 3}))


def test_an_uploaded_table_keeps_its_weights_and_groups(client):
    plain = egm_core.Table.from_counts([[3, 1], [2, 5]])
    for table in (plain.with_case_weights([1, 2]), plain.with_groups("ab")):
        with pytest.raises(ServiceError, match=r"`case_weights`|`groups`"):
            client.fit(table, dimensions=0)  # A map of counts takes neither, so they arrived.
