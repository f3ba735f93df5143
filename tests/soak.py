"""The long fault test: python -m tests.soak [FITS]

Two worker nodes and two API processes work through jobs and batch members while something is
killed every few seconds. Each result must equal that of an undisturbed fit in this process.
"""

import contextlib
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from datetime import datetime
from functools import cache

import httpx

from egm_core import fit
from tests import tables
from tests.harness import Cluster, children, eventually, slow_fit

KINDS = 40
LONG = slow_fit(starts=60, penalty=1)


def request_for(kind):
    if kind == "long":
        return LONG
    counts = tables.simulate("inner_product", kind, (8, 8))[0]
    errors = {"standard_errors": "bootstrap", "replicates": 20} if kind == 0 else {}
    return {"table": {"counts": counts.tolist()}, "model": {}, "options": {"starts": 4} | errors}


@cache
def undisturbed(kind):
    request = request_for(kind)
    table = request["table"]
    return essentials(
        fit(
            table["counts"],
            rows=table.get("rows"),
            columns=table.get("columns"),
            **request["model"],
            **request["options"],
        ).model_dump(mode="json")
    )


def essentials(result):
    return result | {"convergence": None}


class Soak:
    def __init__(self, cluster):
        self.cluster, self.random, self.kills = cluster, random.Random(0), Counter()
        self.apis = [(cluster.start_api(), cluster.api) for _ in range(2)]
        self.nodes = [cluster.start_node() for _ in range(2)]

    def call(self, method, path, **arguments):
        """As a careful client does: again, on any API process, until there is an answer."""
        while True:
            with contextlib.suppress(httpx.TransportError):
                response = random.choice(self.apis)[0].request(method, path, **arguments)
                if response.status_code not in (429, 503):
                    return response.raise_for_status().json()
            time.sleep(0.1)

    def kill_something(self):
        cluster, k = self.cluster, self.random.randrange(2)
        self.kills[what := self.random.choice(["pool child", "worker", "API", "Redis"])] += 1
        if what == "pool child":
            for pid in children(self.nodes[k].popen.pid):
                os.kill(pid, signal.SIGKILL)
        elif what == "worker":
            self.replace_node(k)
        elif what == "API":
            self.apis[k][1].kill()
            self.apis[k] = cluster.start_api(), cluster.api
        else:
            cluster.redis.kill()
            cluster.start_redis()

    def replace_node(self, k):
        self.nodes[k].kill()
        self.nodes[k] = self.cluster.start_node()

    def submit(self, count):
        """A fifth as jobs, with a few long ones among them, and the rest in batches of 100."""
        kinds = {}
        for group in range(count // 125):
            for k in range(25):
                kind, key = (
                    "long" if k == 0 and group % 10 == 0 else random.randrange(KINDS),
                    {"Idempotency-Key": f"{group} {k}"},
                )
                kinds[self.call("POST", "/v1/fits", json=request_for(kind), headers=key)["id"]] = (
                    kind
                )
            members = [random.randrange(KINDS) for _ in range(100)]
            batch = self.call(
                "POST",
                "/v1/batches",
                json={"fits": list(map(request_for, members))},
                headers={"Idempotency-Key": f"{group}"},
            )
            kinds |= zip(batch["fits"], members, strict=True)
        return kinds

    def ended(self, job_id):
        while (job := self.call("GET", f"/v1/fits/{job_id}", headers={"Prefer": "wait=5"}))[
            "status"
        ] in ("queued", "running"):
            pass
        return job

    def takeover_seconds(self):
        api = self.apis[0][0]
        job_id = api.under_way(api.submit(slow_fit()))
        killed = time.time()
        for k in range(2):
            self.replace_node(k)
        eventually(lambda: api.job(job_id)["attempts"] == 2)
        return datetime.fromisoformat(api.job(job_id)["started_at"]).timestamp() - killed


def main(count):
    with Cluster() as cluster:
        soak, done, began = Soak(cluster.start_redis()), threading.Event(), time.monotonic()

        def keep_killing():
            while not done.wait(soak.random.uniform(1, 4)):
                soak.kill_something()

        killer = threading.Thread(target=keep_killing)
        killer.start()
        try:
            kinds = soak.submit(count)
            jobs = {job_id: soak.ended(job_id) for job_id in kinds}
        finally:
            done.set()
            killer.join()
        seconds, counted = (
            time.monotonic() - began,
            int(cluster.store.hget("egm:counters", "succeeded")),
        )
        changed = sum(soak.ended(job_id) != job for job_id, job in jobs.items())
        outcomes = Counter(
            job["error"]["code"] if job["error"] else job["status"] for job in jobs.values()
        )
        unequal = sum(
            essentials(job["result"]) != undisturbed(kinds[job_id])
            for job_id, job in jobs.items()
            if job["result"]
        )
        takeover = soak.takeover_seconds()
    print(
        f"{len(jobs):,} fits in {seconds:.0f} s, through {soak.kills.total()} kills: "
        f"{dict(soak.kills)}"
    )
    print(f"Outcomes: {dict(outcomes)}; committed: {counted:,}; changed after ending: {changed}")
    print(
        f"Unequal to an undisturbed fit: {unequal}; taken again: "
        f"{sum(job['attempts'] > 1 for job in jobs.values())}"
    )
    print(f"A dead worker's job was taken over in {takeover:.1f} s")
    sys.exit(
        not (
            outcomes["succeeded"] == counted == len(jobs)
            and not changed + unequal
            and takeover < 30
        )
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5_000)
