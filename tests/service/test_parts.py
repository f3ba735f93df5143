"""`by` and `append_to` through the API, the client and the command."""

import csv
import io
import json

import httpx
import numpy as np
import openpyxl
import pandas as pd
import pytest

from egm_core import EgmError, fit, fit_each, from_choices
from egm_service.client import Client, ServiceError
from tests import tables
from tests.harness import QUICK_FIT, WAIT, problem_in, run_here, slow_fit
from tests.shops import LAYOUTS, as_csv, purchases

SALES = purchases(4)
SALES.loc[25, "count"] = -1  # In the store s1.
GAMES = LAYOUTS["contests in time"]()[0].drop(columns=["store", "w", "pitch"])
OF_GAMES = {"family": "bradley_terry", "time": "date"}


@pytest.fixture
def client(api):
    with Client(str(api.base_url)) as own:
        yield own


def uploaded(api, data, **query):
    response = api.post("/v1/tables", content=data, params=query)
    assert response.status_code == 201, response.text
    return response.json()


def batch_of(api, table, **request):
    response = api.post("/v1/batches", json={"table": {"id": table["id"]}, **request}, headers=WAIT)
    assert response.status_code == 200, response.text
    return response.json()


def test_one_upload_and_one_batch_give_the_librarys_fits_as_tables(api):
    table = uploaded(api, as_csv(SALES), by="store", filename="sales.csv")
    assert (table["parts"], table["shape"], table["reading"]["by"]) == (4, [4, 5], "store")
    batch = batch_of(api, table, align=True)
    api.delete(f"/v1/tables/{table['id']}")
    members = api.members(batch["id"])
    assert [member["metadata"] for member in members] == [{"store": f"s{k}"} for k in range(4)]
    assert "Line 27" in members[1]["error"]["detail"]
    here = fit_each(as_csv(SALES), by="store", align=True, progress=False)
    assert members[3]["result"]["rows"]["coordinates"] == here["s3"].rows.coordinates
    assert api.get(f"/v1/fits/{batch['fits'][3]}/cells").json()["total"] == 20
    path = f"/v1/batches/{batch['id']}"
    for frame in ("summary", "points", "coefficients"):
        stored = pd.read_parquet(io.BytesIO(api.get(f"{path}/{frame}.parquet").content))
        assert list(stored)[:2] == (["id", "store"] if frame == "summary" else ["store", "id"])
        pd.testing.assert_frame_equal(stored.drop(columns="id"), here.to_frame(frame))
        assert api.get(f"{path}/{frame}.csv").text == stored.convert_dtypes().to_csv(
            index=False, lineterminator="\r\n"
        )
    assert api.get(f"{path}/details.csv").text == "id,part,label\r\n"
    assert [line["id"] for line in api.get(f"{path}/summary.json").json()] == batch["fits"]
    answer = api.get(f"{path}/summary.xlsx")
    assert "sales-summary.xlsx" in answer.headers["content-disposition"]
    lines = list(openpyxl.load_workbook(io.BytesIO(answer.content)).active.values)
    assert lines[0][:3] == ("id", "store", "status")
    assert lines[4][3] == pytest.approx(here["s3"].deviance)


def test_any_batch_has_a_summary_in_which_text_stays_text(api):
    requests = [QUICK_FIT | {"metadata": {"k": k}} for k in range(260)]  # More than one block.
    requests[-1] = {"table": QUICK_FIT["table"], "metadata": {"k": "=1+é", "status": True}}
    requests[1] = None
    for request in requests[2:-1]:
        request["model"] = {"dimensions": 0}
    path = f"/v1/batches/{api.batch(*requests)['id']}"
    text = api.get(f"{path}/summary.csv", headers=WAIT).content.decode()
    assert text.startswith("\ufeffid,k,metadata_status,status,deviance,df,estimator,notes,error")
    lines = list(csv.DictReader(io.StringIO(text)))
    assert [line["k"] for line in lines] == ["0", "", *map(str, range(2, 259)), "'=1+é"]
    assert lines[1]["status"] == "failed"
    points = pd.read_parquet(io.BytesIO(api.get(f"{path}/points.parquet").content))
    assert points[["axis_1", "axis_2"]].count().tolist() == [20, 10]
    assert len(points) == 2590


def test_frames_wait_for_the_end_and_the_summary_does_not(api):
    path = f"/v1/batches/{api.batch(slow_fit())['id']}"
    assert api.get(f"{path}/summary.json").json()[0]["status"] in ("queued", "running")
    assert problem_in(api.get(f"{path}/points.csv"), 409)
    api.post(f"{path}/cancel")
    assert api.get(f"{path}/points.parquet").status_code == 200


def test_refusals(api):
    split = {"id": uploaded(api, as_csv(SALES), by="store")["id"]}
    whole = api.upload("caith")
    for path, request, told in (
        ("fits", {"table": split}, "POST /v1/batches"),
        ("batches", {"table": whole}, "no parts"),
        ("batches", {"table": {"id": "gone"}}, "no table"),
        ("batches", {}, "either"),
        ("batches", {"fits": [QUICK_FIT], "table": split}, "either"),
        ("batches", {"fits": [QUICK_FIT], "align": True}, "/align"),
        ("batches", {"table": split, "start_from": "@none"}, "no fit"),
    ):
        assert told in problem_in(api.post(f"/v1/{path}", json=request), 422)["detail"]
    matrix = uploaded(api, b"%%MatrixMarket matrix array real general\n2 2\n1\n2\n3\n4\n")
    for table, told in ((matrix["id"], "without its lines"), ("gone", "no table")):
        answer = api.post("/v1/tables", content=b"a,b\n1,2\n", params={"append_to": table})
        assert told in problem_in(answer, 422)["detail"]


def test_an_append_equals_the_files_joined_and_a_retry_makes_no_copy(api):
    first = uploaded(api, as_csv(GAMES[:100]), **OF_GAMES)
    asked = {"params": {"append_to": first["id"]}, "headers": {"Idempotency-Key": first["id"]}}
    both = api.post("/v1/tables", content=as_csv(GAMES[100:]), **asked).json()
    api.delete(f"/v1/tables/{first['id']}")
    assert api.post("/v1/tables", content=as_csv(GAMES[100:]), **asked).json() == both
    other = api.post("/v1/tables", content=as_csv(GAMES[101:]), **asked)
    assert problem_in(other, 422)["code"] == "idempotency_conflict"
    joined = uploaded(api, as_csv(GAMES), **OF_GAMES)
    assert both | {"id": 0, "created_at": 0} == joined | {"id": 0, "created_at": 0}
    request = {"table": {"id": both["id"]}, "model": {"family": "bradley_terry"}}
    assert api.fit(request)["deviance"] == fit(GAMES, **OF_GAMES).deviance


def test_parts_belong_to_their_key_count_against_it_and_are_in_backups(cluster, tmp_path):
    keys = {"EGM_API_KEYS": "one:" + "1" * 20 + ",two:" + "2" * 20, "EGM_MAX_QUEUED_MEMBERS": "100"}
    url = cluster.start_api(**keys).base_url
    one, two = (cluster.client(url, digit * 20) for digit in "12")
    first = uploaded(one, as_csv(SALES[:70]), by="store")
    table = uploaded(one, as_csv(SALES[70:]), append_to=first["id"])
    assert two.post("/v1/tables", content=b"a,b", params={"append_to": table["id"]}).is_error
    assert two.post("/v1/batches", json={"table": {"id": table["id"]}}).is_error
    assert two.get(f"/v1/tables/{table['id']}/lines").status_code == 404

    def submitted(replicates, **request):
        options = {"options": {"standard_errors": "bootstrap", "replicates": replicates}}
        body = request | options if request else {"fits": [QUICK_FIT | options] * 2}
        return one.post("/v1/batches", json=body)

    assert problem_in(submitted(51), 422)["code"] == "over_limit"
    assert problem_in(submitted(30, table={"id": table["id"]}), 422)["code"] == "over_limit"
    jackknife = QUICK_FIT | {"options": {"standard_errors": "jackknife"}}  # Of 24 cells.
    assert problem_in(one.post("/v1/batches", json={"fits": [jackknife] * 5}), 422)
    waiting = submitted(40).json()
    assert one.usage()["queued_members"] == 80
    assert problem_in(submitted(20), 429)
    one.delete(f"/v1/batches/{waiting['id']}")

    batch = one.post("/v1/batches", json={"table": {"id": table["id"]}}).json()
    assert run_here("backup", tmp_path / "all.zip", **cluster.settings).exit_code == 0
    for kind in ("batches", "tables"):
        one.delete(f"/v1/{kind}", params={"all": True})
    assert (one.usage()["stored_bytes"], one.usage()["queued_members"]) == (0, 0)
    assert run_here("restore", tmp_path / "all.zip", **cluster.settings).exit_code == 0
    cluster.start_node()
    deviance = one.members(batch["id"])[3]["result"]["deviance"]
    assert deviance == fit(SALES[60:], ignore="store").deviance
    assert uploaded(one, as_csv(SALES[:3].assign(store="s9")), append_to=table["id"])["parts"] == 5


def test_the_client_has_the_librarys_call(client, tmp_path):
    frame = SALES.assign(store=SALES.store.str[1:].astype(int))
    (tmp_path / "sales.csv").write_bytes(as_csv(frame))
    for data in (frame, tmp_path / "sales.csv"):
        here = fit_each(data, by="store", dimensions=1, progress=False)
        there = client.fit_each(data, by="store", dimensions=1, progress=False)
        assert list(there) == list(here)
        for part in ("summary", "points"):
            pd.testing.assert_frame_equal(there.to_frame(part), here.to_frame(part))
        assert there[2].to_frame("cells").equals(here[2].to_frame("cells"))
    with pytest.raises(EgmError, match="fit_each"):
        client.fit(frame, by="store")
    table = from_choices([("a", ["a", "b"]), ("b", ["a", "b"]), ("a", ["a", "b"])])
    fits = client.fit_each({"x": table, "y": "absent.csv"}, family="bradley_terry", progress=False)
    assert fits["x"].details == fit(table, family="bradley_terry").details
    assert isinstance(fits["y"], EgmError)


def test_the_client_appends_to_a_frame_by_its_id(client):
    first = client.upload(GAMES[:100], **OF_GAMES)
    both = client.upload(GAMES[100:], append_to=first.id)
    here = fit(GAMES, **OF_GAMES)
    there = client.fit(client.table(both.id), family="bradley_terry")
    assert there.history == here.history
    assert there.to_frame("cells").equals(here.to_frame("cells"))


def test_the_command_fits_each_part_here_or_on_a_service(api, tmp_path):
    (tmp_path / "sales.csv").write_bytes(as_csv(SALES))
    (tmp_path / "first.csv").write_bytes(as_csv(SALES[:50]))
    (tmp_path / "next.csv").write_bytes(as_csv(SALES[50:]))
    server = "--server", str(api.base_url)

    def points(file, *words):
        saved = tmp_path / "points.csv"
        done = run_here("fit", tmp_path / file, "--align", "--export-points", saved, *words)
        assert "3 of 4 parts were fitted" in done.stdout, done.output
        return saved.read_text()

    here = points("sales.csv", "--by", "store")
    assert points("sales.csv", "--by", "store", *server) == here
    first = run_here("fit", tmp_path / "first.csv", "--by", "store", "--keep", "--json", *server)
    assert [part["status"][0] for part in json.loads(first.stdout)] == ["s", "f", "s"]
    assert points("next.csv", "--append-to", first.stderr.split()[5], *server) == here
    assert run_here("fit", tmp_path / "sales.csv", "--by", "store", "--map", "m.svg").exit_code == 2


def test_the_clients_filters_take_any_librarys_values(client):
    about = {"study": "filters", "wave": np.int64(3)}
    before = pd.Timestamp.now() - pd.Timedelta(seconds=1)
    uploads = [client.upload([[1, 2], [3, k]], metadata=about) for k in range(3)]
    ids = [upload.id for upload in uploads]

    def found(**filters):
        return [table["id"] for table in client.records("tables", **filters)][::-1]

    padded = [ids[0], *map(str, range(250)), *ids[1:]]
    for given in (set(ids), pd.Series(ids), np.array(ids), iter(ids), uploads, padded):
        assert found(id=given) == ids
    for moment in (before, before.to_datetime64(), pd.Timestamp("2020-01-01", tz="Asia/Tokyo")):
        assert found(created_after=moment, metadata=pd.Series(about)) == ids
    for nothing in (set(), pd.Series([]), np.array([])):
        assert found(id=nothing) == []
        assert client.delete_records("tables", id=nothing, metadata=about) == 0
    with pytest.raises(EgmError, match="`created_after` holds NaT"):
        found(created_after=pd.NaT)
    assert client.delete_records("tables", id=np.array(padded)) == 3


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (httpx.Response(413, html="<h1>Too large</h1>"), "body_too_large"),
        (httpx.Response(413, json={"message": "Too large"}), "body_too_large"),
        (httpx.Response(401, text="Who?"), "unauthorized"),
        (httpx.Response(504, json=[]), "unreachable"),
    ],
)
def test_a_proxys_refusal_is_told_as_such(answer, code):
    keys = []

    def proxy(request):
        keys.append(request.headers["idempotency-key"])
        return httpx.Response(503, headers={"Retry-After": "0"}) if len(keys) < 2 else answer

    with Client(retries=1) as own:
        own._connection.http = httpx.Client(
            base_url="http://proxy", transport=httpx.MockTransport(proxy)
        )
        with pytest.raises(ServiceError, match="proxy") as raised:
            own.upload(b"a,b\n1,2\n")
    assert (raised.value.code, len(keys), len(set(keys))) == (code, 2, 1)


def test_a_nightly_append_needs_only_the_fits_name(client):
    settings = {"family": "bradley_terry", "name": "appended"}
    client.fit(client.upload(as_csv(GAMES[:100]), ignore="date"), **settings)
    both = client.upload(GAMES[100:], append_to="@appended")
    refit = client.fit(both, start_from="@appended", **settings)
    assert refit.deviance == pytest.approx(fit(GAMES, family="bradley_terry").deviance)
    client.delete_name("appended")


def test_an_upload_of_format_2_is_fitted_but_not_appended_to(cluster):
    backup = tables.ROOT / "tests" / "data" / "format_2" / "backup.zip"
    assert run_here("restore", backup, **cluster.settings).exit_code == 0
    api = cluster.start_api()
    table_id = api.get("/v1/tables").json()["items"][0]["id"]
    answer = api.post("/v1/tables", content=b"a,b\n1,2\n", params={"append_to": table_id})
    assert "earlier release" in problem_in(answer, 422)["detail"]
    assert api.submit({"table": {"id": table_id}})
