"""The routes in this process: generated requests, and what a failure leaves in the log."""

import logging
import shutil

import pytest
import schemathesis
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings, strategies
from schemathesis import checks

from napari_shir import Engine, Library
from shir_server.app import create_app

HEADERS = {"Authorization": "Bearer token", "Host": "localhost"}


@pytest.fixture(scope="module")
def app(trained_original, tmp_path_factory):
    root = shutil.copytree(trained_original, tmp_path_factory.mktemp("library") / "a")
    return create_app(Engine(Library(root)), "token")


@pytest.fixture(scope="module")
def api(app):
    return schemathesis.openapi.from_asgi("/openapi.json", app, headers=HEADERS)


@pytest.mark.parametrize("route", ["recommend", "prefetch", "regions", "evidence", "places"])
@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode), ids=lambda mode: mode.value)
@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(data=strategies.data())
def test_any_request_gets_an_answer_or_a_refusal_that_the_schema_describes(api, route, mode, data):
    case = data.draw(api[f"/v1/{route}"]["POST"].as_strategy(generation_mode=mode))
    kept = [
        checks.not_a_server_error,
        checks.status_code_conformance,
        checks.response_schema_conformance,
    ]
    case.call_and_validate(headers=HEADERS, checks=kept)


def test_every_route_but_liveness_needs_the_token(app):
    http = TestClient(app, "http://localhost")
    routes = [(method, route.path) for route in app.routes for method in route.methods]
    assert ("GET", "/openapi.json") in routes
    assert [route for route in routes if http.request(*route).status_code != 401] == [
        ("GET", "/health")
    ]


def test_the_only_strings_in_a_request_are_not_names_of_files(app):
    schemas, strings = app.openapi()["components"]["schemas"], set()

    def walk(part, name):
        if isinstance(part, list):
            for item in part:
                walk(item, name)
        elif isinstance(part, dict):
            if "$ref" in part:
                walk(schemas[part["$ref"].rpartition("/")[2]], name)
            if part.get("type") == "string":
                strings.add(name)
            for key, value in part.items():
                walk(value, key if key in names else name)

    names = {name for model in schemas.values() for name in model.get("properties", ())}
    operations = [op for route in app.openapi()["paths"].values() for op in route.values()]
    walk([operation.get("requestBody") for operation in operations], None)
    known = {"text", "method", "order", "where", "label", "seen_at", "reader", "worklist"}
    assert strings == known | {"case_ids", "client"}
    assert not any("parameters" in operation for operation in operations)


def test_a_failure_is_logged_by_its_place_without_its_words(caplog, tmp_path):
    class Failing(Engine):
        def recommend(self, views, top, text, options, **marks):
            raise ValueError(text)

    http = TestClient(create_app(Failing(Library(tmp_path)), "token"), headers=HEADERS)
    with caplog.at_level(logging.DEBUG):
        reply = http.post("/v1/recommend", json={"text": "signet ring"})
    assert (reply.status_code, reply.json()["error"]) == (500, "ServerError")
    assert "ValueError" in caplog.text
    assert "in recommend" in caplog.text
    assert "signet" not in caplog.text
