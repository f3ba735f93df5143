"""A backup is tested by restoring it, and a data folder never opens empty."""

import shutil

import pytest
import redis

from egm_service.local import StartError
from egm_service.local.private_redis import private_redis
from tests import tables
from tests.harness import QUICK_DEVIANCE, QUICK_FIT, WAIT, Served, run_here, slow_fit

FORMAT_1 = tables.ROOT / "tests" / "data" / "format_1" / "data"
LONG = {
    "table": {"counts": [[1, 2], [4, 3]] * 150, "rows": [f"{k:01000}" for k in range(300)]},
    "model": {"dimensions": 0},
}


def test_a_running_service_is_restored_into_another_with_another_server(cluster, tmp_path):
    api, node, file = cluster.start_api(), cluster.start_node(), tmp_path / "backup.zip"
    table, once = api.upload("caith", metadata="from:file"), {"Idempotency-Key": "once"}
    request = {"table": table, "metadata": {"run": 1}}
    fits = [api.submit(request, **once), api.submit(LONG)]
    done = api.batch(QUICK_FIT | {"metadata": {"k": 0}}, {}, LONG, **WAIT)["id"]
    compared = api.post("/v1/comparisons", json={"table": table}, headers=WAIT).json()["id"]
    paths = [f"fits/{api.ended(own)['id']}" for own in fits] + [f"fits/{fits[0]}/cells", "tables"]
    paths += [f"batches/{done}/results", f"fits/{done}-2/cells", f"comparisons/{compared}"]
    answers = {path: api.get(f"/v1/{path}").raise_for_status().text for path in paths}
    half = api.batch(QUICK_FIT, slow_fit(), QUICK_FIT, QUICK_FIT)
    api.under_way(half["fits"][1]), api.post(f"/v1/fits/{half['fits'][2]}/cancel")
    waiting = api.submit(
        QUICK_FIT | {"options": {"standard_errors": "bootstrap", "replicates": 20}}
    )

    saved = run_here("backup", file, **cluster.settings).stdout
    assert ("3 jobs, 3 batches and 1 table" in saved, file.stat().st_mode & 0o777) == (True, 0o600)
    listed, first = api.get("/v1/fits").json()["items"], api.job(half["fits"][0])
    node.kill()

    served = Served(tmp_path, "--workers", 2, PATH="")
    cluster.callback(served.stop)
    again, where = cluster.enter_context(served.api), ("--data-dir", tmp_path / "data folder")
    newer = again.submit(QUICK_FIT)
    assert "Restored 3 jobs" in run_here("restore", file, *where).stdout
    assert "7 were there already" in run_here("restore", file, *where).stdout
    assert {path: again.get(f"/v1/{path}").text for path in paths} == answers
    ids = [job["id"] for job in again.get("/v1/fits").json()["items"]]
    assert ids == [newer, *(job["id"] for job in listed)]
    assert again.submit(request, **once) == fits[0]
    assert again.ended(waiting)["result"]["deviance"] == pytest.approx(QUICK_DEVIANCE)
    again.post(f"/v1/fits/{again.under_way(half['fits'][1])}/cancel")
    members = again.members(half["id"])
    assert [one["status"] for one in members] == ["succeeded", "canceled", "canceled", "succeeded"]
    assert members[0] == first
    for kind in ("fits", "batches", "tables"):
        again.delete(f"/v1/{kind}?all=true")
    assert again.usage()["stored_bytes"] == 0


@pytest.mark.quick
def test_a_stopped_folder_of_format_1_is_backed_up_and_a_damaged_backup_is_refused(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "old")
    file, new = tmp_path / "backup.zip", ("--data-dir", tmp_path / "new")
    assert "has no data" in run_here("backup", file, *new).stderr
    counts = "5 jobs, 3 batches and 1 table"
    assert counts in run_here("backup", file, "--data-dir", tmp_path / "old").stdout
    whole, middle = file.read_bytes(), file.stat().st_size // 2
    for damaged in (whole[:middle], whole[:middle] + bytes(200) + whole[middle + 200 :]):
        file.write_bytes(damaged)
        assert "is damaged" in run_here("restore", file, *new).stderr
    file.write_bytes(whole)
    assert run_here("restore", file, *new).stdout == f"Restored {counts}.\n"


@pytest.fixture
def folder(tmp_path):
    """It holds one key, in its log and in a dump beside the folder."""
    with private_redis(tmp_path / "data") as server, redis.Redis.from_url(server.url) as client:
        client.set("egm:kept", 1)
        client.save()
    (tmp_path / "data" / "redis" / "dump.rdb").rename(tmp_path / "dump.rdb")
    if not (tmp_path / "data" / "redis" / "appendonlydir").exists():
        pytest.skip("Needs a server of version 7 or later")
    return tmp_path / "data"


def keys_in(folder):
    with private_redis(folder) as server, redis.Redis.from_url(server.url) as client:
        return client.keys()


@pytest.mark.parametrize(("version", "words"), [("6.2.14", "7 or later"), ("7.0.0", "redis.log")])
def test_an_older_server_is_refused_with_both_versions(
    folder, tmp_path, monkeypatch, version, words
):
    (older := tmp_path / "redis-server").write_text(f"#!/bin/sh\necho Redis server v={version}\n")
    older.chmod(0o755)
    (folder / "server").write_text("redis-server\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    writer = (folder / "version").read_text().strip()
    with pytest.raises(StartError, match=f"Redis {version} .*{words}.* written by {writer}"):
        keys_in(folder)


def test_a_log_that_would_be_passed_over_is_refused_and_a_lone_dump_is_loaded(folder, tmp_path):
    own = folder / "redis"
    shutil.copy(tmp_path / "dump.rdb", own / "appendonly.aof")
    with pytest.raises(StartError, match="two logs"):
        keys_in(folder)
    (own / "appendonly.aof").unlink()
    (own / "appendonlydir" / "appendonly.aof.manifest").unlink()
    with pytest.raises(StartError, match="manifest"):
        keys_in(folder)
    shutil.rmtree(own / "appendonlydir")
    with pytest.raises(StartError, match="is gone"):
        keys_in(folder)
    shutil.copy(tmp_path / "dump.rdb", own)
    assert keys_in(folder) == keys_in(folder) == [b"egm:kept"]
