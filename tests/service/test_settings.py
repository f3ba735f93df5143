"""A setting has one reading, and one that cannot work is refused at start."""

import sys

import pytest

from egm_core.runtime import machine
from egm_worker import broker
from egm_worker.server import RIGHTS, UnsuitableError, check_server
from egm_worker.settings import Settings
from tests.harness import Cluster, egm, run_here

KEY = "ann:0123456789abcdef"


@pytest.fixture(autouse=True)
def _logging_as_it_was(monkeypatch):
    monkeypatch.setattr("egm_service.cli.serving.configure_logging", lambda: None)


@pytest.mark.quick
@pytest.mark.parametrize("command", ["api", "serve"])
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"EGM_REDIS_URL": "reddis://:hunter2@localhost"}, "EGM_REDIS_URL"),
        ({"EGM_REDIS_URL": "redis://:hunter2/x@localhost"}, "Percent-encode"),
        ({"EGM_REDIS_URL": "redis://:hunter2@localhost/jobs"}, "database's number"),
        ({"EGM_REDIS_URL": "redis://:hunter2@localhost?ssl_ca_certs=a"}, "does not take"),
        ({"EGM_HOST": "0.0.0.0"}, "needs API keys"),
        ({"EGM_API_KEYS": "hunter2"}, "at least 16"),
        ({"EGM_API_KEYS": KEY, "EGM_OPERATORS": "hunter2"}, "The names are ann"),
        ({"EGM_API_KEYS": KEY, "EGM_QUOTAS": '{"bo": {}}'}, "EGM_QUOTAS"),
        ({"EGM_QUOTAS": '{"default": {"jobs": 1}}'}, "EGM_QUOTAS, jobs"),
        ({"EGM_QUOTAS": "ann=1"}, "EGM_QUOTAS is not JSON"),
        ({"EGM_MAX_STORE_BYTES": "1000"}, "at least 2,000,000"),
        ({"EGM_API_MEMORY_BYTES": "1000"}, "EGM_API_MEMORY_BYTES"),
        ({"EGM_LEASE_SECONDS": "inf"}, "EGM_LEASE_SECONDS"),
        ({"EGM_WEBHOOK_HOSTS": "https://localhost"}, "no scheme"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_printed(command, settings, words, tmp_path):
    unused = {"EGM_REDIS_URL": f"unix://{tmp_path}/none", "EGM_PORT": "0"}
    refused = run_here(command, **(unused | settings))
    assert (refused.exit_code, words in refused.stderr) == (1, True), refused.stderr
    assert "hunter2" not in refused.stderr


@pytest.mark.parametrize("command", ["api", "worker"])
def test_a_part_needs_a_redis(command):
    assert "EGM_REDIS_URL" in run_here(command).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not enforce the limit")
def test_a_worker_whose_memory_is_too_little_for_any_fit_does_not_start(cluster):
    refused = egm("worker", "--workers", 1, EGM_FIT_MEMORY_BYTES="100000000", **cluster.settings)
    assert (refused.returncode, "for the smallest fit" in refused.stderr) == (1, True)


@pytest.mark.quick
@pytest.mark.parametrize(
    "url", ["redis://127.0.0.1:{}/3?password=p;q", "redis://:p;q@127.0.0.1:{}?db=3"]
)
def test_celery_reaches_the_database_that_the_store_does(url, port, monkeypatch):
    with Cluster(EGM_REDIS_URL=url.format(port)) as cluster:
        cluster.start_redis("--bind", "127.0.0.1", "--port", port, "--requirepass", "p;q")
        monkeypatch.setenv("CELERY_BROKER_URL", f"redis+socket://{cluster.folder}/none")
        settings = Settings(redis_url=url.format(port))
        with broker.make_celery(settings) as app:
            broker.connect(app, settings).wake("quick")
            app.pool.force_close_all()
        assert cluster.store.llen("egm:queue:1-quick") == 1
        assert list(cluster.store.info("keyspace")) == ["db3"]
        with pytest.raises(UnsuitableError, match="AuthenticationError"):
            check_server(settings.redis_url.replace("p;q", "wrong"))


@pytest.mark.parametrize(
    ("less", "words"), [("-info", "use INFO on"), ("resetchannels", "PUBLISH"), ("-@list", "BRPOP")]
)
def test_a_missing_right_is_named(cluster, less, words):
    url = cluster.settings["EGM_REDIS_URL"] + "?username=egm&password=secret"
    cluster.store.execute_command("ACL", "SETUSER", "egm", "on", ">secret", *RIGHTS.split())
    check_server(url)
    cluster.store.execute_command("ACL", "SETUSER", "egm", less)
    with pytest.raises(UnsuitableError, match=words):
        check_server(url)
    assert cluster.store.keys() == []


def test_a_redis_that_would_evict_jobs_is_refused(cluster):
    cluster.store.config_set("maxmemory", "100mb")
    cluster.store.config_set("maxmemory-policy", "allkeys-lru")
    assert "noeviction" in run_here("api", "--port", 0, **cluster.settings).stderr


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/pod/egm",
            {
                "pod/cpu.max": "50000 100000",
                "pod/egm/cpu.max": "max 100000",
                "pod/memory.max": "max",
                "pod/egm/memory.max": "300000000",
            },
        ),
        (
            "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "300000000",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_a_containers_limits_are_the_machines(tmp_path, monkeypatch, groups, files):
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    assert machine.container_memory() is None
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (machine.all_cores(), machine.all_memory()) == (1, 300_000_000)
