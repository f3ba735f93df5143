"""What docker-compose.yml promises, as far as it can be seen without an engine."""

import pytest
import yaml

from egm_service.api.settings import ApiSettings
from egm_service.cli import main
from egm_worker.settings import Settings
from tests.tables import ROOT

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_only_the_api_is_published_and_only_on_loopback():
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["api"]
    assert all(port.startswith("127.0.0.1:") for port in SERVICES["api"]["ports"])
    assert all("healthcheck" in service for service in SERVICES.values())


def test_the_api_needs_a_key_and_redis_is_on_a_closed_network():
    assert SERVICES["api"]["environment"]["EGM_API_KEY_FILE"]
    assert SERVICES["redis"]["networks"] == ["store"]


@pytest.mark.parametrize("name", ["api", "worker"])
def test_the_commands_are_ones_that_egm_takes(name):
    command, *arguments = SERVICES[name]["command"]
    assert main.get_command(None, command).make_context(command, arguments).args == []


def test_every_setting_is_passed_to_the_part_that_reads_it():
    shared = Settings.model_fields.keys()
    # There are always keys, and the store's disk is another container's.
    of_api = ApiSettings.model_fields.keys() - shared - {"allowed_hosts", "data_dir"}
    for name, fields in (("api", of_api), ("worker", shared)):
        assert {f"EGM_{field.upper()}" for field in fields} <= SERVICES[name]["environment"].keys()
