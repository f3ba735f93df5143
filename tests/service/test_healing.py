"""Whatever a crash, an outage or a full disk leaves is mended, and shows meanwhile."""

import contextlib
import json
import random
import shutil
import signal
import sys
import time

import psutil
import pytest
import redis

from egm_service.api import disks
from egm_service.local import StartError
from egm_service.local.private_redis import private_redis
from egm_service.local.torn_log import cut_torn_write
from egm_worker.store import Connection, Draft, StoreError
from egm_worker.store.checking import check_store, is_due
from tests import tables, torn_scripts
from tests.harness import QUICK_FIT, eventually, problem_in, run_here
from tests.torn_scripts import TABLE, TENANT, Store, stated_accounts, transactions, true_accounts

EXEC = b"*1\r\n$4\r\nEXEC\r\n"
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It limits another process")


def log_in(folder):
    return max(folder.glob("**/*.incr.aof"), default=None) or next(folder.glob("**/*.aof"))


def checked(settings):
    return json.loads(run_here("check", "--json", **settings).stdout)


@pytest.fixture
def store(cluster):
    own = Store(cluster.settings["EGM_REDIS_URL"])
    cluster.callback(own.connection.close)
    return own


def test_a_script_may_stop_after_any_of_its_writes():
    """`python -m tests.torn_scripts` tries every cut."""
    tried, wrong = torn_scripts.try_cuts(every=71)
    assert (tried > 25, wrong) == (True, [])


def test_a_key_that_half_a_script_has_locked_out_is_let_in_again_unasked(cluster):
    api = cluster.start_api(EGM_MAX_QUEUED_MEMBERS="50")
    eventually(lambda: cluster.api.events("store_checked"))
    api.batch(*[QUICK_FIT] * 45)
    cluster.redis.kill()
    log = log_in(cluster.folder).read_bytes()
    cut = log.rindex(b"*4\r\n$4\r\nZADD", 0, log.rindex(b"egm:index:batch"))
    log_in(cluster.folder).write_bytes(log[:cut] + EXEC)  # As Redis has it at its second start.
    cluster.start_redis()
    (mended,) = eventually(lambda: cluster.api.events("store_mended"))
    assert mended["found"] == {"unfinished": 1}
    assert (api.usage()["stored_bytes"], api.get("/v1/batches").json()["items"]) == (0, [])
    api.batch(*[QUICK_FIT] * 10)


def test_the_command_recounts_and_removes_orphans_and_names_what_is_damaged(cluster, store):
    lost = store.submit(blob=torn_scripts.Blob.of(b"lost"))
    store.batch(3)
    before = {key: store.client.dump(key) for key in store.client.keys("egm:*")}
    accounts = stated_accounts(store.client)
    store.client.hincrby(f"egm:usage:{TENANT}", "members", 45)
    store.client.hset("egm:usage:departed", "bytes", 5_800_000)
    store.client.hset("egm:store", "reserved", "9e+8")
    store.client.hset(f"egm:data:{TABLE.digest}", "holders", 7)
    orphans = ["long:ab", "data:cd", "staged:ef:requests", f"batch:{'0' * 32}:outcomes"]
    for name in orphans:
        store.client.hset(f"egm:{name}", "0", "x")
    store.client.set("another program's", 1)

    printed = run_here("check", **cluster.settings)
    assert printed.exit_code == 0
    assert "members was 48, and is 3" in printed.stdout
    assert all(f"egm:{name}\n" in printed.stdout for name in orphans)
    assert stated_accounts(store.client) == accounts
    assert {*store.client.keys("*")} == {*before, b"egm:usage:departed", b"another program's"}
    assert run_here("check", **cluster.settings).stdout == "Checked 3 records. Nothing was wrong.\n"

    store.client.delete(f"egm:data:{torn_scripts.Blob.of(b'lost').digest}")
    printed = run_here("check", **cluster.settings)
    assert (printed.exit_code, f"egm:job:{lost}" in printed.stdout) == (1, True)


def test_a_check_is_exact_whatever_happens_between_its_steps(cluster, store, monkeypatch):
    monkeypatch.setattr("egm_worker.store.checking._AT_A_TIME", 3)
    choose = random.Random(0).choice
    blobs = [TABLE, torn_scripts.Blob.of(torn_scripts.LONG_TEXT)]

    def delete(kind):
        with contextlib.suppress(StoreError, IndexError):
            store.connection.delete(kind, TENANT, choose(store.listed(kind)))

    changes = [
        lambda: store.submit(blob=choose(blobs), name=choose("ab")),
        lambda: store.submit(resamples=2),
        lambda: store.batch(4, {1: b"a"}),
        lambda: store.work(payload=torn_scripts.LONG_TEXT),
        *[store.work] * 4,
        *[lambda: delete("job")] * 2,
        lambda: delete("batch"),
    ]
    for _ in range(30):
        choose(changes)()

    class Interrupted(Connection):
        def run(self, *arguments):
            choose(changes)()
            return super().run(*arguments)

    with contextlib.closing(Interrupted(cluster.settings["EGM_REDIS_URL"])) as connection:
        assert check_store(connection).findings == []
        store.client.hincrby(f"egm:usage:{TENANT}", "bytes", 12_345)
        assert [kind for kind, _ in check_store(connection).findings] == ["account"]
        batch = store.batch(2_500)
        store.client.hincrby(f"egm:batch:{batch}", "failed", 2)
        changes[:] = [store.work]
        assert check_store(connection).findings == [("count", f"egm:batch:{batch}")]
    store.work_all()
    counts = store.batches.get(TENANT, batch).counts
    assert (counts["succeeded"], counts["failed"]) == (2_500, 0)
    assert stated_accounts(store.client) == true_accounts(store.client)
    assert check_store(store.connection).findings == []


def test_a_write_that_comes_back_after_its_retry_is_not_a_second_job(store):
    first = store.submit(key="once")
    store.client.delete("egm:idempotency:once")
    second = store.submit(key="once")
    assert check_store(store.connection).findings == [("unfinished", f"egm:job:{first}")]
    assert (store.listed("job"), store.submit(key="once")) == ([second], second)


def test_a_script_that_fails_calls_for_a_check_and_round_numbers_fail_none(store):
    for reserved in (80_000_000, 720_000_000, 8_000_000_000):  # Redis takes a quarter more.
        store.accept(Draft("batch", {"plan": b""}, [], reserved, 1, {"requests": {0: b"{}"}}))
    assert stated_accounts(store.client)[2] == 11_000_000_000
    check_store(store.connection)
    assert not is_due(store.connection)[1]
    store.client.hset(f"egm:usage:{TENANT}", "members", "0.5")
    with pytest.raises(redis.ResponseError):
        store.batch(1)
    assert is_due(store.connection)[1]
    store.client.hset(f"egm:usage:{TENANT}", "members", "0")
    assert check_store(store.connection).is_sound
    assert (len(store.listed("batch")), stated_accounts(store.client)[3]) == (3, 3)


def test_no_check_goes_on_while_an_api_of_format_2_writes(cluster, store):
    class BesideAnOldApi(Connection):
        def run(self, *arguments):
            self.client.hset("egm:store", "share", 1)
            return super().run(*arguments)

    connection = BesideAnOldApi(cluster.settings["EGM_REDIS_URL"])
    with contextlib.closing(connection), pytest.raises(StoreError, match="earlier release"):
        check_store(connection)
    assert check_store(store.connection).is_sound


@pytest.mark.parametrize("folder", ["format_1/data", "format_1/running", "format_2/data"])
def test_earlier_formats_need_no_mending(folder, tmp_path):
    shutil.copytree(tables.ROOT / "tests" / "data" / folder, tmp_path / "data")
    report = json.loads(run_here("check", "--json", "--data-dir", tmp_path / "data").stdout)
    assert report["sound"]
    assert {one["kind"] for one in report["findings"]} <= ({"stalled"} if "run" in folder else {""})


def test_the_private_server_never_replays_half_a_transaction(tmp_path):
    def start(*writes):
        with private_redis(tmp_path) as server, redis.Redis.from_url(server.url) as client:
            for keys in writes:
                client.eval(
                    "for _, k in ipairs(KEYS) do redis.call('SET', k, ARGV[1]) end", 3, *keys, EXEC
                )
            return b"".join(sorted(client.keys()))

    start("abc", "def")
    path = log_in(tmp_path)
    log = path.read_bytes()
    *_, (_, whole), _ = transactions(log)
    for cut in range(whole + 1, len(log)):
        for zeros in (b"", bytes(100)):
            path.write_bytes(log[:cut] + zeros)
            assert (cut_torn_write(tmp_path / "redis"), path.read_bytes()) == (True, log[:whole])
    path.write_bytes(log[: log.rindex(b"SET")])
    assert (start("ghi"), start()) == (b"abcghi", b"abcghi")

    path.write_bytes(garbled := log.replace(b"*3", b"?3", 1))  # Not by a power cut.
    with pytest.raises(StartError, match="cannot open"):
        start()
    assert path.read_bytes() == garbled


def test_an_outage_costs_a_fit_none_of_its_time_and_one_that_overruns_still_fails(cluster, store):
    job_id = store.submit()
    lease = store.claim()
    cluster.redis.signal_group(signal.SIGSTOP)
    lease.save(b"one")
    lease.save(b"two")
    assert lease.report(None) == lease.report(None) == 1
    cluster.redis.signal_group(signal.SIGCONT)
    eventually(lambda: store.client.lrange(f"egm:journal:{job_id}", 0, -1) == [b"one", b"two"])
    store.client.hset(f"egm:usage:{TENANT}", "fit_seconds", 2)
    key = f"egm:job:{job_id}"
    store.client.hincrby(key, "claimed_at", -11_000)  # With no renewal since.
    assert store.leases.renew([lease._owner])
    store.client.hincrby(key, "claimed_at", -11_000)  # With renewals all along.
    assert not store.leases.renew([lease._owner])
    assert store.jobs.get(TENANT, job_id).failure.code == "out_of_time"
    eventually(lambda: lease.report(None) == 0)


@pytest.mark.parametrize("setting", ["appendonly no", "appendfsync everysec"])
def test_a_redis_that_can_lose_accepted_work_is_warned_of(cluster, setting):
    cluster.store.config_set(*setting.split())
    cluster.start_api()
    (warning,) = eventually(lambda: cluster.api.events("store_not_durable", level="warning"))
    assert setting in warning["detail"]


@only_on_linux
def test_a_disk_that_takes_no_more_shows_in_readiness_and_refusals(cluster):
    api, _ = cluster.start_api(), cluster.start_node(EGM_LEASE_SECONDS="600")
    eventually(lambda: api.get("/readyz").is_success)
    process = psutil.Process(cluster.api.popen.pid)
    process.rlimit(psutil.RLIMIT_FSIZE, (200_000, psutil.RLIM_INFINITY))
    refused = api.post("/v1/tables", content=b"a,b\n" * 100_000)
    assert problem_in(refused, 503)["code"] == "disk_full"

    room = log_in(cluster.folder).stat().st_size
    psutil.Process(cluster.redis.popen.pid).rlimit(psutil.RLIMIT_FSIZE, (room, room))
    time.sleep(0.2)  # Readiness makes a write at most this often.
    assert problem_in(api.get("/readyz"), 503)["code"] == "store_unavailable"


def test_new_work_is_refused_before_the_data_folders_disk_is_full(tmp_path, monkeypatch):
    def with_free(free, total):
        monkeypatch.setattr(
            shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(total, 0, free)
        )
        return disks.Disks(tmp_path)

    assert "data folder has only 99,000,000" in with_free(99_000_000, 10**12).lack()
    assert with_free(150_000_000, 10**12).lack() is None
    assert with_free(150_000_000, 10**12).lack_for_data(60_000_000)
    assert with_free(2_000_000, 20_000_000).lack() is None
