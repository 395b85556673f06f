"""The service conforms to its own OpenAPI document."""

import json
import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.harness.database import import_clustered_ratings
from tests.harness.installation import ADMIN_KEY, make_auth_headers

EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", 4))
RESPONSE_CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def send_generated_requests(server, operation, mode):
    @given(operation.as_strategy(generation_mode=mode))
    @settings(
        max_examples=EXAMPLE_COUNT,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    def send_request(case):
        # A remote arm would make the service call a generated URL.
        if '"url"' in json.dumps(case.body, default=str):
            return
        headers = make_auth_headers(ADMIN_KEY)
        case.call_and_validate(server.url, headers=headers, checks=RESPONSE_CHECKS)

    send_request()


def test_generated_requests_get_only_documented_responses(embedded):
    import_clustered_ratings(embedded)
    server = embedded.serve("--arms", "popularity,mf")
    schema = schemathesis.openapi.from_dict(server.call("GET", "/openapi.json"))
    for result in schema.get_all_operations():
        operation = result.ok()
        send_generated_requests(server, operation, schemathesis.GenerationMode.POSITIVE)
        if operation.body or operation.query:
            send_generated_requests(server, operation, schemathesis.GenerationMode.NEGATIVE)


class TestExamples:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, class_installation):
        return class_installation.serve("--arms", "popularity")

    @pytest.fixture
    def paths(self, server):
        return server.call("GET", "/openapi.json")["paths"]

    def test_feedback_examples_are_accepted(self, server, paths):
        content = paths["/feedback"]["post"]["requestBody"]["content"]
        examples = content["application/json"]["schema"]["examples"]
        assert [server.send_feedback(example)["accepted"] for example in examples] == [1, 1]

    def test_recommendation_example_has_the_fields_of_a_response(self, server, paths):
        content = paths["/recommend"]["post"]["responses"]["200"]["content"]
        assert content["application/json"]["example"].keys() == server.recommend("ada").keys()
