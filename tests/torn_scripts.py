"""Stop every script after each of its writes: python -m tests.torn_scripts

A history of all that the store can do is read back from Redis's log. For each cut, the store is
put as it would then be, and checked. All that had been accepted must then end, and deleting it
must leave nothing. That is tried with the check before the workers go on, and after.
"""

import contextlib
import io
import sys
from collections import Counter
from itertools import count

import redis

from egm_worker.settings import Settings
from egm_worker.store import (
    Admission,
    BatchStore,
    Blob,
    Connection,
    Draft,
    JobStore,
    Leases,
    Limits,
    Listing,
    Outcome,
    Overview,
    StoreError,
    Worker,
    admitting,
    backups,
)
from egm_worker.store.checking import check_store
from egm_worker.store.names import Expected, NameStore
from egm_worker.store.pieces import PIECE_BYTES
from egm_worker.store.records import new_id
from tests.harness import Cluster

TENANT = "ann"
LIMITS = Limits(10_000, 10_000, 0, 0, 0, 0, 1)
LONG_TEXT = b"x" * (PIECE_BYTES + 1)
TABLE = Blob.of(b"a table")
ACCOUNTS = ("bytes", "scratch", "reserved", "members")
# What an empty store may have.
LASTING = ("store", "tenants", "usage", "counters", "capacity", "workers")


def transactions(log):
    """The lists of commands that a log's bytes hold, each with the offset of its end."""
    stream = io.BytesIO(log)
    pending = None
    while head := stream.readline():
        words = [stream.read(int(stream.readline()[1:]) + 2)[:-2] for _ in range(int(head[1:]))]
        if words[0].upper() == b"MULTI":
            pending = []
        elif words[0].upper() == b"EXEC":
            yield pending, stream.tell()
            pending = None
        elif pending is not None:
            pending.append(words)
        else:
            yield [words], stream.tell()


class Store:
    """Its API and its worker. The fits are not computed, since only their records matter."""

    def __init__(self, url):
        self.connection = Connection(url)
        self.client = self.connection.client
        self.jobs = JobStore(self.connection)
        self.batches = BatchStore(self.connection)
        self.names = NameStore(self.connection)
        self.leases = Leases(self.connection, Settings(redis_url=url), Worker("one", 1))

    def accept(self, draft, key="", callback="", tenant=TENANT):
        admission = Admission(new_id(), tenant, LIMITS, key, key, callback)
        return admitting.accept(self.connection, admission, draft)

    def submit(self, kind="job", blob=TABLE, key="", callback="", tenant=TENANT, **fields):
        fields = {"status": "queued", "attempts": 0, "lane": "quick"} | fields
        values = {name: str(value).encode() for name, value in fields.items()}
        return self.accept(Draft(kind, values, [blob], 1_000), key, callback, tenant)

    def batch(self, size, names=None, key="", first=b"{}"):
        requests = dict.fromkeys(range(size), b"{}") | {0: first}
        parts = {"requests": requests, "metadata": {0: b"{}"}, "names": names or {}}
        return self.accept(Draft("batch", {"plan": b""}, [TABLE], 9_000, size, parts), key)

    def point(self, name, fit):
        return self.names.point(TENANT, name, fit, Expected(), LIMITS, new_id())

    def claim(self):
        return self.leases.claim(new_id())

    def work(self, lease=None, payload=b"{}"):
        """One turn. False if there was nothing to do."""
        if not (lease := lease or self.claim()):
            return False
        outcome = Outcome("succeeded", payload, 0.001)
        if lease.members:
            done = dict.fromkeys(lease.requests(), outcome)
            lease.advance(done, lease.members.stop, going_on=False)
        elif lease.field("resamples") and not lease.field("interim"):
            lease.fan_out(outcome, int(lease.field("resamples")))
        else:
            lease.finish(outcome)
        return True

    def work_all(self):
        for turns in count():
            assert turns < 200, "The work does not end"
            if not self.work():
                return

    def listed(self, kind):
        return [record for record, _ in Listing(self.connection, kind, TENANT).ids()]

    def delete_all(self):
        self.names.delete_all(TENANT)
        for kind in ("job", "prediction", "batch", "table"):
            Listing(self.connection, kind, TENANT).end("delete")
        overview = Overview(self.connection)
        for delivery in overview.due_deliveries(100, 0):
            overview.settle(delivery, None)


def history(store):
    """After each step, the records that have been accepted and that the next may not remove."""
    kept = {}

    def step(kind=None, made=None):
        kept.update({made: kind} if made else {})
        return dict(kept)

    def without(record):
        del kept[record]
        return dict(kept)

    table = store.accept(Draft("table", {"info": LONG_TEXT}, [Blob.of(LONG_TEXT)]), "t")
    yield step("table", table)
    first = store.submit(key="k", callback="http://localhost/hook", name="league")
    yield step("job", first)
    lease = store.claim()
    lease.save(LONG_TEXT)
    lease.report(None)
    store.leases.renew([lease._owner])
    store.work(lease, LONG_TEXT)
    yield step()
    second = store.submit(name="league", resamples=2)
    yield step("job", second)
    store.work(payload=LONG_TEXT)
    store.work_all()
    yield step()
    batch = store.batch(5, {1: b"shop", 3: b"shop"}, "b", LONG_TEXT)
    yield step("batch", batch)
    store.work(payload=LONG_TEXT)
    lease = store.claim()
    store.jobs.cancel(TENANT, f"{batch}-{lease.members[0]}")
    lease = store.claim()
    store.leases.crashed(lease._owner)
    store.work()
    backup = io.BytesIO()
    waiting = store.submit()
    yield step("job", waiting)
    backups.back_up(store.connection, backup)
    store.claim()
    store.leases.hand_back()
    store.work_all()
    store.point("shop", first)
    prediction = store.submit("prediction")
    yield step("prediction", prediction)
    store.work()
    stopped = store.batch(3)
    yield step("batch", stopped)
    store.claim()
    store.batches.cancel(TENANT, stopped)
    resampled = store.submit(resamples=2)
    yield step()
    store.work()
    store.claim()
    store.jobs.delete(TENANT, resampled)
    yield without(batch)
    store.batches.delete(TENANT, batch)
    yield without(table)
    store.connection.delete("table", TENANT, table)
    kept.clear()
    yield step()
    store.delete_all()
    backups.restore(store.connection, backup)
    yield step()


def recorded(cluster):
    """Each transaction of the history, with the records that it must not lose."""
    store = Store(cluster.settings["EGM_REDIS_URL"])
    (path,) = [*cluster.folder.glob("**/*.incr.aof")] or [cluster.folder / "appendonly.aof"]
    with contextlib.closing(store.connection):
        check_store(store.connection)
        began = path.stat().st_size
        steps = [(path.stat().st_size, kept) for kept in history(store)]
    for commands, end in transactions(path.read_bytes()):
        earlier = [kept for size, kept in steps if size < end]
        yield commands, (earlier or [{}])[-1] if end > began else None


def true_accounts(client):
    """Added up here, from the records and the blobs that they hold."""
    sums = Counter()
    blobs = set()
    for kind in ("job", "batch", "table", "name"):
        for key in client.keys(f"egm:{kind}:*"):
            if key.count(b":") == 2 + (kind == "name"):
                holds, *amounts = client.hmget(key, "holds", *ACCOUNTS)
                sums.update({a: int(n or 0) for a, n in zip(ACCOUNTS, amounts, strict=True)})
                blobs |= {*(holds or b"").decode().split()}
    sizes = {TABLE.digest: len(TABLE.data), Blob.of(LONG_TEXT).digest: len(LONG_TEXT)}
    sums["bytes"] += sum(sizes[digest] for digest in blobs)
    return [sums[account] for account in ACCOUNTS]


def stated_accounts(client):
    return [int(amount or 0) for amount in client.hmget(f"egm:usage:{TENANT}", ACCOUNTS)]


def verify(store, kept, work_first):
    if work_first:
        with contextlib.suppress(StoreError):
            store.leases.sweep()
            store.leases.hand_back()
            store.work_all()
    assert check_store(store.connection).is_sound
    assert stated_accounts(store.client) == true_accounts(store.client)
    store.leases.hand_back()
    store.work_all()
    for record, kind in kept.items():
        assert record in store.listed(kind), f"The {kind} is lost"
    for job in (store.jobs.get(TENANT, record) for record in store.listed("job")):
        assert job.status == "succeeded"
        assert store.connection.whole(job.result) in (b"{}", LONG_TEXT)
    refits = [job for job in store.listed("job") if store.jobs.get(TENANT, job).name]
    if refits and kept:
        assert store.names.get(TENANT, "league").fit == refits[0]
    for batch in (store.batches.get(TENANT, record) for record in store.listed("batch")):
        (members,) = store.batches.members(TENANT, batch.id, range(batch.size))
        assert batch.status.ended
        assert +Counter(batch.counts) == Counter(member.status for member in members)
    for name in store.names.page(TENANT, None, 10)[0]:
        assert store.jobs.get(TENANT, name.fit).status == "succeeded"
    assert check_store(store.connection).findings == []
    store.delete_all()
    assert stated_accounts(store.client) == [0] * len(ACCOUNTS)
    left = [key for key in store.client.keys("*") if store.client.pttl(key) < 0]
    assert [key for key in left if key.split(b":")[1].decode() not in LASTING] == []


def _replay(client, commands):
    with client.pipeline(transaction=False) as pipeline:
        for words in commands:
            timed = words[0].upper() == b"PEXPIREAT"  # It may have passed by now.
            pipeline.execute_command(*(("PEXPIRE", words[1], 10**6) if timed else words))
        pipeline.execute()


def try_cuts(every=1):
    """How many cuts were tried, and those that went wrong."""
    with Cluster() as source, Cluster() as scratch:
        writes = list(recorded(source.start_redis()))
        scratch.start_redis("--appendonly", "no", "--save", "")
        store = Store(scratch.settings["EGM_REDIS_URL"])
        scratch.callback(store.connection.close)
        before = []
        cuts = count()
        tried = 0
        wrong = []
        for commands, kept in writes:
            for cut in range(1, len(commands) + 1) if kept is not None else ():
                number = next(cuts)
                for work_first in (False, True):
                    if (number + work_first * (every // 2)) % every:
                        continue
                    store.client.flushall()
                    _replay(store.client, before + commands[:cut])
                    tried += 1
                    try:
                        verify(store, kept, work_first)
                    except (AssertionError, StoreError, redis.ResponseError) as error:
                        last = [word[:50] for word in commands[cut - 1][:4]]
                        wrong.append((number, work_first, last, error))
            before += commands
    return tried, wrong


if __name__ == "__main__":
    import traceback

    tried, wrong = try_cuts(*map(int, sys.argv[1:]))
    for *place, error in wrong:
        print(*place, repr(error)[:200], traceback.extract_tb(error.__traceback__)[1].line)
    print(f"{tried:,} cuts, of which {len(wrong)} went wrong")
    sys.exit(bool(wrong))
