"""One real server, under a cap on its memory where the system has one."""

import json
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest
import tifffile

from cohorts import SLIDE_PX, shir
from napari_shir import Client, Engine, Library, View
from napari_shir.api.commands import ask_running_server
from napari_shir.api.discovery import ServerDiscovery
from napari_shir.cli import app
from napari_shir.errors import ServerError
from servers import server_process

SPARE_BYTES = 1_000_000_000
PATIENCE_S = 20
VIEW = {"slide_id": 1, "x": 0, "y": 0, "width": 300, "height": 300}
WITHOUT_NUMPY = """
import json, sys
sys.modules.update(numpy=None, httpx=None)
from napari_shir.cli import app

for command in json.loads(sys.argv[1]):
    app(command, standalone_mode=False)
"""


@pytest.fixture(scope="module")
def root(trained_original, tmp_path_factory):
    return shutil.copytree(trained_original, tmp_path_factory.mktemp("served") / "a")


@pytest.fixture(scope="module")
def log(root):
    return root.with_name("server.log")


@pytest.fixture(scope="module")
def http(root, log):
    with log.open("w") as stream, server_process(root, stream) as (server, url):
        process = psutil.Process(server.pid)
        Client.for_library(root).recommend([View(**VIEW)])
        if hasattr(process, "rlimit"):
            process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + SPARE_BYTES,) * 2)
        headers = {"Authorization": f"Bearer {ServerDiscovery(root).address().token}"}
        options = {"headers": headers, "trust_env": False, "timeout": PATIENCE_S}
        with httpx.Client(base_url=url, **options) as client:
            yield client


def test_server_is_on_loopback_and_only_its_user_can_read_the_token(http, root):
    assert http.base_url.host == "127.0.0.1"
    assert stat.S_IMODE(ServerDiscovery(root).address_file.stat().st_mode) == 0o600
    assert http.get("/v1/status").json()["searchable_cases"] == 12


def test_wrong_token_gets_nothing_but_the_health_check(http):
    with pytest.raises(ServerError, match="token"):
        Client(str(http.base_url), "wrong").status()
    assert http.get("/openapi.json", headers={"Authorization": ""}).status_code == 401
    assert http.get("/health", headers={"Authorization": ""}).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"), [({"Origin": "null"}, 403), ({"Host": "other.invalid"}, 400)]
)
def test_web_pages_are_refused_even_with_the_token(http, headers, status):
    assert http.get("/v1/status", headers=headers).status_code == status


def test_oversized_request_is_refused(http):
    assert http.post("/v1/recommend", content=b" " * 4_000_001).status_code == 413


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("recommend", {"views": [VIEW] * 10_001}, "at most 10,000"),
        ("recommend", {"views": [{}] * 900_000}, "views"),
        ("recommend", {"text": "a " * 250_001}, "over 500,000 characters"),
        ("recommend", {"views": [VIEW], "top": 10**12}, "at most 10,000"),
        ("recommend", {"views": [VIEW | {"width": 10**30}]}, "out of range"),
        ("recommend", {"options": {"slide_id": 10**30}}, "no slide"),
        (
            "recommend",
            {"options": {"method": "patches", "sampled_patches": 10**9}},
            "At most 20,000",
        ),
        (
            "recommend",
            {"options": {"where": dict.fromkeys(map(str, range(51)), "a")}},
            "at most 50",
        ),
        ("recommend", {"views": [VIEW | {"slide_id": "slide.svs"}]}, "slide_id"),
        ("prefetch", {"views": [VIEW] * 65}, "at most 64"),
        ("regions", {"view": VIEW, "top": 501}, "at most 500"),
        ("regions", {"view": VIEW, "polygon": [[1, 2]] * 50_001}, "50,000 corners"),
        ("regions", {"view": VIEW, "polygon": [[]] * 900_000}, "polygon"),
        ("evidence", {"slide_id": 10**30, "label": "a"}, "no slide"),
        ("evidence", {"slide_id": 1, "label": "a", "views": [VIEW] * 10_001}, "at most 10,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_request_past_a_limit_is_refused_with_the_reason(http, route, body, message):
    reply = http.post(f"/v1/{route}", json=body)
    assert reply.is_client_error
    assert message in reply.json()["message"]


def test_request_at_the_limits_is_answered(http):
    views = [VIEW | {"width": 2**31 - 1, "height": 2**31 - 1}] * 10_000
    reply = http.post("/v1/recommend", json={"views": views, "top": 10_000}).json()
    assert (len(reply["attention"]), len(reply["matches"])) == (10_000, 11)


def test_four_readers_at_once_each_get_the_answer_for_their_own_path(http, root):
    library = Library(root)
    paths = [
        [View(library.case(case).slide_ids[0], x, 0, SLIDE_PX - x, 300) for x in (0, 100, 230)]
        for case in ("C0", "C3", "N1", "N4")
    ]

    def read(recommender, path):
        answers = []
        for length in (1, 2, 3):
            recommender.prefetch(path[length:])
            answers.append(recommender.recommend(path[:length], top=12))
        return answers

    with ThreadPoolExecutor(4) as readers:
        together = list(readers.map(lambda path: read(Client.for_library(root), path), paths))
    engine = Engine(library)
    for path, answers in zip(paths, together, strict=True):
        for served, alone in zip(answers, read(engine, path), strict=True):
            assert [m.case_id for m in served.matches] == [m.case_id for m in alone.matches]
            assert served.attention == pytest.approx(alone.attention, abs=1e-4)
            assert served.tiles == alone.tiles


def test_commands_use_the_server_for_listed_slides_and_print_the_same(
    http, root, cohort, tmp_path, monkeypatch, capsys
):
    def run(*command):
        app(list(map(str, command)), standalone_mode=False)

    slide = Library(root).slide(1).path
    commands = [
        ("recommend", root, slide, "--like", "2:0,0,300,300"),
        ("recommend", root, slide, "--view", "0,0,300,300", "--json"),
        ("recommend", root, "--text", "adenoma"),
        ("regions", root, slide, "--view", "0,0,300,300", "--top", 3),
    ]
    argument = json.dumps([list(map(str, command)) for command in commands])
    served = subprocess.check_output([sys.executable, "-c", WITHOUT_NUMPY, argument], text=True)
    run("heatmap", root, slide, tmp_path / "served.tif")
    assert ask_running_server(root, "heatmap", slide, {})
    assert ask_running_server(root, "recommend", cohort.unseen, {}) is None
    assert ask_running_server(root, "recommend", slide, {"top": 0}) is None

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))  # where no server is to be found
    run("heatmap", root, slide, tmp_path / "alone.tif")
    assert np.array_equal(*(tifffile.imread(tmp_path / f"{x}.tif") for x in ("served", "alone")))
    capsys.readouterr()
    for command in commands:
        run(*command)
    assert served == capsys.readouterr().out


def test_a_command_does_not_use_a_server_that_has_older_rules(http, root):
    asked = (root, "recommend", None, {"text": "adenoma"})
    assert ask_running_server(*asked)
    (root / "rules").mkdir()
    (root / "rules" / "new.toml").touch()
    assert ask_running_server(*asked) is None
    shutil.rmtree(root / "rules")


def test_log_holds_no_report_text_or_slide_metadata(http, root, log, tmp_path, caplog):
    pixels = np.random.default_rng(0).integers(60, 200, (448, 448, 3), np.uint8)
    nodata_tag = (42113, "s", 0, "private-tag", True)  # tifffile quotes it: it is not a number
    tifffile.imwrite(tmp_path / "a.tiff", pixels, extratags=[nodata_tag])
    with caplog.at_level("WARNING", "tifffile"):  # the product has turned it down by now
        tifffile.imread(tmp_path / "a.tiff")
    assert "private-tag" in caplog.text
    view = VIEW | {"slide_id": Library(root).add_slide(tmp_path / "a.tiff", mpp=1).id}
    assert http.post("/v1/recommend", json={"views": [view], "text": "private words"}).is_success
    assert http.post("/v1/recommend", json={"top": "private words"}).is_client_error
    assert "private" not in log.read_text()


def test_copy_of_the_address_file_joins_only_the_library_that_is_served(
    http, root, trained_library, tmp_path
):
    copy = tmp_path / "server.json"
    address = json.loads(ServerDiscovery(root).address_file.read_text())
    copy.write_text(json.dumps(address))
    assert Client.for_library(root, copy).status().searchable_cases == 12
    with pytest.raises(ServerError, match="is not serving"):
        Client.for_library(trained_library.root, copy)
    copy.write_text(json.dumps(address | {"url": "http://other.invalid:8765"}))
    with pytest.raises(ServerError, match="SSH tunnel"):
        Client.for_library(root, copy)
    assert "not the address file" in shir("view", root, "--server", tmp_path, check=False).stderr


def test_second_server_for_a_library_is_refused(http, root):
    assert "already serving" in shir("serve", root, check=False).stderr


def test_client_without_a_server_says_how_to_start_one(tmp_path):
    with pytest.raises(ServerError, match="shir serve"):
        Client.for_library(tmp_path)
