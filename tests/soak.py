"""The long fault test: python -m tests.soak [FITS] [TAKEOVERS]

Two keys' jobs, batches, bootstraps and comparisons go through two workers and two API processes,
while something is killed every second or two. Each result must be that of an undisturbed fit in
this process: to the digit, or to 1e-9 for a batch's member.
"""

import contextlib
import json
import math
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from functools import cache

import httpx

from egm_core import compare, fit
from tests import tables
from tests.harness import Cluster, children, slow_fit

KEYS = {"ann": "ann-0123456789abcdef", "bo": "bo-0123456789abcdef"}
SMALL_KINDS, LONG_KINDS = 40, 3
IN_A_ROUND, LONE_IN_A_ROUND = 250, 25  # And one long fit, a bootstrap and a comparison.
FAULTS = {"pool": 10, "worker": 5, "graceful stop": 1, "freeze": 1, "API": 1, "Redis": 1}
LEASE_SECONDS = 3


@cache
def request_for(kind, number):
    if kind == "long":
        return slow_fit(starts=24, penalty=1, seed=number)
    table = {"counts": tables.simulate("inner_product", number, (8, 8))[0].tolist()}
    options = {"starts": 1}
    if kind == "comparison":
        return {"table": table, "grid": {"dimensions": [0, 1]}, "options": options}
    if kind == "bootstrap":
        options |= {"standard_errors": "bootstrap", "replicates": 20}
    return {"table": table, "model": {"dimensions": 1}, "options": options}


@cache
def undisturbed(kind, number):
    request = request_for(kind, number)
    table = dict(request["table"])
    if kind == "comparison":
        found = compare(table["counts"], grid=request["grid"], **request["options"])
    else:
        found = fit(table.pop("counts"), **table, **request["model"], **request["options"])
    return json.loads(found.model_dump_json())


def agree(found, wanted, tolerance):
    """But for the seconds and the path of the search."""
    if isinstance(wanted, dict):
        names = wanted.keys() - {"convergence"}
        return found is not None and all(agree(found[n], wanted[n], tolerance) for n in names)
    if isinstance(wanted, list):
        pairs = zip(found, wanted, strict=False)
        return len(found) == len(wanted) and all(agree(*pair, tolerance) for pair in pairs)
    if isinstance(wanted, float):
        return math.isclose(found, wanted, rel_tol=tolerance, abs_tol=tolerance)
    return found == wanted


class Faults(threading.Thread):
    def __init__(self, cluster):
        super().__init__()
        self.cluster, self.random, self.done = cluster, random.Random(0), threading.Event()
        self.counts, self.interrupted = Counter(), set()  # A job, and its attempt.
        self.apis = [(cluster.start_api(), cluster.api) for _ in range(2)]
        self.nodes = [self.new_node() for _ in range(2)]

    def new_node(self):
        """And its name in the store."""
        before = set(self.cluster.store.zrange("egm:workers", 0, -1))
        node = self.cluster.start_node(3)
        (entry,) = set(self.cluster.store.zrange("egm:workers", 0, -1)) - before
        return node, entry.split()[0]

    def run(self):
        while not self.done.wait(self.random.uniform(0.3, 1)):
            (what,) = self.random.choices([*FAULTS], [*FAULTS.values()])
            self.counts[what] += self.cause(what, self.random.randrange(2))

    def cause(self, what, k):
        cluster = self.cluster
        if what == "API":
            self.apis[k][1].kill()
            self.apis[k] = cluster.start_api(), cluster.api
            return True
        if what == "Redis":
            cluster.redis.kill()
            return bool(cluster.start_redis())
        node, name = self.nodes[k]
        node.signal_group(signal.SIGSTOP)  # So that what it holds can be read.
        held = {
            job_id.decode(): job
            for job_id in cluster.store.zrange("egm:leases", 0, -1)
            if (job := cluster.store.hgetall(b"egm:job:" + job_id)).get(b"worker") == name
        }
        # A job is meant to fail at its third crash and at its tenth lost worker.
        counter, most = (b"crashes", 2) if what == "pool" else (b"attempts", 8)
        if any(int(job.get(counter, 0)) >= most for job in held.values()):
            node.signal_group(signal.SIGCONT)
            return False
        if what != "graceful stop":
            self.interrupted |= {
                (job_id, int(job[b"attempts"]))
                for job_id, job in held.items()
                if b"progress" in job and b"batch" not in job
            }
        self.disturb(what, node)
        if what in ("worker", "graceful stop"):
            self.nodes[k] = self.new_node()
        return True

    def disturb(self, what, node):
        if what == "worker":
            return node.kill()
        if what == "pool":
            for pid in children(node.popen.pid):
                os.kill(pid, signal.SIGKILL)
        time.sleep(2 * LEASE_SECONDS * (what == "freeze"))
        node.signal_group(signal.SIGCONT)
        if what == "graceful stop":  # As the supervisor ends a drain.
            node.popen.terminate()
            node.popen.send_signal(signal.SIGUSR2)
            node.popen.wait()
            with contextlib.suppress(ProcessLookupError):
                node.signal_group(signal.SIGKILL)
        return None


class Clients:
    def __init__(self, faults):
        self.faults, self.random, self.sent = faults, random.Random(1), []

    def call(self, key, method, path, headers=None, **arguments):
        """As a careful client does: again, on any API process, until there is an answer."""
        headers = {"Authorization": f"Bearer {KEYS[key]}"} | (headers or {})
        while True:
            with contextlib.suppress(httpx.TransportError):
                api = random.choice(self.faults.apis)[0]
                response = api.request(method, f"/v1/{path}", headers=headers, **arguments)
                if response.status_code not in (429, 503):
                    return response.raise_for_status()
            time.sleep(0.1)

    def send(self, path, *kinds):
        key, requests = self.random.choice([*KEYS]), [request_for(*kind) for kind in kinds]
        request = {"fits": requests} if path == "batches" else requests[0]
        once = {"Idempotency-Key": str(len(self.sent))}
        made = self.call(key, "POST", path, once, json=request).json()
        self.sent.append((key, path, made["id"], kinds, len(made.get("fits") or [1])))

    def small(self, kind="small"):
        return kind, self.random.randrange(SMALL_KINDS)

    def send_long(self):
        self.send("fits", ("long", self.random.randrange(LONG_KINDS)))

    def send_round(self):
        self.send_long()
        self.send("fits", self.small("bootstrap"))
        self.send("comparisons", self.small("comparison"))
        for _ in range(LONE_IN_A_ROUND):
            self.send("fits", self.small())
        self.send("batches", *(self.small() for _ in range(IN_A_ROUND - LONE_IN_A_ROUND - 4)))

    def waiting(self):
        uses = [self.call(key, "GET", "usage").json()["keys"][0] for key in KEYS]
        return sum(use["queued_jobs"] for use in uses), sum(use["queued_members"] for use in uses)

    def ended(self, key, path, record_id):
        """The job or the comparison, or else the batch's members."""
        path, wait = f"{path}/{record_id}", {"Prefer": "wait=5"}
        while (own := self.call(key, "GET", path, wait).json())["status"] in ("queued", "running"):
            pass
        if not path.startswith("batches"):
            return [own]
        return list(map(json.loads, self.call(key, "GET", f"{path}/results").text.splitlines()))


def work_through(clients, fits, takeovers):
    for _ in range(math.ceil(fits / IN_A_ROUND)):
        while clients.waiting()[1] > 3 * IN_A_ROUND:
            time.sleep(0.2)
        clients.send_round()
    while len(clients.faults.interrupted) < 1.05 * takeovers:
        if clients.waiting()[0] < 2:
            clients.send_long()
        time.sleep(0.2)
    return {own[2]: clients.ended(*own[:3]) for own in clients.sent}


def verdict(clients, answers):
    """Counts of what went wrong."""
    wrong = Counter(dict.fromkeys(["not succeeded", "unequal", "changed", "doubled", "left"], 0))
    for key, path, record_id, kinds, _ in clients.sent:
        wrong["changed"] += clients.ended(key, path, record_id) != answers[record_id]
        for kind, answer in zip(kinds, answers[record_id], strict=True):
            wrong["not succeeded"] += answer["status"] != "succeeded"
            found = answer.get("result") or answer.get("summary")
            wrong["unequal"] += not agree(found, undisturbed(*kind), 1e-9 * (path != "fits"))
    for key in KEYS:
        own = [size for owner, *_, size in clients.sent if owner == key]
        deleted = sum(
            clients.call(key, "DELETE", f"{kind}?all=true").json()["deleted"]
            for kind in ("fits", "batches")
        )
        use = clients.call(key, "GET", "usage").json()["keys"][0]
        wrong["doubled"] += abs(deleted - len(own)) + abs(use["succeeded"] - sum(own))
        wrong["left"] += sum(
            map(bool, (use["stored_bytes"], use["reserved_bytes"], use["running_fits"]))
        )
    return wrong


def main(fits=20_000, takeovers=100):
    keys = ",".join(f"{name}:{key}" for name, key in KEYS.items())
    with Cluster(EGM_API_KEYS=keys, EGM_LEASE_SECONDS=str(LEASE_SECONDS)) as cluster:
        clients, began = Clients(faults := Faults(cluster.start_redis())), time.monotonic()
        faults.start()
        try:
            answers = work_through(clients, fits, takeovers)
        finally:
            faults.done.set()
            faults.join()
        seconds, wrong = time.monotonic() - began, verdict(clients, answers)
    taken = sum(answers[job_id][0]["attempts"] > attempt for job_id, attempt in faults.interrupted)
    kinds = Counter(kind for *_, own, _ in clients.sent for kind, _ in own)
    print(f"{sum(own[-1] for own in clients.sent):,} fits in {seconds:.0f} s: {dict(kinds)}")
    print(f"{faults.counts.total()} faults: {dict(faults.counts)}")
    print(f"Takeovers in mid-fit: {taken}. Wrong: {dict(wrong)}")
    sys.exit(bool(wrong.total()) or taken < takeovers)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
