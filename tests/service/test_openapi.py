"""The committed document is current, and its examples and schemas are true of the service."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tests.harness import WAIT, environment
from tests.tables import ROOT

DOCUMENT = json.loads((ROOT / "openapi" / "openapi.json").read_text(encoding="utf-8"))
OPERATIONS = {op["operationId"]: op for path in DOCUMENT["paths"].values() for op in path.values()}


def validate(schema, value):
    Draft202012Validator(schema | {"components": DOCUMENT["components"]}).validate(value)


def examples_of(part):
    (content,) = part["content"].values()
    return {name: example["value"] for name, example in content["examples"].items()}


@pytest.mark.quick
def test_the_committed_document_is_current(api):
    assert api.get("/openapi.json").json() == DOCUMENT, "Run: make openapi"


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_answer_has_a_schema_that_its_examples_obey(name):
    operation = OPERATIONS[name]
    parts = [part for status, part in operation["responses"].items() if status != "204"]
    for part in parts + ([operation["requestBody"]] if "requestBody" in operation else []):
        for content in part["content"].values():
            assert content["schema"].keys() & {"$ref", "type"}
            for example in content.get("examples", {}).values():
                validate(content["schema"], example["value"])


@pytest.mark.parametrize("name", examples_of(OPERATIONS["create_fit"]["requestBody"]))
def test_an_example_request_gets_its_example_answer(api, name):
    operation = OPERATIONS["create_fit"]
    job = api.post(
        "/v1/fits", json=examples_of(operation["requestBody"])[name], headers=WAIT
    ).json()
    validate({"$ref": "#/components/schemas/Job"}, job)
    recorded = examples_of(operation["responses"]["200"])[name]["result"]
    assert job["result"].keys() == recorded.keys()
    assert job["result"]["deviance"] == pytest.approx(recorded["deviance"], abs=1e-5)


def test_generated_requests_meet_no_server_error_and_no_answer_outside_its_schema(
    cluster, tmp_path
):
    api = cluster.start_api()
    cluster.start_node()
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    checks += ",response_schema_conformance"
    # Events and waits last as long as their job, and a generated one may be slow.
    options = (
        f"--checks {checks} --seed 1 --max-examples 12 --phases examples,fuzzing "
        "--exclude-path-regex events --suppress-health-check all --request-timeout 90"
    )
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        ROOT / "openapi" / "openapi.json",
        "--url",
        str(api.base_url),
        *options.split(),
        "-H",
        "Prefer: wait=0",
    ]
    ran = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, env=environment(no_proxy="*")
    )
    assert ran.returncode == 0, ran.stdout[-4000:] + ran.stderr[-2000:]


def test_a_generator_finds_a_class_name_for_each_schema_and_no_object_as_a_default():
    schemas = DOCUMENT["components"]["schemas"].values()
    assert len({schema["title"] for schema in schemas}) == len(schemas)
    fields = [field for schema in schemas for field in schema.get("properties", {}).values()]
    assert not [own for own in fields if isinstance(own.get("default"), dict) and own["default"]]
