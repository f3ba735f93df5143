"""A data folder and a backup of format 2 open whole. Their README says how they were made."""

import contextlib
import json
import shutil

import pytest

from egm_service.api.answers import Batch, Job
from egm_service.local.private_redis import private_redis
from egm_worker.running import take_turn
from egm_worker.settings import Settings
from egm_worker.store import BatchStore, Connection, JobStore, Leases, TableStore, Worker, backups
from egm_worker.store.records import new_id
from tests import tables
from tests.harness import QUICK_DEVIANCE, Served, holds, run_here

FOLDER = tables.ROOT / "tests" / "data" / "format_2"
KEY = "ann-0123456789abcdef"
RECORDED = json.loads((FOLDER / "answers.json").read_text())


def answer(connection, path):
    _, _, kind, record_id = path.split("/")
    if kind == "tables":
        return TableStore(connection).info("default", record_id).model_dump_json()
    if kind == "batches":
        return Batch.of(BatchStore(connection).get("default", record_id)).model_dump_json()
    return b"".join(Job.as_json(JobStore(connection).get("default", record_id)))


@pytest.mark.parametrize("source", ["data", "backup.zip"])
def test_every_record_is_there_and_queued_work_is_done(source, tmp_path):
    if source == "data":
        shutil.copytree(FOLDER / source, tmp_path, dirs_exist_ok=True)
    with (
        private_redis(tmp_path) as server,
        contextlib.closing(Connection(server.url)) as connection,
    ):
        if source == "backup.zip":
            with (FOLDER / source).open("rb") as file:
                backups.restore(connection, file)
        for path, recorded in RECORDED["answers"].items():
            assert holds(json.loads(answer(connection, path)), recorded), path
        jobs = JobStore(connection)
        assert jobs.restored("default", RECORDED["long"]).result.rows.labels[-1] == f"{269:01000}"
        leases = Leases(connection, Settings(redis_url=server.url), Worker("new", 1))
        for _ in RECORDED["queued"]:
            take_turn(leases, new_id())
        for job_id in RECORDED["queued"]:
            assert jobs.result("default", job_id).deviance == pytest.approx(QUICK_DEVIANCE)


@pytest.mark.parametrize("source", ["data", "backup.zip"])
def test_what_the_release_wrote_opens_whole_and_its_fits_can_be_named(source, tmp_path):
    released = FOLDER / "released"
    recorded = json.loads((released / "answers.json").read_text())
    where = "--data-dir", tmp_path / "data folder"
    if source == "data":
        shutil.copytree(released / source, where[1])
    else:
        run_here("restore", released / source, *where)
    assert "Nothing was wrong" in run_here("check", *where).stdout
    served = Served(tmp_path, EGM_API_KEYS=f"ann:{KEY}")
    with contextlib.ExitStack() as stack, served.api as api:
        stack.callback(served.stop)
        api.headers["Authorization"] = f"Bearer {KEY}"
        for path, answered in recorded["answers"].items():
            if summary := answered.get("summary"):  # It is drawn afresh from the members' figures.
                figures = [{n: line[n] for n in ("deviance", "df")} for line in summary["models"]]
                answered["summary"] = {"models": figures}
            assert holds(api.get(path).json(), answered), path
        for job_id in recorded["queued"]:
            assert api.ended(job_id)["result"]["deviance"] == pytest.approx(QUICK_DEVIANCE)
        assert api.submit(recorded["request"], **{"Idempotency-Key": "once"}) == recorded["fit"]
        api.put("/v1/names/eyes", json={"fit": recorded["fit"]}).raise_for_status()
        assert api.post("/v1/fits/@eyes/predict", json={"cells": [["blue", "fair"]]}).is_success
        for kind in ("names", "fits", "batches", "tables"):
            api.delete(f"/v1/{kind}?all=true")
        assert api.usage()["stored_bytes"] == 0
