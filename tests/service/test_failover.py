"""The service follows its primary, however the old one goes.

Nothing here closes a connection to the old primary, so a part that clung to one would never go on.
benchmarks/failover.py has the seconds.
"""

import signal

import pytest

from egm_worker.addresses import read_url
from egm_worker.committing import commit
from egm_worker.store import Connection
from tests.harness import QUICK_DEVIANCE, QUICK_FIT, eventually, slow_fit
from tests.replicas import LOOPBACK, Replicated, held_port


def works(api):
    """Whether a fit is accepted. It must then end."""
    answer = api.post("/v1/fits", json=QUICK_FIT)
    assert answer.status_code in (202, 503), answer.text
    if answer.is_success:
        assert api.ended(answer.json()["id"])["result"]["deviance"] == pytest.approx(QUICK_DEVIANCE)
    return answer.is_success


def is_subscribed(cluster):
    return cluster.store.pubsub_numsub("egm:changes")[0][1]


def test_a_moved_address_is_followed_from_a_demoted_primary_and_from_a_silent_one():
    with Replicated() as cluster:
        api, node = cluster.start_api(), cluster.start_node(2)
        running = api.under_way(api.submit(slow_fit()))
        cluster.fail_over()
        eventually(lambda: works(api))
        server = cluster.store.info()["run_id"]
        eventually(lambda: server in (cluster.store.hget("egm:store", "checked") or b"").decode())

        cluster.primary.wait_for_replica()
        cluster.primary.process.signal_group(signal.SIGSTOP)
        cluster.replica.client.replicaof("NO", "ONE")
        cluster.exchange()
        eventually(lambda: works(api) and is_subscribed(cluster))
        seen = api.job(running)["progress"]
        eventually(lambda: api.job(running)["progress"] != seen)
        assert (api.job(running)["attempts"], node.popen.poll()) == (1, None)


def test_sentinels_are_asked_in_turn_and_followed_while_the_old_primary_still_takes_writes():
    with Replicated() as cluster:
        port, sentinel = cluster.start_sentinel("watchword")
        hosts = f"{LOOPBACK}:{held_port(cluster)},{LOOPBACK}:{port}"  # The first is down.
        url = f"redis+sentinel://{hosts}/jobs?sentinel_password=watchword"
        api = cluster.start_api(EGM_REDIS_URL=url)
        cluster.start_node(EGM_REDIS_URL=url)
        assert works(api)
        eventually(lambda: sentinel.sentinel_slaves("jobs")[0].get("master-link-status") == "ok")
        sentinel.sentinel_failover("jobs")
        eventually(lambda: sentinel.sentinel_master("jobs")["port"] == cluster.replica.port)
        cluster.exchange()
        eventually(lambda: is_subscribed(cluster) and cluster.store.info()["blocked_clients"])
        eventually(lambda: works(api))
        job_id = api.submit(QUICK_FIT)
        assert api.ended(job_id)["status"] == "succeeded"
        assert cluster.store.hget(f"egm:job:{job_id}", "status") == b"succeeded"


def test_a_worker_sends_again_a_script_that_it_had_loaded_into_the_old_primary():
    with Replicated() as cluster:
        connection = Connection(cluster.settings["EGM_REDIS_URL"])
        cluster.callback(connection.close)
        connection.client.ping()
        cluster.fail_over()
        assert commit("job", lambda: connection.run("health"), fail=lambda _: False)


@pytest.mark.quick
def test_a_url_with_sentinels_has_the_options_of_both():
    url = "rediss+sentinel://egm:p%2Fq@a,[::1]:7/jobs/3?sentinel_password=w&ssl_ca_certs=ca.pem"
    options, sentinels = read_url(url)
    assert (sentinels.addresses, sentinels.service) == ([("a", 26379), ("::1", 7)], "jobs")
    assert {"username": "egm", "password": "p/q", "db": 3}.items() <= options.items()
    assert {"password": "w", "ssl": True, "ssl_ca_certs": "ca.pem"}.items() <= (
        sentinels.options.items()
    )
    for bad in ("a", "a,/jobs", ":hunter2/x@a/jobs", "a:b/jobs", "a/jobs/x", "a/jobs?no=1"):
        with pytest.raises(ValueError, match=r"^(must|has|may)") as refusal:
            read_url(f"redis+sentinel://{bad}")
        assert "hunter2" not in str(refusal.value)
