"""A name points at a fit, moves with a refit, and never points at nothing."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from egm_service.client import Client, ServiceError
from egm_worker.store.records import MOST_HISTORY
from tests import tables
from tests.harness import (
    QUICK_DEVIANCE,
    QUICK_FIT,
    WAIT,
    Cluster,
    eventually,
    problem_in,
    run_here,
    slow_fit,
)

KEYS = {name: f"{name}-0123456789abcdef" for name in ("ann", "bo", "small", "ops")}
INDEPENDENCE = QUICK_FIT | {"model": {"dimensions": 0}}
INDEPENDENCE_DEVIANCE = 47.4178  # Agresti (2002) prints 47.4.
CELL = {"cells": [[QUICK_FIT["table"]["rows"][0], QUICK_FIT["table"]["columns"][0]]]}


@pytest.fixture(scope="module")
def teams():
    with Cluster() as cluster:
        url = (
            cluster.start_redis()
            .start_api(
                EGM_API_KEYS=",".join(f"{name}:{key}" for name, key in KEYS.items()),
                EGM_OPERATORS="ops",
                EGM_QUOTAS=json.dumps({"small": {"stored_bytes": 20_000}}),
            )
            .base_url
        )
        cluster.start_node(2)
        clients = {name: cluster.client(url, key) for name, key in KEYS.items()}
        yield SimpleNamespace(cluster=cluster, url=str(url), **clients)


@pytest.fixture
def ann(teams):
    """After each test, the operator can free all that any key has, and nothing needs mending."""
    yield teams.ann
    assert "Nothing was wrong" in run_here("check", **teams.cluster.settings).stdout
    for name in KEYS:
        for kind in ("names", "fits", "batches", "tables"):
            teams.ops.delete(f"/v1/{kind}?all=true&key={name}").raise_for_status()
    assert {use["stored_bytes"] for use in teams.ops.get("/v1/usage").json()["keys"]} == {0}
    assert teams.cluster.store.keys("egm:*name*") == []


def fitted(api, request=QUICK_FIT, **more):
    job = api.post("/v1/fits", json=request | more, headers=WAIT).json()
    assert job["status"] == "succeeded", job
    return job["id"]


def point(api, name, fit, **headers):
    return api.put(f"/v1/names/{name}", json={"fit": fit}, headers=headers)


def fits_of(api, name):
    """The present one, and then the earlier."""
    found = api.get(f"/v1/names/{name}").raise_for_status().json()
    return [found["fit"], *(earlier["fit"] for earlier in found["history"])]


def test_a_name_stands_for_its_fit_in_every_route_and_the_answer_says_which(ann):
    fit_id = fitted(ann, model={"dimensions": 2}, name="m")
    bodies = {"predict": CELL, "align": {"to": "@m"}}
    words = {"plane": "map", "picture": "map", "format": "svg"}
    paths = ann.get("/openapi.json").json()["paths"]
    for pattern in (pattern for pattern in paths if pattern.startswith("/v1/fits/{id}")):
        for method, operation in paths[pattern].items():
            choices = {p["name"]: p["schema"].get("enum") for p in operation["parameters"]}
            given = {
                n: words[n] if words[n] in c else c[0] for n, c in choices.items() if n in words
            }
            body = bodies.get(pattern.rpartition("/")[2])
            by_name, by_id = (
                ann.request(method, pattern.format(id=fit, **given), json=body)
                for fit in ("@m", fit_id)
            )
            if method == "delete":
                assert "'m'" in problem_in(by_name, 409)["detail"]
                continue
            assert (by_name.status_code, by_name.headers["Fit-Id"]) == (200, fit_id), pattern
            assert by_name.content == by_id.content, pattern
            problem_in(ann.request(method, pattern.format(id="@none", **given), json=body), 404)


def test_a_refit_starts_from_the_name_and_moves_it_and_a_failure_does_not(ann):
    refusal = problem_in(ann.post("/v1/fits", json=QUICK_FIT | {"start_from": "@m"}), 422)
    assert refusal["errors"][0]["pointer"] == "/start_from"
    first = fitted(ann, name="m")
    second = ann.job(fitted(ann, name="m", start_from="@m"))
    assert (second["name"], second["start_from"]) == ("m", first)
    assert second["result"]["deviance"] == pytest.approx(QUICK_DEVIANCE)
    ann.post(f"/v1/fits/{ann.submit(slow_fit() | {'name': 'm'})}/cancel")
    assert fits_of(ann, "m") == [second["id"], first]
    assert ann.get("/v1/names/m").json()["named_at"] == second["finished_at"]


def test_a_fit_that_ends_late_leaves_the_name_to_a_later_request(ann):
    early = ann.under_way(ann.submit(slow_fit(time_limit=1.5) | {"name": "m"}))
    late = fitted(ann, name="m")
    assert ann.ended(early)["status"] == "succeeded"
    assert fits_of(ann, "m")[0] == late
    early = ann.submit(slow_fit(time_limit=0.5) | {"name": "m"})
    point(ann, "m", late)  # It stays where it is, and that is a later request too.
    assert ann.ended(early)["status"] == "succeeded"
    assert fits_of(ann, "m")[0] == late


def test_members_take_names_in_their_order_and_keep_their_batch(ann):
    members = [QUICK_FIT | {"name": name} for name in ("a", "b", "a", "@bad")] + [{"name": "b"}]
    batch = ann.batch(*members, **WAIT)
    ids = batch["fits"]
    assert (fits_of(ann, "a")[0], fits_of(ann, "b")) == (ids[2], [ids[1]])
    assert ann.job(ids[3])["error"]["errors"][0]["pointer"] == "/name"
    again = ann.batch(QUICK_FIT | {"start_from": "@a"}, **WAIT)
    assert again["counts"]["succeeded"] == 1
    assert point(ann, "b", ids[0]).is_success
    assert ann.delete("/v1/batches?all=true").json() == {"deleted": 1, "named": 1}
    for name in "ab":
        assert problem_in(ann.delete(f"/v1/batches/{batch['id']}"), 409)["code"] == "named_fit"
        assert ann.delete(f"/v1/names/{name}").status_code == 204
    assert ann.delete(f"/v1/batches/{batch['id']}").status_code == 204


def test_a_conditional_move_happens_only_if_the_name_has_not_moved(ann):
    one, two = fitted(ann), fitted(ann)
    problem_in(point(ann, "m", one, **{"If-Match": "*"}), 412)
    first = point(ann, "m", one, **{"If-None-Match": "*"}).headers["ETag"]
    problem_in(point(ann, "m", two, **{"If-None-Match": "*"}), 412)
    assert ann.get("/v1/names/m").headers["ETag"] == first
    with ThreadPoolExecutor(8) as pool:
        raced = pool.map(lambda _: point(ann, "m", two, **{"If-Match": first}), range(8))
        assert sorted(answer.status_code for answer in raced) == [200] + [412] * 7
    once = {"If-Match": f'"other", {two}', "Idempotency-Key": "back"}
    assert point(ann, "m", one, **once).json() == point(ann, "m", one, **once).json()
    # It points where it did, and has moved all the same.
    assert problem_in(point(ann, "m", two, **{"If-Match": first}), 412)["code"] == "name_moved"
    problem_in(ann.delete("/v1/names/m", headers={"If-Match": first}), 412)
    assert fits_of(ann, "m") == [one, two, one]


def test_what_cannot_be_named_is_refused_and_a_name_is_its_own_keys(teams, ann):
    mine, running = fitted(ann, name="m"), ann.submit(slow_fit())
    assert problem_in(point(ann, "m", running), 409)["code"] == "no_result"
    problem_in(point(ann, "m", "0" * 32), 404)
    for bad in ("@m", "-a", "a b", "a:b", "é", "a" * 101):
        problem_in(point(ann, bad, mine), 422)
        problem_in(ann.post("/v1/fits", json=QUICK_FIT | {"name": bad}), 422)
    assert point(ann, "a" * 100, mine).is_success
    assert fitted(ann, start_from="@" + "a" * 100)
    for refused in (point(teams.bo, "m", mine), teams.bo.get("/v1/fits/@m")):
        problem_in(refused, 404)
    theirs = fitted(teams.bo, name="m")
    assert (fits_of(ann, "m"), fits_of(teams.bo, "m")) == ([mine], [theirs])
    problem_in(teams.bo.get("/v1/names?key=ann"), 403)
    assert teams.ops.get("/v1/names/m?key=ann").json()["fit"] == mine


def test_an_operator_deletes_another_keys_records_and_nobody_else_can(teams, ann):
    paths = [f"fits/{fitted(ann)}", f"batches/{ann.batch(QUICK_FIT, **WAIT)['id']}"]
    paths.append(f"tables/{ann.upload('caith')['id']}")
    for path in paths:
        kind, record_id = path.split("/")
        (listed,) = teams.ops.get(f"/v1/{kind}?key=ann").json()["items"]
        assert (listed["id"], listed.get("result"), listed.get("rows") or None) == (
            record_id,
            None,
            None,
        )
        problem_in(teams.bo.delete(f"/v1/{kind}?all=true&key=ann"), 403)
        teams.bo.delete(f"/v1/{path}")
        assert ann.get(f"/v1/{path}").is_success
        assert teams.ops.delete(f"/v1/{path}").status_code == 204
        problem_in(ann.get(f"/v1/{path}"), 404)
    assert ann.usage()["stored_bytes"] == 0


def test_stopping_a_keys_work_again_with_its_idempotency_key_spares_newer_work(ann):
    ann.submit(slow_fit())
    once = {"Idempotency-Key": "stop"}
    assert ann.post("/v1/keys/ann/cancel", headers=once).json() == {"canceled": 1}
    newer = ann.submit(slow_fit())
    assert ann.post("/v1/keys/ann/cancel", headers=once).json() == {"canceled": 1}
    assert ann.job(newer)["status"] in ("queued", "running")


def test_the_history_is_bounded_and_names_count_against_the_quota(teams, ann):
    both = [fitted(ann), fitted(ann)]
    for move in range(MOST_HISTORY + 3):
        point(ann, "m", both[move % 2]).raise_for_status()
    assert fits_of(ann, "m") == (both * MOST_HISTORY)[: MOST_HISTORY + 1]
    small, own = teams.small, fitted(teams.small)
    made = 0
    while (answer := point(small, f"n{made:02}", own)).is_success:
        made += 1
    assert problem_in(answer, 429)["code"] == "quota_exceeded"
    assert point(small, "n00", own).is_success
    page = small.get("/v1/names?limit=3&cursor=n01").json()
    assert ([item["name"] for item in page["items"]], page["next_cursor"]) == (
        ["n02", "n03", "n04"],
        "n04",
    )
    assert small.delete("/v1/names?all=true").json() == {"deleted": made}


def test_calls_that_race_with_moves_and_deletions_each_get_one_whole_fit(ann):
    requests = [QUICK_FIT, INDEPENDENCE]
    kinds = {(old := fitted(ann, name="m")): 0}
    done = threading.Event()

    def call(path, body):
        answers = []
        while not done.is_set():
            answers.append(ann.request("POST" if body else "GET", path, json=body))
        return answers

    with ThreadPoolExecutor() as pool:
        cells = pool.submit(call, "/v1/fits/@m/cells", None)
        predictions = pool.submit(call, "/v1/fits/@m/predict", CELL)
        try:
            for move in range(1, 25):
                kinds[new := fitted(ann, requests[move % 2], name="m")] = move % 2
                assert ann.delete(f"/v1/fits/{old}").status_code == 204
                old = new
        finally:
            done.set()
    for answer in cells.result():
        deviance = sum(cell["deviance"] ** 2 for cell in answer.raise_for_status().json()["items"])
        wanted = (QUICK_DEVIANCE, INDEPENDENCE_DEVIANCE)[kinds[answer.headers["Fit-Id"]]]
        assert deviance == pytest.approx(wanted, abs=1e-4)
    counts = tables.counts("mental_health")
    independent = pytest.approx(counts[0].sum() * counts[:, 0].sum() / counts.sum())
    for answer in predictions.result():
        (value,) = answer.raise_for_status().json()["cells"]
        assert (value == independent) == kinds[answer.headers["Fit-Id"]]


def test_retention_passes_over_named_fits_and_a_backup_has_the_names(cluster, tmp_path):
    api = cluster.start_api()
    node = cluster.start_node(EGM_RETENTION_SECONDS="1", EGM_LEASE_SECONDS="4")
    fitted(api, name="m")
    named, batch = fitted(api, name="m"), api.batch(QUICK_FIT | {"name": "member"}, **WAIT)
    plain = fitted(api)
    eventually(lambda: api.get(f"/v1/fits/{plain}").status_code == 404)
    assert [job["id"] for job in api.get("/v1/fits").json()["items"]] == [named]
    node.kill()
    waiting = api.batch(QUICK_FIT | {"name": "m"})["fits"][0]
    names = api.get("/v1/names").json()
    assert "2 names" in run_here("backup", tmp_path / "b.zip", **cluster.settings).stdout

    cluster.store.flushall()
    assert "2 names" in run_here("restore", tmp_path / "b.zip", **cluster.settings).stdout
    assert "5 were there" in run_here("restore", tmp_path / "b.zip", **cluster.settings).stdout
    assert api.get("/v1/names").json() == names
    problem_in(api.delete(f"/v1/batches/{batch['id']}"), 409)
    cluster.start_node(EGM_RETENTION_SECONDS="1", EGM_LEASE_SECONDS="4")
    eventually(lambda: api.get(f"/v1/fits/{named}").status_code == 404)
    assert (fits_of(api, "m")[:2], fits_of(api, "member")) == ([waiting, named], batch["fits"])
    assert api.job("@member")["status"] == "succeeded"


def test_the_client_and_the_command(teams, ann):
    with Client(teams.url, KEYS["ann"]) as client:
        first = client.submit(tables.counts("caith"), name="eyes")
        first.wait()
        second = client.submit(tables.counts("caith"), name="eyes", start_from="@eyes")
        second.wait()
        now = client.get_name("eyes")
        assert (now["fit"], now["history"][0]["fit"]) == (second.id, first.id)
        assert client.set_name("eyes", first, if_match=now["etag"])["fit"] == first.id
        with pytest.raises(ServiceError) as refusal:
            client.set_name("eyes", second, if_match=now["etag"])
        assert refusal.value.code == "name_moved"
        assert client.set_name("v1.0", "@eyes")["fit"] == first.id
        assert [name["name"] for name in client.records("names")] == ["eyes", "v1.0"]
        client.delete_name("v1.0")

    def egm(*words):
        return run_here(*words, EGM_URL=teams.url, EGM_API_KEY=KEYS["ann"])

    assert "has moved" in egm("name", "eyes", second.id, "--if-match", second.id).stderr
    printed = egm("name", "eyes", second.id, "--if-match", first.id).stdout
    assert re.findall(r"^\w+", printed, re.MULTILINE) == [second.id, first.id] * 2
    assert egm("list", "names").stdout.split()[::2] == [second.id, "eyes"]
    deleted = egm("delete", "fits", "--all")
    assert (deleted.stdout, "named fit stays" in deleted.stderr) == ("Deleted 1.\n", True)
    assert egm("name", "eyes", "--delete").exit_code == 0
    assert "no name 'eyes'" in egm("name", "eyes").stderr
