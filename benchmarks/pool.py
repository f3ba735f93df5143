"""The service around the solver: batches, latency, the bootstrap, and the cost in Redis."""

import os
import sys
from statistics import fmean, median

import numpy as np

from benchmarks.common import Gnm, print_table, timed
from tests import tables
from tests.harness import QUICK_FIT, WAIT, Client, Cluster

FITS = 2_000


def redis_seconds(cluster: Cluster) -> float:
    used = cluster.store.info("cpu")
    return used["used_cpu_sys"] + used["used_cpu_user"]


def batch(cluster: Cluster, api: Client, options: dict[str, object]) -> list[str]:
    counts = tables.simulate("inner_product", 0, (8, 8))[1]
    requests = [
        {"table": {"counts": table.tolist()}, "options": options}
        for table in np.random.default_rng(0).poisson(counts, (FITS, 8, 8))
    ]

    def whole() -> list[dict]:
        batch_id = api.batch(*requests)["id"]
        while api.get(f"/v1/batches/{batch_id}", headers=WAIT).json()["status"] != "succeeded":
            pass
        return api.members(batch_id)

    cpu, memory = redis_seconds(cluster), cluster.store.info("memory")["used_memory"]
    wall, members = timed(whole)
    fitting = sum(member["result"]["convergence"]["seconds"] for member in members)
    cpu, memory = redis_seconds(cluster) - cpu, cluster.store.info("memory")["used_memory"] - memory
    return [
        f"`{options}`",
        f"{wall:.1f}",
        f"{fitting / (2 * wall):.0%}",
        f"{1e3 * cpu / FITS:.2f}",
        f"{memory / FITS / 1e3:.1f}",
    ]


def latency(cluster: Cluster, api: Client) -> None:
    os.environ["BARE_REDIS_URL"] = f"redis+socket://{cluster.folder}/redis.sock?virtual_host=1"
    from benchmarks.peers.bare_celery import nothing

    command = "-m celery -A benchmarks.peers.bare_celery worker -c 1 --without-mingle -l warning"
    worker = cluster.start(sys.executable, *command.split())
    nothing.delay().get()
    added, bare, cpu = [], [], 0.0
    for _ in range(300):
        bare.append(timed(lambda: nothing.delay().get())[0])
        before = redis_seconds(cluster)
        seconds, response = timed(api.post, "/v1/fits", json=QUICK_FIT, headers=WAIT)
        cpu += redis_seconds(cluster) - before
        added.append(seconds - response.json()["result"]["convergence"]["seconds"])
    worker.kill()
    print(
        f"\nOne waited-for fit: the service adds {1e3 * median(added):.1f} ms, which is "
        f"{median(added) / median(bare):.1f} times a bare Celery task's {1e3 * median(bare):.1f} "
        "ms. "
        f"It costs Redis {1e3 * cpu / 300:.2f} ms of CPU."
    )


def bootstrap(one: Client, two: Client) -> None:
    request = {"table": tables.as_json("friend"), "options": {"standard_errors": "bootstrap"}}
    with Gnm() as gnm:
        turns = [
            (gnm.start("friend", 2)[0], timed(one.fit, request)[0], timed(two.fit, request)[0])
            for _ in range(11)
        ]
    theirs, alone, shared = zip(*turns[1:], strict=True)
    print(
        f"\nA 200-replicate bootstrap of friend: {median(alone):.2f} s on one worker, against "
        f"{5 * fmean(theirs):.2f} s for five gnm starts. Two workers are "
        f"{median(np.divide(alone, shared)):.2f} times as fast."
    )


def main() -> None:
    with Cluster() as small, Cluster() as large:
        one, two = (cluster.start_redis().start_api() for cluster in (small, large))
        for cluster in (small, large, large):
            cluster.start_worker()
        latency(small, one)
        bootstrap(one, two)
        headings = (
            f"{FITS:,} fits, two workers",
            "seconds",
            "share spent fitting",
            "Redis CPU, ms a fit",
            "Redis kB a fit",
        )
        print_table(headings, [batch(large, two, options) for options in ({"starts": 1}, {})])


if __name__ == "__main__":
    main()
