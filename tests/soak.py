"""The long fault test: python -m tests.soak [FITS] [TAKEOVERS]

Two keys' jobs, batches, bootstraps and comparisons go through two workers and two API processes,
while every second or two something is killed, Redis fails over, or its log is torn. Each result
must be that of an undisturbed fit in this process: to the digit, or to 1e-9 for a batch's member.
Names move all the while, and must always give a whole fit. `egm check` must then find nothing.
"""

import contextlib
import json
import math
import random
import sys
import threading
import time
from collections import Counter
from functools import cache

import httpx

from egm_core import compare, fit
from egm_worker.store import Connection
from egm_worker.store.checking import is_due
from egm_worker.store.records import digest
from tests import tables
from tests.harness import egm, eventually, slow_fit
from tests.replicas import Replicated
from tests.soak_faults import LEASE_SECONDS, Faults

KEYS = {"ann": "ann-0123456789abcdef", "bo": "bo-0123456789abcdef"}
SMALL_KINDS, LONG_KINDS = 40, 3
IN_A_ROUND, LONE_IN_A_ROUND = 1_000, 40  # With a bootstrap and a comparison.
LONG_AT_ONCE = 6
NAMED_SHARE = 0.25  # Of the lone fits.


@cache
def request_for(kind, number):
    if kind == "long":
        return slow_fit(starts=12, penalty=1, seed=number)
    table = {"counts": tables.simulate("inner_product", number, (8, 8))[0].tolist()}
    options = {"starts": 1}
    if kind == "comparison":
        return {"table": table, "grid": {"dimensions": [0, 1]}, "options": options}
    if kind == "bootstrap":
        options |= {"standard_errors": "bootstrap", "replicates": 20}
    return {"table": table, "model": {"dimensions": int(number % 5 == 0)}, "options": options}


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


class Clients:
    def __init__(self, faults):
        self.faults, self.random, self.sent = faults, random.Random(1), []
        self.named = {key: [] for key in KEYS}  # The fits that asked for the name, in order.

    def call(self, key, method, path, headers=None, **arguments):
        """As a careful client does: again, on any API process, until there is an answer."""
        headers = {"Authorization": f"Bearer {KEYS[key]}"} | (headers or {})
        while True:
            with contextlib.suppress(httpx.TransportError):
                api = random.choice(self.faults.apis)[0]
                response = api.request(method, f"/v1/{path}", headers=headers, **arguments)
                if response.status_code not in (429, 503):
                    assert response.status_code < 500, response.text
                    return response.raise_for_status()
            time.sleep(0.1)

    def send(self, path, *kinds, **more):
        key, requests = self.random.choice([*KEYS]), [request_for(*kind) for kind in kinds]
        if path == "batches":
            requests[-1] = requests[-1] | {"name": "member"}
        request = {"fits": requests} if path == "batches" else requests[0]
        once = {"Idempotency-Key": str(len(self.sent))}
        made = self.call(key, "POST", path, once, json=request | more).json()
        self.sent.append((key, path, made["id"], kinds, len(made.get("fits") or [1])))
        if "name" in more:
            self.named[key].append(made["id"])

    def small(self):
        return "small", self.random.randrange(SMALL_KINDS)

    def send_long(self):
        kind = "long", self.random.randrange(LONG_KINDS)
        self.send("fits", kind, metadata={"long": True})

    def send_round(self):
        self.send("fits", ("bootstrap", 5 * self.random.randrange(4)))
        self.send("comparisons", ("comparison", self.random.randrange(4)))
        for _ in range(LONE_IN_A_ROUND):
            kind = self.small()
            named = {"name": "league", "metadata": {"number": kind[1]}}
            self.send("fits", kind, **named if self.random.random() < NAMED_SHARE else {})
        self.send("batches", *(self.small() for _ in range(IN_A_ROUND - LONE_IN_A_ROUND - 3)))

    def open(self, path, **query):
        query |= {"status": ["queued", "running"]}
        return sum(len(self.call(key, "GET", path, params=query).json()["items"]) for key in KEYS)

    def ended(self, key, path, record_id):
        """The job or the comparison, or else the batch's members."""
        path, wait = f"{path}/{record_id}", {"Prefer": "wait=5"}
        while (own := self.call(key, "GET", path, wait).json())["status"] in ("queued", "running"):
            pass
        if not path.startswith("batches"):
            return [own]
        return list(map(json.loads, self.call(key, "GET", f"{path}/results").text.splitlines()))


class Caller(threading.Thread):
    """It keeps calling each key's moving name, and pointing another name at what it gets."""

    def __init__(self, clients):
        super().__init__()
        self.clients, self.calls, self.wrong, self.pinned = clients, 0, 0, {}

    def run(self):
        while not self.clients.faults.done.wait(0.1):
            for key in KEYS:
                try:
                    self.call(key)
                except httpx.HTTPStatusError as error:
                    if key in self.pinned or error.response.status_code != 404:
                        print("Refused:", error.response.text)
                        self.wrong += 1

    def call(self, key):
        answer = self.clients.call(key, "GET", "fits/@league")
        job = answer.json()
        wanted = undisturbed("small", job["metadata"]["number"])
        self.wrong += answer.headers["Fit-Id"] != job["id"] or not agree(job["result"], wanted, 0)
        self.clients.call(key, "PUT", "names/pinned", json={"fit": job["id"]})
        self.pinned[key] = job["id"]
        self.calls += 1


def misnamed(clients, caller):
    """Each name must be at its last request's fit, and have come there in the requests' order."""
    wrong = caller.wrong
    for key, asked in clients.named.items():
        names = {one["name"]: one for one in clients.call(key, "GET", "names").json()["items"]}
        league = names["league"]
        moves = [league["fit"], *(earlier["fit"] for earlier in league["history"])]
        wrong += moves[0] != asked[-1] or moves != [fit for fit in asked[::-1] if fit in moves]
        wrong += names["pinned"]["fit"] != caller.pinned[key]
        members = [
            f"{batch}-{size - 1}"
            for owner, path, batch, _, size in clients.sent
            if (owner, path) == (key, "batches")
        ]
        wrong += bool(members) and names["member"]["fit"] != members[-1]
    return wrong


def found_by_check(cluster):
    """Once the service has mended what it will by itself."""
    with contextlib.closing(Connection(cluster.settings["EGM_REDIS_URL"])) as connection:
        eventually(lambda: not is_due(connection)[1], 300)
    findings = json.loads(egm("check", "--json", **cluster.settings).stdout)["findings"]
    for finding in findings:
        print("Found:", finding)
    return len(findings)


def mended_in(cluster):
    """What the parts' logs say that they mended."""
    lines = (line for log in cluster.folder.glob("*.log") for line in log.open())
    return sum((Counter(json.loads(n)["found"]) for n in lines if "store_mended" in n), Counter())


def work_through(clients, fits):
    rounds = math.ceil(fits / IN_A_ROUND)
    while rounds or clients.faults.wants_takeovers:
        if clients.faults.error:
            raise clients.faults.error
        if rounds and clients.open("batches") < 3:
            clients.send_round()
            rounds -= 1
        if clients.faults.wants_takeovers:
            for _ in range(clients.open("fits", metadata="long"), LONG_AT_ONCE):
                clients.send_long()
        time.sleep(0.5)
    return {own[2]: in_short(clients.ended(*own[:3])) for own in clients.sent}


def in_short(answers):
    """A digest, and the first one's attempts. All the answers together would take gigabytes."""
    return digest(json.dumps(answers).encode()), answers[0].get("attempts")


def verdict(clients, caller, answers):
    """Counts of what went wrong."""
    wrong = Counter(dict.fromkeys(["not succeeded", "unequal", "changed", "doubled", "left"], 0))
    for key, path, record_id, kinds, _ in clients.sent:
        again = clients.ended(key, path, record_id)
        wrong["changed"] += in_short(again) != answers[record_id]
        for kind, answer in zip(kinds, again, strict=True):
            if answer["status"] != "succeeded":
                wrong["not succeeded"] += 1
                print("Not succeeded:", kind, answer)
            found = answer.get("result") or answer.get("summary")
            wrong["unequal"] += not agree(found, undisturbed(*kind), 1e-9 * (path != "fits"))
    wrong["misnamed"] = misnamed(clients, caller)
    wrong["found by check"] = found_by_check(clients.faults.cluster)
    miscounted = 0
    for key in KEYS:
        clients.call(key, "DELETE", "names?all=true")
        own = [size for owner, *_, size in clients.sent if owner == key]
        deleted = sum(
            clients.call(key, "DELETE", f"{kind}?all=true").json()["deleted"]
            for kind in ("fits", "batches")
        )
        use = clients.call(key, "GET", "usage").json()["keys"][0]
        wrong["doubled"] += abs(deleted - len(own))
        miscounted += abs(use["succeeded"] - sum(own))
        wrong["left"] += sum(
            map(bool, (use["stored_bytes"], use["reserved_bytes"], use["running_fits"]))
        )
    wrong["doubled"] += max(0, miscounted - clients.faults.miscounted)
    wrong["found by check"] += found_by_check(clients.faults.cluster)
    return wrong


def main(fits=20_000, takeovers=100):
    keys = ",".join(f"{name}:{key}" for name, key in KEYS.items())
    with Replicated(EGM_API_KEYS=keys, EGM_LEASE_SECONDS=str(LEASE_SECONDS)) as cluster:
        clients, began = (
            Clients(faults := Faults(cluster, takeovers)),
            time.monotonic(),
        )
        faults.start()
        (caller := Caller(clients)).start()
        try:
            answers = work_through(clients, fits)
        finally:
            faults.done.set()
            faults.join()
            caller.join()
        seconds, wrong = time.monotonic() - began, verdict(clients, caller, answers)
        mended = mended_in(cluster)
    taken = sum(answers[job_id][1] > attempt for job_id, attempt in faults.interrupted)
    kinds = Counter(kind for *_, own, _ in clients.sent for kind, _ in own)
    print(f"{sum(own[-1] for own in clients.sent):,} fits in {seconds:.0f} s: {dict(kinds)}")
    print(f"{faults.counts.total()} faults: {dict(faults.counts)}")
    print(f"Calls by name: {caller.calls:,}. The service mended: {dict(mended)}")
    print(f"Takeovers in mid-fit: {taken}. Wrong: {dict(wrong)}")
    sys.exit(bool(wrong.total()) or taken < takeovers)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
