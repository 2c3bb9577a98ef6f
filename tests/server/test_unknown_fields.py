"""A misspelt input is refused by name, and never answered as if it had been left out."""

import shutil

import pytest
from fastapi.testclient import TestClient

from napari_shir import Engine, Library, SearchOptions
from napari_shir.api.types import Match
from shir_server.app import create_app

VIEW = {"slide_id": 1, "x": 0, "y": 0, "width": 300, "height": 300}
SITE_A = {"site": "A"}


@pytest.fixture(scope="module")
def http(untrained_original, tmp_path_factory):
    root = shutil.copytree(untrained_original, tmp_path_factory.mktemp("library") / "a")
    headers = {"Authorization": "Bearer token", "Host": "localhost"}
    return TestClient(create_app(Engine(Library(root)), "token"), headers=headers)


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("recommend", {"views": [VIEW], "options": {"wher": SITE_A}}, "options.wher:"),
        ("recommend", {"views": [VIEW], "where": SITE_A}, "body.where:"),
        ("recommend", {"views": [VIEW, VIEW | {"zoom": 2}]}, "views.1.zoom:"),
        ("recommend", {"options": {"blinding": {"reader": "a", "list": "b"}}}, "blinding.list:"),
        ("recommend", {"views": [VIEW], "options": {"where": {"sight": "A"}}}, "sight"),
        ("recommend", {"text": "polyp", "options": {"where": {"lable": "A"}}}, "lable"),
        ("recommend", {"views": [VIEW], "options": {"method": "pacthes"}}, "pacthes"),
        ("recommend", {"views": [VIEW], "options": {"order": "looks"}}, "'resemblance'"),
        ("recommend", {"views": [VIEW], "options": {"most_tiles": 0}}, "most_tiles"),
        ("recommend", {"views": [VIEW], "like": [VIEW | {"z": 0}]}, "like.0.z:"),
        ("regions", {"view": VIEW, "unlike": [VIEW] * 101}, "100"),
        ("recommend?top=1", {"views": [VIEW]}, "query.top:"),
        ("prefetch", {"view": VIEW}, "body.view:"),
        ("regions", {"veiw": VIEW}, "body.veiw:"),
        ("regions", {"view": VIEW | {"widht": 1}}, "view.widht:"),
        ("regions", {"view": VIEW, "options": {"where": SITE_A}}, "body.options:"),
        ("evidence", {"slide_id": 1, "label": "a", "most_tile": 1}, "body.most_tile:"),
        ("evidence", {"slide_id": 1, "label": "a", "views": [VIEW | {"z": 0}]}, "views.0.z:"),
        ("places", {"case_ids": ["C0"], "lable": "a"}, "body.lable:"),
        ("prepare", {"model": "a"}, "body.model:"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unknown_name_is_refused_and_named(http, route, body, named):
    reply = http.post(f"/v1/{route}", json=body)
    assert reply.is_client_error
    assert named in reply.json()["message"]


def test_status_takes_no_input(http):
    assert "query.full:" in http.get("/v1/status?full").json()["message"]
    assert "body.full:" in http.request("GET", "/v1/status", json={"full": 1}).json()["message"]
    assert http.request("GET", "/v1/status", json={}).is_success


@pytest.mark.parametrize(("site", "cases"), [("A", {"N2", "N4", "C0", "C2", "C4"}), ("Z", set())])
def test_a_filter_that_is_spelt_right_filters(http, site, cases):
    reply = http.post("/v1/recommend", json={"views": [VIEW], "options": {"where": {"site": site}}})
    assert {match["case_id"] for match in reply.json()["matches"]} == cases


def test_options_in_python_refuse_an_unknown_field():
    with pytest.raises(TypeError, match="wher"):
        SearchOptions(wher=SITE_A)


def test_a_client_reads_a_reply_with_fields_that_it_does_not_know():
    reply = {"case_id": "a", "score": 1, "labels": [], "view": VIEW | {"new": 1}, "new": 1}
    assert Match.model_validate(reply).view.width == 300
