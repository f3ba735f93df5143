"""Metadata, filters, pages and removal in bulk: in the API, the client and the command."""

import json
import uuid
from datetime import UTC, datetime

import pytest

from egm_service.client import Client
from tests import tables
from tests.harness import QUICK_FIT, WAIT, problem_in, run_here, slow_fit

pytestmark = pytest.mark.quick

ONE_START = QUICK_FIT | {"options": {"starts": 1}}
BAD = {"table": {"counts": [[-1]]}}


@pytest.fixture
def run():
    """It tells a test's records from the others on the service."""
    return uuid.uuid4().hex


def listed(api, kind, **query):
    return [own["id"] for own in api.get(f"/v1/{kind}", params=query).json()["items"]]


def test_jobs_are_found_and_deleted_by_status_time_and_metadata(api, run):
    odd = {"run": run, "note": 'a:b "é"\n', "fold": 1, "final": True}
    first = api.ended(api.submit(ONE_START | {"metadata": odd}))
    second = api.ended(api.submit(ONE_START | {"metadata": {"run": run, "fold": 10}}))
    third = api.submit(slow_fit() | {"metadata": {"run": run}})
    api.post(f"/v1/fits/{third}/cancel")
    assert first["metadata"] == odd

    def found(*metadata, **query):
        return listed(api, "fits", metadata=[f"run:{run}", *metadata], **query)

    assert found() == [third, second["id"], first["id"]]
    assert found("fold") == found(status="succeeded") == [second["id"], first["id"]]
    assert found("fold:1") == found("final:true") == found(f"note:{odd['note']}") == [first["id"]]
    assert (
        found(status=["failed", "canceled"]) == found(created_after=second["created_at"]) == [third]
    )
    assert found(created_before=second["created_at"]) == found(id=first["id"]) == [first["id"]]
    assert found("fol") == found("fold:") == found(created_after="2099-01-01") == []

    undated = {"created_after": "20990101"}, {"created_after": "2099"}, {"created_before": ""}
    for query in ({}, {"all": False}, {"stauts": "failed"}, {"metadata": ""}, *undated):
        assert problem_in(api.delete("/v1/fits", params=query), 422)["code"] == "invalid_request"
    query = {"metadata": f"run:{run}", "status": "succeeded"}
    assert [api.delete("/v1/fits", params=query).json()["deleted"] for _ in "ab"] == [2, 0]
    assert found() == [third]


def test_a_filter_pages_across_hundreds_of_records_that_it_passes_over(service, api, run):
    ids = [api.upload("caith", metadata=f"run:{run}")["id"] for _ in range(3)]
    index, others = "egm:index:table:default", [uuid.uuid4().hex for _ in range(600)]
    service.store.zadd(index, {own: 1_000 * k + 1 for k, own in enumerate(ids)})
    (pipeline := service.store.pipeline()).zadd(
        index, {own: 2 + 3 * k for k, own in enumerate(others)}
    )
    for own in others:
        pipeline.hset(f"egm:table:{own}", "created_at", 0)
    pipeline.execute()
    try:
        query = {"metadata": f"run:{run}", "limit": 2}
        page = api.get("/v1/tables", params=query).json()
        last = api.get("/v1/tables", params=query | {"cursor": page["next_cursor"]}).json()
        assert [own["id"] for own in page["items"] + last["items"]] == ids[::-1]
        assert (last["next_cursor"], last["items"][0]["metadata"]) == (None, {"run": run})
        assert api.delete("/v1/tables", params={"metadata": f"run:{run}"}).json()["deleted"] == 3
    finally:
        service.store.zrem(index, *others)
        service.store.delete(*(f"egm:table:{own}" for own in others))


def test_a_batchs_results_are_paged_and_filtered_and_its_members_have_metadata(api, run):
    fits = [(BAD if k % 3 else ONE_START) | {"metadata": {"k": k}} for k in range(7)]
    request = {"fits": [*fits, ONE_START | {"metadata": {"a b": 1}}], "metadata": {"run": run}}
    batch = api.post("/v1/batches", json=request, headers=WAIT).json()
    assert listed(api, "batches", metadata=f"run:{run}", status="succeeded") == [batch["id"]]

    def pages(query):
        path = f"/v1/batches/{batch['id']}/results?{query}"
        while path:
            answer = api.get(path)
            yield [json.loads(line)["metadata"].get("k") for line in answer.text.splitlines()]
            path = answer.links.get("next", {}).get("url")

    assert list(pages("limit=4")) == [[0, 1, 2, 3], [4, 5, 6, None]]
    assert list(pages("status=failed&limit=2")) == [[1, 2], [4, 5], [None]]
    assert list(pages("status=succeeded&cursor=1")) == [[3, 6]]
    assert list(pages("status=queued")) == list(pages("cursor=8")) == [[]]


def test_the_client_and_the_command_tag_list_and_delete(api, run):
    url, own, file = str(api.base_url), {"run": run}, tables.TABLES / "caith.csv"
    with Client(url) as client:
        upload = client.upload(file, metadata=own)
        job = client.submit(upload, dimensions=0, metadata=own)
        members = [upload, {"table": upload, "dimensions": 9, "metadata": {"k": 1}}]
        (batch := client.submit_batch(members, metadata=own)).wait()
        assert [member["metadata"] for member in batch.members("failed")] == [{"k": 1}]
        assert job.metadata == batch.metadata == own
        run_here("fit", file, "--server", url, "--metadata", f"run:{run}")
        assert (
            len(list(client.records("fits", metadata=own, created_before=datetime.now(UTC)))) == 2
        )
        assert client.delete_records("fits", metadata=own, id=[]) == 0
        assert client.delete_records("batches", metadata=own) == 1
    wanted = "--metadata", f"run:{run}", "--server", url
    assert run_here("list", "fits", *wanted).stdout.splitlines()[1].startswith(job.id)
    assert json.loads(run_here("list", "tables", "--json", *wanted).stdout)["id"] == upload.id
    assert run_here("delete", "fits", "--server", url).exit_code == 2
    assert run_here("delete", "fits", *wanted, "--created-before", "").exit_code == 1
    assert run_here("delete", "fits", *wanted).stdout == "Deleted 2.\n"
