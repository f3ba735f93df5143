"""The committed document is current, and its examples and schemas are true of the service."""

import json

import pytest
from jsonschema import Draft202012Validator

from tests.harness import WAIT
from tests.tables import ROOT

DOCUMENT = json.loads((ROOT / "openapi" / "openapi.json").read_text(encoding="utf-8"))
OPERATIONS = {op["operationId"]: op for path in DOCUMENT["paths"].values() for op in path.values()}


def validate(schema, value):
    Draft202012Validator(schema | {"components": DOCUMENT["components"]}).validate(value)


def examples_of(part):
    (content,) = part["content"].values()
    return {name: example["value"] for name, example in content["examples"].items()}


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
