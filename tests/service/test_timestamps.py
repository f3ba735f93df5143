"""Every moment is written at one width, so that moments sort as text."""

import json
import re

from tests.harness import QUICK_FIT, TIMESTAMP, WAIT

WHOLE_SECOND, WRITTEN = 1_800_000_013_000, "2027-01-15T08:00:13.000000Z"


def test_a_whole_second_keeps_its_fraction(cluster):
    api, node = cluster.start_api(), cluster.start_node()
    job_id, batch_id = api.submit(QUICK_FIT), api.batch(QUICK_FIT)["id"]
    api.ended(job_id), api.get(f"/v1/batches/{batch_id}", headers=WAIT)
    for key in (f"egm:job:{job_id}", f"egm:batch:{batch_id}"):
        for field in cluster.store.hkeys(key):
            if field in (b"created_at", b"started_at", b"finished_at"):
                cluster.store.hset(key, field, WHOLE_SECOND)
    # An upload's moment is stored as text, and release 0.1.2 left out a fraction of zero.
    key = f"egm:table:{(table_id := api.upload('caith')['id'])}"
    info = json.loads(cluster.store.hget(key, "info")) | {"created_at": "2027-01-15T08:00:13Z"}
    cluster.store.hset(key, mapping={"info": json.dumps(info), "format": 1})

    def moments(path):
        return re.findall(r'_at": ?"([^"]*)"', api.get(f"/v1/{path}").text)

    for path in ("fits", f"fits/{job_id}", f"fits/{job_id}/events"):
        assert moments(path) == [WRITTEN] * 3
    for path in ("batches", f"batches/{batch_id}"):
        assert moments(path) == [WRITTEN] * 2
    for path in ("tables", f"tables/{table_id}"):
        assert moments(path) == [WRITTEN]
    created, started, finished = moments(f"batches/{batch_id}/results")
    logged = re.findall(r'"time": "([^"]*)"', cluster.api.log + node.log)
    assert created == WRITTEN
    assert logged
    assert all(map(TIMESTAMP.fullmatch, [started, finished, *logged]))
