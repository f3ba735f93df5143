"""Seconds from a new primary to the first fit that succeeds: python -m benchmarks.failover"""

import signal
import time

from tests.harness import QUICK_FIT, eventually
from tests.replicas import LOOPBACK, Replicated

LONG_OUTAGE_SECONDS = 35  # Sentinel waits 30 s by default before it fails over.


def demoted(cluster):
    cluster.fail_over()


def promoted(cluster):
    cluster.replica.client.replicaof("NO", "ONE")
    cluster.exchange()


def silent(cluster):
    cluster.primary.process.signal_group(signal.SIGSTOP)
    promoted(cluster)


def long_dead(cluster):
    cluster.primary.process.kill()
    time.sleep(LONG_OUTAGE_SECONDS)
    promoted(cluster)


def long_silent(cluster):
    cluster.primary.process.signal_group(signal.SIGSTOP)
    time.sleep(LONG_OUTAGE_SECONDS)
    promoted(cluster)


def by_sentinel(cluster):
    cluster.primary.process.signal_group(signal.SIGSTOP)
    eventually(lambda: cluster.replica.client.info()["role"] == "master")


def seconds_after(fault):
    with Replicated() as cluster:
        if fault is by_sentinel:
            port, _ = cluster.start_sentinel("watchword")
            url = f"redis+sentinel://{LOOPBACK}:{port}/jobs?sentinel_password=watchword"
            cluster.settings["EGM_REDIS_URL"] = url
        api = cluster.start_api()
        cluster.start_node()
        api.fit(QUICK_FIT)
        fault(cluster)
        began = time.monotonic()
        while not (answer := api.post("/v1/fits", json=QUICK_FIT)).is_success:
            time.sleep(0.1)
        assert api.ended(answer.json()["id"])["status"] == "succeeded"
        return time.monotonic() - began


if __name__ == "__main__":
    for fault in (demoted, silent, long_dead, long_silent, by_sentinel):
        print(f"{fault.__name__:12} {seconds_after(fault):5.1f} s", flush=True)
