"""Keys, limits, metrics, logs, retention, TLS and webhooks."""

import asyncio
import base64
import gzip
import json
import queue
import resource
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from standardwebhooks import Webhook

from egm_worker.server import UnsuitableError, check_server
from tests.harness import QUICK_FIT, WAIT, Cluster, eventually, problem_in, slow_fit

KEYS = {
    "ann": "ann-0123456789abcdef",
    "ann again": "ann-fedcba9876543210",
    "bo": "bo-0123456789abcdef",
}
JSON = {"Content-Type": "application/json"}


def test_each_key_sees_only_its_own_and_no_log_holds_a_secret(cluster):
    nobody = cluster.start_api(
        EGM_API_KEYS=f"ann:{KEYS['ann']},ann:{KEYS['ann again']},{KEYS['bo']}"
    )
    node = cluster.start_node()
    ann, ann_again, bo = (cluster.client(nobody.base_url, key) for key in KEYS.values())
    for client in (nobody, cluster.client(nobody.base_url, "x" * 20)):
        for response in (
            client.get("/v1/fits"),
            client.post("/v1/fits", json=QUICK_FIT),
            client.get("/metrics"),
        ):
            assert (problem_in(response, 401)["code"], response.headers["WWW-Authenticate"]) == (
                "unauthorized",
                "Bearer",
            )
    assert nobody.get("/readyz").is_success

    request, once = (
        QUICK_FIT | {"table": QUICK_FIT["table"] | {"rows": [f"secret {k}" for k in range(6)]}},
        {"Idempotency-Key": "k"},
    )
    job_id, table, batch = (
        ann.submit(request, **once),
        ann.upload("caith", filename="secret.csv"),
        ann.batch(request, {"table": {"counts": [["secret"]]}}),
    )
    ann.members(batch["id"]), ann.ended(job_id)
    paths = [
        f"/v1/fits/{job_id}",
        f"/v1/fits/{batch['fits'][0]}",
        f"/v1/tables/{table['id']}",
        f"/v1/batches/{batch['id']}",
    ]
    for path in [
        *paths,
        *(f"{paths[0]}/{part}" for part in ("events", "cells", "map.svg", "result.csv")),
        f"{paths[3]}/results",
    ]:
        assert (ann_again.get(path).status_code, bo.get(path).status_code) == (200, 404)
    for path in paths:
        assert bo.post(f"{path}/cancel").status_code == 404
        bo.delete(path)
        assert ann.get(path).status_code == 200
    assert [bo.get(f"/v1/{kind}").json()["items"] for kind in ("fits", "tables", "batches")] == [
        [],
        [],
        [],
    ]
    for borrowing in ({"table": table}, QUICK_FIT | {"start_from": job_id}):
        assert bo.post("/v1/fits", json=borrowing).status_code == 422
        assert bo.members(bo.batch(borrowing)["id"])[0]["status"] == "failed"
    assert bo.submit(request, **once) != job_id

    assert node.events("job_ended", job=job_id)
    assert cluster.api.events("request", job=job_id, status=202)[0]["request"]
    for secret in ("secret", *KEYS.values()):
        assert secret not in cluster.api.log + node.log


def test_a_key_file_is_made_private_and_works(cluster, tmp_path):
    api = cluster.start_api(EGM_API_KEY_FILE=str(path := tmp_path / "keys"))
    assert (api.get("/v1/fits").status_code, path.stat().st_mode & 0o777) == (401, 0o600)
    assert (
        cluster.client(api.base_url, path.read_text().strip().split(":")[1])
        .get("/v1/fits")
        .is_success
    )


def test_limits_refuse_at_once_and_say_when_to_try_again(cluster):
    room = cluster.store.info("memory")["used_memory"] + 2_000_000
    limits = {"QUEUED_JOBS": 2, "QUEUED_MEMBERS": 3, "STORE_BYTES": room, "BODY_BYTES": 5_000_000}
    api = cluster.start_api(**{f"EGM_MAX_{name}": str(value) for name, value in limits.items()})
    first, _, _ = api.submit(QUICK_FIT), api.submit(QUICK_FIT), api.batch(QUICK_FIT, QUICK_FIT)
    for response in (
        api.post("/v1/fits", json=QUICK_FIT),
        api.post("/v1/batches", json={"fits": [QUICK_FIT] * 2}),
    ):
        assert (problem_in(response, 429)["code"], int(response.headers["Retry-After"]) > 0) == (
            "queue_full",
            True,
        )
    api.post(f"/v1/fits/{first}/cancel")
    bomb = api.post(
        "/v1/fits",
        content=gzip.compress(b" " * 6_000_000),
        headers=JSON | {"Content-Encoding": "gzip"},
    )
    assert "past the limit" in problem_in(bomb, 422)["detail"]
    packed = gzip.compress(json.dumps(QUICK_FIT).encode())
    accepted = api.post("/v1/fits", content=packed, headers=JSON).raise_for_status()
    api.post(f"/v1/fits/{accepted.json()['id']}/cancel")
    large = api.post("/v1/fits", json={"table": {"counts": [[1.5] * 600] * 600}})
    assert problem_in(large, 422)["code"] == "over_limit"
    never = api.post("/v1/batches", json={"fits": [QUICK_FIT] * 4})
    assert "at most 3 waiting" in problem_in(never, 422)["detail"]


def test_a_thousand_waiting_clients_share_a_few_redis_connections(cluster):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    api = cluster.start_api()
    job_id = api.submit(QUICK_FIT)
    request = (
        f"GET /v1/fits/{job_id} HTTP/1.1\r\nHost: localhost\r\nPrefer: wait=60\r\nConnection: "
        "close\r\n\r\n"
    )

    async def wait_together():
        streams = [
            await asyncio.open_connection("127.0.0.1", api.base_url.port) for _ in range(1000)
        ]
        for _, writer in streams:
            writer.write(request.encode())
        eventually(lambda: cluster.store.info("commandstats")["cmdstat_hmget"]["calls"] > 1000)
        connections = cluster.store.info("clients")["connected_clients"]
        cluster.start_node()
        answers = [await reader.read() for reader, _ in streams]
        for _, writer in streams:
            writer.close()
        return connections, answers

    connections, answers = asyncio.run(wait_together())
    assert connections < 60
    assert all(b'"status":"succeeded"' in answer for answer in answers)


def test_metrics_count_the_work_and_retention_removes_it(cluster):
    api = cluster.start_api()
    job_id, _, _ = api.submit(QUICK_FIT), api.batch(QUICK_FIT, {}), api.upload("caith")
    api.post(f"/v1/fits/{api.submit(slow_fit())}/cancel")
    waiting = api.metrics()
    assert (
        waiting["egm_queue_depth", "quick"],
        waiting["egm_members_waiting",],
        waiting["egm_workers",],
    ) == (1, 2, 0)
    assert waiting["egm_queue_age_seconds", "quick"] > 0
    assert waiting["egm_request_seconds_count", "POST", "/v1/fits", "202"] == 2
    cluster.start_node(EGM_RETENTION_SECONDS="1")
    eventually(
        lambda: (
            not [
                key
                for kind in ("job", "batch", "table", "data")
                for key in cluster.store.keys(f"egm:{kind}:*")
            ]
        )
    )
    ended = api.metrics()
    assert [
        ended["egm_jobs_total", outcome] for outcome in ("succeeded", "failed", "canceled")
    ] == [2, 1, 1]
    assert (ended["egm_fit_seconds_count",], ended["egm_workers",]) == (3, 1)
    assert api.get(f"/v1/fits/{job_id}").status_code == 404


@pytest.fixture
def certificate(tmp_path):
    """For 127.0.0.1, with its key in the same file."""
    if not shutil.which("openssl"):
        pytest.skip("Needs openssl")
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        f"-addext subjectAltName=IP:127.0.0.1 -keyout {tmp_path}/key -out {tmp_path}/public"
    )
    subprocess.run(make.split(), check=True, capture_output=True)
    path = tmp_path / "certificate.pem"
    path.write_text((tmp_path / "public").read_text() + (tmp_path / "key").read_text())
    return path


@pytest.mark.skipif(not shutil.which("redis-server"), reason="The bundled server has no TLS")
def test_redis_with_a_password_and_tls(certificate, port):
    url = f"rediss://:hunter2@localhost:{port}/2"
    trusting = f"{url}?ssl_ca_certs={certificate}&ssl_check_hostname=false"
    with Cluster(EGM_REDIS_URL=trusting) as cluster:
        cluster.start_redis(
            *f"--bind 127.0.0.1 --tls-port {port} --tls-auth-clients no".split(),
            *f"--tls-cert-file {certificate} --tls-key-file {certificate}".split(),
            *("--requirepass", "hunter2"),
        )
        node = cluster.start_node()
        assert cluster.start_api().fit(QUICK_FIT)["df"] == 8
        for doubting in (url, f"{url}?ssl_ca_certs={certificate}"):
            with pytest.raises(UnsuitableError, match="CERTIFICATE_VERIFY_FAILED") as refusal:
                check_server(doubting)
            assert "hunter2" not in cluster.api.log + node.log + str(refusal.value)


def test_a_signed_webhook_is_retried_when_asked_and_goes_only_to_a_listed_host(
    cluster, certificate
):
    received, answers = queue.Queue(), iter([(500, "soon"), (204, ""), (429, "120")])

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.put((dict(self.headers), self.rfile.read(int(self.headers["content-length"]))))
            status, pause = next(answers)
            self.send_response(status)
            self.send_header("Retry-After", pause)
            self.end_headers()

    receiver = cluster.enter_context(HTTPServer(("127.0.0.1", 0), Receiver))
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
    receiver.socket = context.wrap_socket(receiver.socket, server_side=True)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    cluster.callback(receiver.shutdown)
    host, secret = (
        f"127.0.0.1:{receiver.server_port}",
        "whsec_" + base64.b64encode(b"k" * 32).decode(),
    )
    api = cluster.start_api(
        EGM_WEBHOOK_HOSTS=host, EGM_WEBHOOK_SECRET=secret, SSL_CERT_FILE=str(certificate)
    )
    # Each of these would reach the test's own receiver, if it reached anything.
    for url in (
        f"https://localhost:{receiver.server_port}/",
        f"https://user:password@{host}/",
        f"ftp://{host}/",
    ):
        assert (
            problem_in(api.post("/v1/fits", json=QUICK_FIT | {"callback_url": url}), 422)["code"]
            == "invalid_callback"
        )

    cluster.start_node()
    job_id = api.submit(QUICK_FIT | {"callback_url": f"https://{host}/done"})
    attempts = [received.get(timeout=30) for _ in range(2)]
    assert attempts[0][0]["webhook-id"] == attempts[1][0]["webhook-id"]
    event = Webhook(secret).verify(*attempts[1][::-1])
    assert (event["type"], event["data"]["id"]) == ("fit.succeeded", job_id)
    assert event["timestamp"] == api.job(job_id)["finished_at"]
    eventually(lambda: not cluster.store.exists("egm:deliveries"))
    api.post(
        "/v1/batches", json={"fits": [QUICK_FIT], "callback_url": f"https://{host}/"}, headers=WAIT
    )
    assert json.loads(received.get(timeout=30)[1])["type"] == "batch.succeeded"
    eventually(lambda: cluster.api.events("webhook_sent", outcome="429", retry_in=120))
