"""Whose turn it is. The tests stand in for the workers, so the order is exact."""

import asyncio
import contextlib
import time

import pytest
import redis

from egm_service.api.turns import Turns
from egm_worker.committing import commit, failed
from egm_worker.settings import Settings
from egm_worker.store import (
    Admission,
    Connection,
    Draft,
    JobStore,
    Leases,
    Limits,
    Outcome,
    Overview,
    Worker,
    admitting,
)
from egm_worker.store.records import new_id

pytestmark = pytest.mark.quick

LIMITS = Limits(100, 10_000, 0, 0, 0, 0, 1)
DONE = Outcome("succeeded", b"{}", 0.001)


class Pool:
    def __init__(self, cluster):
        self.store, self.woken = cluster.store, []
        settings = Settings(redis_url=cluster.settings["EGM_REDIS_URL"], lease_seconds=600)
        self.connection = Connection(settings.redis_url, self.woken.append)
        cluster.callback(self.connection.close)
        self.jobs = JobStore(self.connection)
        self.worker = Leases(self.connection, settings, Worker("worker", 2))
        self.reserve = Leases(self.connection, settings, Worker("reserve", 0))
        self.worker.sweep()

    def _accept(self, tenant, draft, limits):
        admission = Admission(new_id(), tenant, LIMITS._replace(**limits))
        return admitting.accept(self.connection, admission, draft)

    def fit(self, tenant, lane="long", **limits):
        fields = {"status": b"queued", "attempts": b"0", "lane": lane.encode()}
        return self._accept(tenant, Draft("job", fields), limits)

    def batch(self, tenant, size=50):
        parts = {"requests": dict.fromkeys(range(size), b"{}")}
        return self._accept(tenant, Draft("batch", {"plan": b""}, members=size, parts=parts), {})

    def claim(self, leases=None):
        return (leases or self.worker).claim(new_id())

    def age(self, lease, seconds):
        for field in ("claimed_at", "charged_at"):
            self.store.hincrby(f"egm:job:{lease.id}", field, -round(1000 * seconds))

    def end(self, lease, seconds):
        self.age(lease, seconds)
        if not lease.members:
            return lease.finish(DONE)
        return lease.advance(dict.fromkeys(lease.members, DONE), lease.members.stop, going_on=False)


@pytest.fixture
def pool(cluster):
    return Pool(cluster)


@pytest.mark.parametrize("flood", ["quick", "long", "batch"])
@pytest.mark.parametrize("small", ["quick", "long", "batch"])
def test_a_key_that_holds_no_process_has_the_next(pool, flood, small):
    def submit(tenant, lane):
        return pool.batch(tenant) if lane == "batch" else pool.fit(tenant, lane)

    for _ in range(20):
        submit("ann", flood)
    first, _ = pool.claim(), pool.claim()
    submit("bo", small)
    pool.end(first, 0.01)
    assert pool.claim().tenant == "bo"


@pytest.mark.parametrize("other", ["ann", "bo"])
def test_one_process_is_shared_by_time_among_keys_and_among_a_keys_lanes(pool, other):
    for _ in range(5):
        pool.fit("ann")
    pool.batch(other, 9_000)
    turns = ""
    for _ in range(12):
        lease = pool.claim()
        turns += "b" if lease.members else "F"
        pool.end(lease, 20 / 4.5 if lease.members else 20)
    assert turns == "FbbbbbFbbbbF"


def test_a_keys_batches_take_turns(pool):
    ids = [pool.batch("ann") for _ in range(3)]
    taken = []
    for _ in range(9):
        time.sleep(0.002)  # Chunks that are queued in one millisecond have no order.
        taken.append(pool.claim().batch)
    assert [taken.count(batch_id) for batch_id in ids] == [3, 3, 3]


def test_a_quota_of_running_fits_holds_the_rest_until_one_ends(pool):
    ids = [pool.fit("ann", running_fits=1) for _ in range(2)]
    first = pool.claim()
    pool.woken.clear()
    assert (pool.claim(), pool.woken) == (None, [])
    pool.end(first, 1)
    assert (pool.woken, {first.id, pool.claim().id}) == (["long"], set(ids))


def test_the_reserve_takes_a_batch_only_while_long_fits_hold_all_the_others(pool):
    for _ in range(3):
        pool.fit("ann")
    pool.claim()
    batch_id = pool.batch("bo")
    assert pool.claim(pool.reserve) is None
    chunk, _ = pool.claim(), pool.claim()
    assert chunk.batch == pool.claim(pool.reserve).batch == batch_id


def test_a_fit_that_was_taken_for_quick_leaves_the_reserve_when_another_waits(pool):
    slow_id = pool.fit("ann", "quick")
    pool.age(slow := pool.claim(pool.reserve), 4)
    assert slow.report(None)
    quick_id = pool.fit("bo", "quick")
    assert not slow.report(None)
    assert (pool.claim(pool.reserve).id, pool.claim(pool.reserve)) == (quick_id, None)
    assert (pool.claim().id, pool.jobs.get("ann", slow_id).attempts) == (slow_id, 1)


def test_work_that_does_not_stop_at_the_operators_cap_is_failed(pool):
    job_id = pool.fit("ann", fit_seconds=100)
    lease = pool.worker.claim("owner")
    assert (lease.most_seconds, pool.worker.renew(["owner"])) == (100, {"owner"})
    pool.age(lease, 206)
    assert pool.worker.renew(["owner"]) == set()
    assert pool.jobs.get("ann", job_id).failure.code == "out_of_time"


def test_a_lasting_error_fails_the_job_and_a_passing_one_is_waited_out(pool):
    def ended(*errors):
        job_id, lease, raised = pool.fit("ann"), pool.claim(), list(errors)

        def store():
            if raised:
                raise raised.pop()
            return lease.finish(DONE)

        commit(job_id, store, lambda failure: lease.finish(failed(failure, 0)))
        return pool.jobs.get("ann", job_id)

    assert ended(redis.ConnectionError()).status == "succeeded"
    failure = ended(redis.ResponseError("string exceeds maximum allowed size")).failure
    assert (failure.code, "maximum allowed size" in failure.message) == ("store_error", True)


def test_work_that_has_ended_leaves_nothing_in_the_schedule(pool):
    pool.fit("ann", "quick"), pool.batch("bo"), pool.jobs.cancel("cy", pool.fit("cy"))
    pool.claim(), pool.worker.hand_back()
    while lease := pool.claim():
        pool.end(lease, 1)
    kinds = {key.split(b":")[1].decode() for key in pool.store.keys("*")}
    assert not kinds & {"turns", "line", "running", "owners", "leases", "lasting", "busy"}
    for use in Overview(pool.connection).snapshot().tenants.values():
        assert (use.members, use.reserved, use.running) == (0, 0, 0)


def test_the_apis_places_go_round_and_a_client_that_leaves_gives_up_its_own():
    async def order():
        turns, served, done = Turns(2, shared=True), [], asyncio.Event()

        async def ask(tenant, **how):
            async with turns.taken(tenant, **how):
                served.append(tenant)
                await done.wait()

        tasks = [asyncio.create_task(ask(tenant)) for tenant in "aaaabcd"]
        tasks.append(asyncio.create_task(ask("e", every_place=True)))
        await asyncio.sleep(0)
        assert served == ["a", "b"]
        tasks[5].cancel()
        done.set()
        for task in tasks:
            with contextlib.suppress(asyncio.CancelledError):
                await task
        return "".join(served)

    assert asyncio.run(order()) == "abdeaaa"
