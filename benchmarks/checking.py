"""A check of a large store, and the longest that it holds Redis: python -m benchmarks.checking"""

import contextlib
import sys
import time

from egm_worker.store.checking import check_store
from tests.harness import Cluster
from tests.torn_scripts import Store

BATCH_SIZE = 10_000


def main(jobs=20_000):
    with Cluster() as cluster:
        cluster.start_redis("--appendfsync", "no")
        store = Store(cluster.settings["EGM_REDIS_URL"])
        for number in range(jobs):
            store.submit(key=str(number), name=f"name-{number % 1_000}")
            store.work()
        store.batch(BATCH_SIZE)
        cluster.store.config_set("appendfsync", "always")
        cluster.store.config_set("slowlog-log-slower-than", 1_000)
        cluster.store.config_set("slowlog-max-len", 100_000)
        cluster.store.slowlog_reset()
        before = cluster.store.info("cpu")
        began = time.perf_counter()
        with contextlib.closing(store.connection):
            report = check_store(store.connection)
        seconds = time.perf_counter() - began
        after = cluster.store.info("cpu")
        busy = sum(after[name] - before[name] for name in ("used_cpu_user", "used_cpu_sys"))
        steps = sorted(entry["duration"] / 1000 for entry in cluster.store.slowlog_get(100_000))
    print(f"{report.records:,} records in {seconds:.1f} s, with {busy:.1f} s of Redis's processor")
    print(
        f"Of the steps over 1 ms: median {steps[len(steps) // 2]:.1f} ms, most {steps[-1]:.1f} ms"
    )
    assert not report.findings, report.findings


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
